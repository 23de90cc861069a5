#include "dialect/core/pod_admission.h"

#include <algorithm>

#include "base/error.h"
#include "dialect/core/fields.h"
#include "dialect/core/requests.h"

namespace muster::dialect {
namespace {

using manifest::Value;
using model::Resources;
using LimitRanges = std::map<std::string, Value, std::less<>>;

void fillAbsent(Value& resources, std::string_view field, const Value& defaults) {
  for (const auto& [name, quantity] : defaults.members()) {
    if (resources[field][name].isNull()) resources.at(field).at(name) = quantity;
  }
}

void checkBound(const Resources& amounts, const Value& range, std::string_view bound, std::string_view rangeName) {
  for (const auto& [resource, allowed] : decodeResources(range[bound])) {
    const int64_t amount = model::amountOf(amounts, resource.view());
    if (bound == "max" ? amount <= allowed : amount >= allowed) continue;
    refuse("resources didn't satisfy LimitRange constraints: {} of a {} is {} the {} that {} allows", resource.view(),
           range["type"].text(), bound == "max" ? "above" : "below",
           encodeQuantity(resource.view(), static_cast<double>(allowed)), rangeName);
  }
}

template <typename Visit>
void forEachRange(const LimitRanges& limitRanges, std::string_view type, const Visit& visit) {
  for (const auto& [name, limits] : limitRanges) {
    for (const Value& range : limits.items()) {
      if (range["type"].text() == type) visit(range, name);
    }
  }
}

void checkRequestsWithinLimits(const Value& resources, std::string_view what, std::string_view name = {}) {
  if (resources["requests"].isNull() || resources["limits"].isNull()) return;
  const Resources requests = decodeResources(resources["requests"]);
  for (const auto& [resource, limit] : decodeResources(resources["limits"])) {
    if (model::amountOf(requests, resource.view()) > limit)
      refuse("resources validation failed: {}{} requests more {} than its limit", what, name, resource.view());
  }
}

void applyLimitRanges(Value& container, const LimitRanges& limitRanges) {
  Value& resources = container.at("resources");
  fillAbsent(resources, "requests", Value(resources["limits"]));
  // The later of each list stand in for the earlier, as in the API server's defaults for a LimitRange.
  forEachRange(limitRanges, "Container", [&](const Value& range, std::string_view /*name*/) {
    for (const auto* field : {"default", "max"}) fillAbsent(resources, "limits", range[field]);
    for (const auto* field : {"defaultRequest", "default", "max", "min"})
      fillAbsent(resources, "requests", range[field]);
  });
  checkRequestsWithinLimits(resources, "container ", container["name"].text());
  forEachRange(limitRanges, "Container", [&](const Value& range, std::string_view name) {
    checkBound(decodeResources(resources["limits"]), range, "max", name);
    checkBound(decodeResources(resources["requests"]), range, "min", name);
  });
}

// The server fills these in before a LimitRange has given the containers any requests.
void defaultPodLevelRequests(Value& pod) {
  if (pod["spec"]["resources"]["limits"].isNull()) return;
  Value bare = pod;
  bare.at("spec").erase("overhead");
  const Resources requests = decodeRequests(bare);
  for (const auto& [resource, limit] : bare["spec"]["resources"]["limits"].members()) {
    pod.at("spec").at("resources").at("requests").at(resource) =
        encodeQuantity(resource, static_cast<double>(model::amountOf(requests, resource)));
  }
}

void addToleration(Value& pod, const Value& toleration) {
  if (std::ranges::count(pod["spec"]["tolerations"].items(), toleration) == 0)
    pod.at("spec").at("tolerations").push(toleration);
}

void applyRuntimeClass(Value& pod, std::string_view name, const Value& runtime) {
  for (const auto& [key, value] : runtime["scheduling"]["nodeSelector"].members()) {
    Value& own = pod.at("spec").at("nodeSelector").at(key);
    if (!own.isNull() && own != value) refuse("spec.nodeSelector and RuntimeClass {} differ in {}", name, key);
    own = value;
  }
  for (const Value& toleration : runtime["scheduling"]["tolerations"].items()) addToleration(pod, toleration);
  if (pod["spec"]["overhead"].members().empty() && !runtime["overhead"]["podFixed"].isNull())
    pod.at("spec").at("overhead") = runtime["overhead"]["podFixed"];
}

}  // namespace

bool PodAdmission::set(std::string_view kind, const Symbol& namespaceName, const std::string& name,
                       const Value& object) {
  if (kind != "LimitRange" && kind != "RuntimeClass") return false;
  ObjectsByName& objects = kind == "LimitRange" ? limitRanges_[namespaceName] : runtimeClasses_;
  if (object.isNull()) {
    objects.erase(name);
  } else if (kind == "LimitRange") {
    objects[name] = object["spec"]["limits"];
  } else {
    objects[name] = Value::object({{"overhead", object["overhead"]}, {"scheduling", object["scheduling"]}});
  }
  if (kind == "LimitRange" && objects.empty()) limitRanges_.erase(namespaceName);
  return true;
}

bool PodAdmission::hasRulesFor(const Symbol& namespaceName) const {
  return !runtimeClasses_.empty() || limitRanges_.contains(namespaceName);
}

Value PodAdmission::admit(const Symbol& namespaceName, Value pod) const {
  defaultPodLevelRequests(pod);
  checkRequestsWithinLimits(pod["spec"]["resources"], "the pod");
  const auto ranges = limitRanges_.find(namespaceName);
  for (const auto* list : {"initContainers", "containers"}) {
    if (pod["spec"][list].isNull()) continue;
    if (ranges != limitRanges_.end()) {
      for (Value& container : pod.at("spec").at(list).editItems()) applyLimitRanges(container, ranges->second);
      continue;
    }
    for (const Value& container : pod["spec"][list].items())
      checkRequestsWithinLimits(container["resources"], "container ", container["name"].text());
  }
  if (ranges != limitRanges_.end()) {
    forEachRange(ranges->second, "Pod", [&](const Value& range, std::string_view name) {
      for (const auto* bound : {"max", "min"}) checkBound(decodeRequests(pod), range, bound, name);
    });
  }
  if (const auto runtime = runtimeClasses_.find(pod["spec"]["runtimeClassName"].text());
      runtime != runtimeClasses_.end()) {
    applyRuntimeClass(pod, runtime->first, runtime->second);
  }
  for (const auto& [resource, amount] : addsTolerations ? decodeRequests(pod) : Resources()) {
    if (isExtendedResource(resource.view()))
      addToleration(pod, Value::object({{"key", resource.view()}, {"operator", "Exists"}, {"effect", "NoSchedule"}}));
  }
  return pod;
}

bool isExtendedResource(std::string_view resource) {
  return resource.contains('/') && !resource.contains("kubernetes.io/");
}

std::vector<model::Toleration> missingTolerations(const model::Needs& needs) {
  std::vector<model::Toleration> missing;
  for (const auto& [resource, amount] : needs.requests) {
    const model::Toleration wanted{.key = resource, .anyValue = true, .effect = model::TaintEffect::NoSchedule};
    if (isExtendedResource(resource.view()) && std::ranges::count(needs.nodes.tolerations, wanted) == 0)
      missing.push_back(wanted);
  }
  return missing;
}

}  // namespace muster::dialect
