#pragma once

#include "engine/schedule/queue_policy.h"

namespace muster::engine {

// Each queue is under one of the two.
struct Policies {
  const QueueTree& queues;
  QueuePolicy& fairShare;
  QueuePolicy& byFlavor;

  QueuePolicy& of(QueueId queue) const { return queues.byFlavor(queue) ? byFlavor : fairShare; }
};

}  // namespace muster::engine
