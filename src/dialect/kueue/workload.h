#pragma once

#include <functional>

#include "dialect/core/pod.h"
#include "dialect/kueue/charge.h"
#include "model/admission.h"
#include "model/queue.h"

// A Workload, in v1beta2, to the model, and a grant back to its status. The decoders throw InputError.
namespace muster::dialect::kueue {

// This gives the pod that the API server would make of a pod set's template.
using PodOfTemplate = std::function<manifest::Value(const manifest::Value& podTemplate)>;

struct DecodedPodSets {
  std::vector<model::PodSet> podSets;
  std::vector<std::shared_ptr<const PodSpec>> specs;
  // Of the pods themselves.
  Duration timeLimit = 0;
  bool restartAlways = true;
  // Why muster could not bind its pods, or empty.
  std::string unplaceable;
};

// In a list of pod sets, or of what is known about each. Null if there is none.
const manifest::Value& entryNamed(const manifest::Value& list, std::string_view name);

DecodedPodSets decodePodSets(const manifest::Value& workload, const PodOfTemplate& podOf, const Config& config);
// These have only their names and counts.
std::vector<model::PodSet> decodeBarePodSets(const manifest::Value& workload);
// Takes the resources that the queue does not cover off the workload's charge.
void dropUncovered(model::Workload& workload, const model::AdmissionRules& rules);
// This is for pod sets that another scheduler binds, and is empty if they require no topology.
std::string whyTopologyIsLost(const std::vector<model::PodSet>& podSets);
// For a Workload that holds quota.
model::Grant decodeGrant(const manifest::Value& workload);
// A status is coarser than the grant that it was written from. If `known` is that grant, this adds its detail again.
void keepDetail(model::Grant& read, const model::Grant& known);
// Each flavor is named once.
std::vector<std::string> flavorsOf(const model::Grant& grant);

manifest::Value encodeAdmission(std::string_view clusterQueue, const std::vector<model::PodSet>& podSets,
                                const model::Grant& grant);
// As in Kueue, the admission leaves out the pods that have finished for good. decodeGrant() adds them again.
manifest::Value withoutReclaimablePods(manifest::Value admission, const manifest::Value& workload);
// For status.resourceRequests.
manifest::Value encodeRequests(const std::vector<model::PodSet>& podSets);

// A pod set's topologyRequest, from the annotations of its template. Null if they ask for nothing.
manifest::Value topologyRequestOf(const manifest::Value& annotations);

}  // namespace muster::dialect::kueue
