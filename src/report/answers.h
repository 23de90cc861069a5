#pragma once

#include "sim/inquiry.h"

// What `muster explain` prints.
namespace muster::report {

std::string answerText(const sim::Answer& answer);
manifest::Value answerValue(const sim::Answer& answer);

}  // namespace muster::report
