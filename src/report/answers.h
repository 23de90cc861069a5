#pragma once

#include "sim/inquiry.h"

// What `muster explain` and `muster queues` print.
namespace muster::report {

std::string answerText(const sim::Answer& answer);
manifest::Value answerValue(const sim::Answer& answer);

std::string queueTable(const std::vector<model::QueueState>& queues);
manifest::Value queuesValue(const std::vector<model::QueueState>& queues);

}  // namespace muster::report
