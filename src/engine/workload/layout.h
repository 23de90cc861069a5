#pragma once

#include "engine/state/records.h"
#include "engine/workload/flavors.h"

namespace muster::engine {

// Counts the pods of a pod set that take quota and room under the grant.
int activePods(const model::PodSet& podSet, const model::PodSetGrant& grant);
// The same, under the smallest grant that it could get.
int leastPods(const model::PodSet& podSet);

// This is the sum of Shape::size over the granted pods, which muster may never see.
double sizeOf(const model::Workload& workload, const model::Grant& grant);
// Says whether the pod set's turn has yet to come, since a pod set that it follows still has pods to run.
bool isLaterStage(const model::Workload& workload, const model::Grant& grant, size_t podSet);

// A layout is a granted workload as a gang.
struct Layout {
  model::Gang gang;
  // Each pod set has its leaves, in order of rank.
  std::vector<std::vector<RankRange>> leaves;
};

// Returns a frozen gang with no parts.
model::Gang bareGang(const model::Workload& workload);
// With `preferDomains`, its pods would rather be where the grant says that they were put.
Layout layOut(const model::Workload& workload, const model::Grant& grant, const Flavors& flavors, bool preferDomains);

}  // namespace muster::engine
