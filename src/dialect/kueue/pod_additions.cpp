#include "dialect/kueue/pod_additions.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "dialect/kueue/names.h"
#include "dialect/kueue/slice.h"

namespace muster::dialect::kueue {
namespace {

using manifest::Value;

struct TemplateField {
  std::string_view part;
  std::string_view name;
  bool isMap = true;
};

constexpr std::array<TemplateField, 5> kAddedFields{{{"metadata", "labels"},
                                                     {"metadata", "annotations"},
                                                     {"spec", "nodeSelector"},
                                                     {"spec", "tolerations", false},
                                                     {"spec", "schedulingGates", false}}};
constexpr std::array kOwnKeys{kPodSetLabel, kLocalQueueLabel, kClusterQueueLabel, kWorkloadAnnotation,
                              kSliceNameAnnotation};
// The API server puts these on a Job's template, and refuses one without them.
constexpr std::array<std::string_view, 4> kJobSelectorLabels{
    "job-name", "controller-uid", "batch.kubernetes.io/job-name", "batch.kubernetes.io/controller-uid"};

void setOrDrop(Value& holder, std::string_view part, std::string_view name, Value value) {
  const bool empty = value.isArray() ? value.items().empty() : value.members().empty();
  if (!empty) {
    holder.at(part).at(name) = std::move(value);
  } else if (!holder[part][name].isNull()) {
    holder.at(part).erase(name);
  }
}

Value listWithout(const Value& list, const Value& unwanted) {
  Value kept = Value::array();
  for (const Value& item : list.items()) {
    if (item != unwanted) kept.push(item);
  }
  return kept;
}

// Of a flavor's spec or a check's podSetUpdate.
Value asTemplate(const Value& source, std::string_view selectorField) {
  Value fields;
  for (const TemplateField& field : kAddedFields) {
    setOrDrop(fields, field.part, field.name, source[field.name == "nodeSelector" ? selectorField : field.name]);
  }
  return fields;
}

bool fitsInLabel(std::string_view value) { return value.size() <= 63; }

}  // namespace

void addTo(Value& podTemplate, const Value& fields) {
  for (const auto& [part, name, isMap] : kAddedFields) {
    const Value& added = fields[part][name];
    if (added.isNull()) continue;
    Value& target = podTemplate.at(part).at(name);
    if (!isMap) {
      for (const Value& item : added.items()) {
        if (std::ranges::count(target.items(), item) == 0) target.push(item);
      }
      continue;
    }
    for (const auto& [key, value] : added.members()) {
      if (!target[key].isNull() && target[key] != value && std::ranges::count(kOwnKeys, key) == 0) {
        refuse("conflict for {}: {} is \"{}\" already, and cannot become \"{}\"", name, key, target[key].text(),
               value.text());
      }
      target.at(key) = value;
    }
  }
}

Value additionsOfChecks(const Value& workload, std::string_view podSet) {
  Value fields;
  for (const Value& check : workload["status"]["admissionChecks"].items()) {
    for (const Value& update : check["podSetUpdates"].items()) {
      if (update["name"].text() == podSet) addTo(fields, asTemplate(update, "nodeSelector"));
    }
  }
  return fields;
}

std::vector<PodAdditions> additionsOf(const Value& workload, const FlavorLookup& flavor) {
  const Value& admission = workload["status"]["admission"];
  std::vector<PodAdditions> all;
  for (const Value& assignment : admission["podSetAssignments"].items()) {
    PodAdditions& additions = all.emplace_back(std::string(assignment["name"].text("main")),
                                               static_cast<int>(assignment["count"].integer(-1)));
    Value& metadata = additions.fields.at("metadata");
    metadata.at("annotations").at(kWorkloadAnnotation) = workload["metadata"]["name"];
    metadata.at("labels").at(kPodSetLabel) = additions.podSet;
    for (const auto& [label, queue] : {std::pair(kLocalQueueLabel, workload["spec"]["queueName"].text()),
                                       std::pair(kClusterQueueLabel, admission["clusterQueue"].text())}) {
      if (fitsInLabel(queue)) metadata.at("labels").at(label) = queue;
    }
    if (isSlice(workload)) metadata.at("annotations").at(kSliceNameAnnotation) = chainOf(workload);
    for (const auto& [resource, name] : assignment["flavors"].members()) {
      addTo(additions.fields, asTemplate(flavor(name.text()), "nodeLabels"));
    }
    addTo(additions.fields, additionsOfChecks(workload, additions.podSet));
  }
  return all;
}

bool hasAdditions(const Value& podTemplate) {
  return !podTemplate["metadata"]["labels"][kPodSetLabel].isNull() ||
         !podTemplate["metadata"]["annotations"][kWorkloadAnnotation].isNull();
}

void restore(Value& podTemplate, const Value& original) {
  for (const auto& [part, name, isMap] : kAddedFields) {
    const Value& current = podTemplate[part][name];
    Value restored = original.isNull() ? current : original[part][name];
    if (part == "metadata") {
      for (const std::string_view key : kOwnKeys) restored.erase(key);
      for (const std::string_view key : kJobSelectorLabels) {
        if (!current[key].isNull()) restored.at(key) = current[key];
      }
    }
    setOrDrop(podTemplate, part, name, std::move(restored));
  }
  removeGate(podTemplate, kTopologyGate);
  removeGate(podTemplate, kElasticGate);
}

bool hasGate(const Value& pod, std::string_view gate) {
  return std::ranges::any_of(pod["spec"]["schedulingGates"].items(),
                             [&](const Value& each) { return each["name"].text() == gate; });
}

void addGate(Value& pod, std::string_view gate) {
  if (!hasGate(pod, gate)) pod.at("spec").at("schedulingGates").push(Value::object({{"name", gate}}));
}

void removeGate(Value& pod, std::string_view gate) {
  setOrDrop(pod, "spec", "schedulingGates",
            listWithout(pod["spec"]["schedulingGates"], Value::object({{"name", gate}})));
}

bool hasFinalizer(const Value& object, std::string_view finalizer) {
  return std::ranges::count(object["metadata"]["finalizers"].items(), Value(finalizer)) > 0;
}

void removeFinalizer(Value& object, std::string_view finalizer) {
  setOrDrop(object, "metadata", "finalizers", listWithout(object["metadata"]["finalizers"], finalizer));
}

}  // namespace muster::dialect::kueue
