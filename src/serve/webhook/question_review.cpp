#include "serve/webhook/question_review.h"

#include "base/base64.h"
#include "manifest/json.h"

namespace muster::serve {
namespace {

using manifest::Value;

HttpServer::Reply reviewReply(std::string_view uid, Value response) {
  response.add("uid", uid);
  const Value review = Value::object(
      {{"apiVersion", "admission.k8s.io/v1"}, {"kind", "AdmissionReview"}, {"response", std::move(response)}});
  return {200, manifest::toJson(review), "application/json"};
}

HttpServer::Reply answerReply(std::string_view uid, std::string_view answer) {
  const Value patch = Value::array({Value::object({{"op", "add"}, {"path", "/answer"}, {"value", answer}})});
  HttpServer::Reply reply = reviewReply(
      uid,
      Value::object({{"allowed", true}, {"patchType", "JSONPatch"}, {"patch", encodeBase64(manifest::toJson(patch))}}));
  // The API server's next connection may lead to the leader.
  reply.closes = answer == kStandbyAnswer;
  return reply;
}

}  // namespace

HttpServer::Reply reviewQuestion(const Value& review, const AskScheduler& ask) {
  const Value& request = review["request"];
  const Value& object = request["object"];
  const std::string uid(request["uid"].text());
  if (!request["dryRun"].boolean()) {
    const Value status = Value::object({{"message", "a question is asked as a server-side dry run"}});
    return reviewReply(uid, Value::object({{"allowed", false}, {"status", status}}));
  }
  if (!ask) return answerReply(uid, kStandbyAnswer);
  // The API server has checked the asker's right to create this kind, in this namespace.
  const bool seesAll = request["kind"]["kind"].text() == "ClusterQuestion";
  const Question question{.topic = std::string(object["topic"].text()),
                          .namespaceName = std::string((seesAll ? object["inNamespace"] : request["namespace"]).text()),
                          .seesAll = seesAll,
                          .parameters = std::string(object["parameters"].text("{}"))};
  return {.later = [ask, question, uid](const HttpServer::Finish& finish) {
    ask(question, [finish, uid](std::string answer) {
      finish([uid, text = std::move(answer)] { return answerReply(uid, text); });
    });
  }};
}

}  // namespace muster::serve
