#pragma once

#include <optional>
#include <string>

#include "kube/client.h"

namespace muster::launch {

// At most one of these is set.
struct QueueChoice {
  std::string local;
  std::string kai;
  std::string volcano;
};

// From NAME, kai/NAME or volcano/NAME, where a bare name is a LocalQueue's. Throws InputError.
QueueChoice parseQueue(const std::string& text);
// Looks a bare name up among the namespace's LocalQueues, and then among KAI's and Volcano's queues. Without `given`,
// this is the namespace's only LocalQueue, its `default`, or none. Throws InputError that lists the choices.
QueueChoice chooseQueue(kube::Client& client, const std::string& space, const std::optional<std::string>& given);

}  // namespace muster::launch
