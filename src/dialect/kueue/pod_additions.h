#pragma once

#include <functional>
#include <string>
#include <vector>

#include "manifest/value.h"

// What admission adds to a job's pods, and eviction takes away again.
namespace muster::dialect::kueue {

// A pod template with only labels, annotations, a node selector, tolerations and scheduling gates.
struct PodAdditions {
  std::string podSet;
  int count = 0;
  manifest::Value fields;
};

// The spec of the ResourceFlavor of that name. It throws InputError if there is none.
using FlavorLookup = std::function<const manifest::Value&(std::string_view name)>;

// For each pod set of a Workload that holds quota. These two throw InputError where a key would get two values.
std::vector<PodAdditions> additionsOf(const manifest::Value& workload, const FlavorLookup& flavor);
void addTo(manifest::Value& podTemplate, const manifest::Value& fields);
// What the Workload's admission checks add to that pod set.
manifest::Value additionsOfChecks(const manifest::Value& workload, std::string_view podSet);

bool hasAdditions(const manifest::Value& podTemplate);
// Takes the five fields from the Workload's copy of the template. Without one, it removes just Kueue's own keys.
void restore(manifest::Value& podTemplate, const manifest::Value& original);

bool hasGate(const manifest::Value& pod, std::string_view gate);
void addGate(manifest::Value& pod, std::string_view gate);
void removeGate(manifest::Value& pod, std::string_view gate);
bool hasFinalizer(const manifest::Value& object, std::string_view finalizer);
void removeFinalizer(manifest::Value& object, std::string_view finalizer);

}  // namespace muster::dialect::kueue
