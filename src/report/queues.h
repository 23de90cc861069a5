#pragma once

#include <string>
#include <vector>

#include "manifest/value.h"
#include "model/queue.h"

// What `muster queues` prints.
namespace muster::report {

std::string queueTable(const std::vector<model::QueueState>& queues);
manifest::Value queuesValue(const std::vector<model::QueueState>& queues);

}  // namespace muster::report
