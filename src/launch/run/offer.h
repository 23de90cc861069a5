#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kube/client.h"

namespace muster::launch {

struct GpuModel {
  // Nodes that have it carry this label with this value. Both are empty for nodes that name no model.
  std::string label;
  std::string value;
  std::string resource;
  int64_t mostPerNode = 0;
};

// What a job may ask of a cluster. A part is absent while it is unknown.
struct ClusterOffer {
  bool hasMuster = false;
  std::optional<std::vector<GpuModel>> models;
  std::optional<std::vector<std::string>> nodeLabels;
  std::optional<std::vector<std::string>> priorityClasses;
  std::optional<std::vector<std::string>> workloadPriorityClasses;
  // The scheduler lets no annotation name these PriorityClasses.
  std::vector<std::string> rationedClasses;
};

// These fill in what is unknown, as far as the user may read it.
void readNodes(kube::Client& client, ClusterOffer& offer);
void readPriorityClasses(kube::Client& client, ClusterOffer& offer);

// The model of that name, or else all that have each of its words: "a100" is not an A10, and "l4" is not an L40S.
// Throws InputError that lists the models if there is none.
std::vector<GpuModel> modelsNamed(const std::string& typed, const ClusterOffer& offer);
// A warning if no node of today has that many of these models, or else empty.
std::string shortageOfGpus(int count, const std::vector<GpuModel>& models);
// The resource to ask for where no model is named.
std::string usualGpuResource(const ClusterOffer& offer);
// The label of that key, or the only one that ends in it, as "rack" does for "example.com/rack". Throws InputError.
std::string nodeLabelNamed(const std::string& typed, const ClusterOffer& offer);

enum class PriorityKind { OfPods, OfWorkloads };

// Throws InputError that lists the classes if there is none of that name. Only a queued job can have a
// WorkloadPriorityClass.
PriorityKind kindOfPriority(const std::string& name, bool queued, const ClusterOffer& offer);

}  // namespace muster::launch
