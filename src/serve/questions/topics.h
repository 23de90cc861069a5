#pragma once

#include "control/overview/overview.h"
#include "serve/questions/question.h"

// The questions that the controller can answer.
namespace muster::serve {

// A forecast uses the controller up, so each answer is begun before it, and finished after it.
struct DraftAnswer {
  std::set<model::GangId> awaited;
  std::function<manifest::Value(const control::StartForecast&)> finish;
};

// This is for an answer that needs no forecast.
DraftAnswer finishedAnswer(manifest::Value answer);
// Throws Error.
DraftAnswer beginAnswer(const control::Overview& overview, const Question& question);

}  // namespace muster::serve
