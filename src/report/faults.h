#pragma once

#include "sim/inquiry.h"

// The part of an answer about a job's faults: what each cost, and the last lines of the first pod to fail.
namespace muster::report {

// The result is empty for a job without any.
std::string faultsText(const sim::Answer& answer);
void addFaultFields(manifest::Value& value, const sim::Answer& answer);

}  // namespace muster::report
