#pragma once

#include <prometheus/metric_family.h>

#include "control/brakes.h"

namespace muster::serve {

// The gauges that describe the cluster. They are made afresh each time, so a deleted queue leaves nothing behind.
std::vector<prometheus::MetricFamily> sampleCluster(const std::vector<model::QueueState>& queues,
                                                    const model::GpuCounts& gpus, const control::BrakeStatus& brakes);

}  // namespace muster::serve
