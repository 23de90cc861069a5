#include "engine/templates/exclusive.h"

namespace muster::engine {

void markExclusive(const model::Gang& gang, model::Pod& pod) {
  using Operator = model::Requirement::Operator;
  int part = pod.subgroup < std::ssize(gang.subgroups) ? pod.subgroup : kNone;
  while (part != kNone && !gang.subgroups[part].topology.exclusive) part = gang.subgroups[part].parent;
  if (part == kNone) return;
  const model::TopologyConstraint& topology = gang.subgroups[part].topology;
  const model::Label mark{model::kExclusiveToLabel, gang.name + "/" + gang.subgroups[part].name};

  model::Labels labels = pod.labels ? *pod.labels : model::Labels();
  std::erase_if(labels, [&](const model::Label& label) { return label.key == mark.key; });
  labels.push_back(mark);
  pod.labels = std::make_shared<const model::Labels>(std::move(labels));

  model::Needs needs = *pod.needs;
  needs.antiAffinity.push_back(
      {.pods = {.labels = {{mark.key, Operator::Exists}, {mark.key, Operator::NotIn, {mark.value}}},
                .namespaceSelector = model::Selector()},
       .topologyKey = topology.levels[topology.required]});
  if (const Symbol* peers = model::findLabel(*pod.labels, model::kExclusionClassLabel)) {
    needs.antiAffinity.push_back(
        {.pods = {.labels = {{model::kExclusionClassLabel, Operator::In, {*peers}}, {mark.key, Operator::DoesNotExist}},
                  .namespaceSelector = model::Selector()},
         .topologyKey = topology.levels[topology.required]});
  }
  pod.needs = model::intern(std::move(needs));
}

}  // namespace muster::engine
