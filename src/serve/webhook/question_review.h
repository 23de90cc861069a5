#pragma once

#include "manifest/value.h"
#include "serve/http/http_server.h"
#include "serve/questions/question.h"

namespace muster::serve {

// This may be called from any thread, and may be null.
using AskScheduler = std::function<void(Question, TakeAnswer)>;

// The reply puts the answer into the Question that the AdmissionReview is about.
HttpServer::Reply reviewQuestion(const manifest::Value& review, const AskScheduler& ask);

}  // namespace muster::serve
