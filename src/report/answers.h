#pragma once

#include "sim/inquiry.h"

// What `muster explain` prints.
namespace muster::report {

std::string_view blockerWords(model::Blocker blocker);
std::string answerText(const sim::Answer& answer);
manifest::Value answerValue(const sim::Answer& answer);

}  // namespace muster::report
