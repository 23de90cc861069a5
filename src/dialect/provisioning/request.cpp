#include "dialect/provisioning/request.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/sha1.h"
#include "dialect/core/fields.h"
#include "dialect/kueue/names.h"
#include "dialect/kueue/workload_status.h"
#include "dialect/schema.h"

namespace muster::dialect::provisioning {
namespace {

using manifest::Value;

constexpr std::string_view kParameterPrefix = "provreq.kueue.x-k8s.io/";
constexpr std::string_view kClassAnnotation = "autoscaling.x-k8s.io/provisioning-class-name";
constexpr std::array kContainerLists{"initContainers", "containers"};

// As Kueue cuts them, so that either can take over the other's requests.
std::string limitedName(const std::string& name) {
  constexpr size_t kLongest = 247;
  return name.size() <= kLongest ? name : fmt::format("{}-{:.5}", name.substr(0, kLongest), sha1Hex(name));
}

bool usesAny(const Value& podSpec, const std::vector<std::string>& resources) {
  for (const char* list : kContainerLists) {
    for (const Value& container : podSpec[list].items()) {
      for (const std::string& name : resources) {
        if (!container["resources"]["requests"][name].isNull() || !container["resources"]["limits"][name].isNull()) {
          return true;
        }
      }
    }
  }
  return resources.empty();
}

// With what admission will add for its flavors. The API server fills in a pod's requests, but not a template's.
Value templateAsAdmitted(const Value& podSet, const Value& assignment, const kueue::FlavorLookup& flavor) {
  Value podTemplate = podSet["template"];
  for (const auto& [resource, name] : assignment["flavors"].members()) {
    const Value& spec = flavor(name.text());
    const Value added = Value::object({{"nodeSelector", spec["nodeLabels"]}, {"tolerations", spec["tolerations"]}});
    kueue::addTo(podTemplate, Value::object({{"spec", added}}));
  }
  for (const char* list : kContainerLists) {
    if (podTemplate["spec"][list].isNull()) continue;
    for (Value& container : podTemplate.at("spec").at(list).editItems()) {
      const Value resources = container["resources"];
      for (const auto& [name, limit] : resources["limits"].members()) {
        if (resources["requests"][name].isNull()) container.at("resources").at("requests").at(name) = limit;
      }
    }
  }
  return podTemplate;
}

Value schedulingRequirements(const Value& podTemplate) {
  const Value& spec = podTemplate["spec"];
  Value all = Value::array(
      {spec["resources"], spec["nodeSelector"], spec["tolerations"], spec["affinity"], spec["resourceClaims"]});
  for (const char* list : kContainerLists) {
    Value& requests = all.push(Value::array());
    for (const Value& container : spec[list].items()) requests.push(container["resources"]["requests"]);
  }
  return all;
}

bool mayMerge(const Value& a, const Value& b, Config::Merge policy) {
  if (policy == Config::Merge::IdenticalTemplates) return a == b;
  return policy == Config::Merge::IdenticalRequirements && schedulingRequirements(a) == schedulingRequirements(b);
}

Value ownedObject(std::string_view apiVersion, std::string_view kind, const std::string& name, const Value& workload) {
  const Value metadata = Value::object({{"name", name},
                                        {"namespace", workload["metadata"]["namespace"].text("default")},
                                        {"labels", Value::object({{std::string(kueue::kManagedLabel), "true"}})},
                                        {"ownerReferences", ownedBy(workload)}});
  return Value::object({{"apiVersion", apiVersion}, {"kind", kind}, {"metadata", metadata}});
}

Value podSetUpdates(const Order& order, const Value& request, const Config& config) {
  Value update;
  update.at("annotations").add(std::string(kConsumeAnnotation), order.name);
  update.at("annotations").add(std::string(kClassAnnotation), config.className);
  for (const auto& [key, detail] : config.selectors) {
    const Value& value = request["status"]["provisioningClassDetails"][detail];
    if (!value.isNull()) update.at("nodeSelector").at(key) = value.text();
  }
  Value updates = Value::array();
  for (const PodGroup& group : order.groups) {
    for (const std::string& podSet : group.podSets) updates.push(update).add("name", podSet);
  }
  return updates;
}

void retryOrReject(Value& check, std::string_view after, const std::string& why, const Config& config, Time now) {
  const int earlier = decodeCount(check["retryCount"], "retryCount", 0);
  if (earlier >= config.retries) return setCheckState(check, "Rejected", why, now);
  Duration pause = config.backoffBase;
  for (int i = 0; i < earlier && pause > 0 && pause < config.backoffMax; ++i) pause *= 2;
  setCheckState(check, "Retry", fmt::format("Retrying after {}: {}", after, why), now);
  check.at("requeueAfterSeconds") = std::min(pause, config.backoffMax) / kSecond;
}

}  // namespace

Config decodeConfig(const Value& object) {
  static const Schema kSchema("kueue", kConfigKind);
  kSchema.refuseUnknownFields(object);
  const Value& spec = object["spec"];
  Config config{.className = std::string(spec["provisioningClassName"].text())};
  if (config.className.empty()) refuseAt(object.line(), "spec.provisioningClassName is required");
  for (const auto& [name, value] : spec["parameters"].members()) config.parameters.at(name) = value.text();
  for (const Value& resource : spec["managedResources"].items()) config.managedResources.emplace_back(resource.text());
  const Value& retry = spec["retryStrategy"];
  config.retries = decodeCount(retry["backoffLimitCount"], "backoffLimitCount", config.retries);
  config.backoffBase = decodeSeconds(retry["backoffBaseSeconds"], "backoffBaseSeconds", config.backoffBase);
  config.backoffMax = decodeSeconds(retry["backoffMaxSeconds"], "backoffMaxSeconds", config.backoffMax);
  for (const Value& selector : spec["podSetUpdates"]["nodeSelector"].items()) {
    config.selectors.emplace_back(selector["key"].text(), selector["valueFromProvisioningClassDetail"].text());
  }
  const Value& policy = spec["podSetMergePolicy"];
  if (policy == "IdenticalPodTemplates") {
    config.merge = Config::Merge::IdenticalTemplates;
  } else if (policy == "IdenticalWorkloadSchedulingRequirements") {
    config.merge = Config::Merge::IdenticalRequirements;
  } else if (!policy.isNull()) {
    refuseAt(policy.line(), "spec.podSetMergePolicy \"{}\" is not supported", policy.text());
  }
  return config;
}

Order orderFor(const Value& workload, const Value& check, const Config& config, const kueue::FlavorLookup& flavor) {
  const int64_t attempt = int64_t{decodeCount(check["retryCount"], "retryCount", 0)} + 1;
  Order order{limitedName(fmt::format("{}-{}-{}", workload["metadata"]["name"].text(), check["name"].text(), attempt))};
  const std::span assignments = workload["status"]["admission"]["podSetAssignments"].items();
  for (const Value& podSet : workload["spec"]["podSets"].items()) {
    const std::string name(podSet["name"].text("main"));
    const auto assignment =
        std::ranges::find(assignments, name, [](const Value& it) { return it["name"].text("main"); });
    if (assignment == assignments.end()) refuse("status.admission has no pod set {}", name);
    const int64_t count = (*assignment)["count"].integer(podSet["count"].integer(1));
    if (count <= 0 || !usesAny(podSet["template"]["spec"], config.managedResources)) continue;
    Value podTemplate = templateAsAdmitted(podSet, *assignment, flavor);
    auto group = std::ranges::find_if(
        order.groups, [&](const PodGroup& it) { return mayMerge(it.podTemplate, podTemplate, config.merge); });
    if (group == order.groups.end()) {
      group =
          order.groups.insert(group, {limitedName(fmt::format("ppt-{}-{}", order.name, name)), std::move(podTemplate)});
    }
    group->count += count;
    group->podSets.push_back(name);
  }

  order.spec.add("provisioningClassName", config.className);
  for (const PodGroup& group : order.groups) {
    const Value reference = Value::object({{"name", group.templateName}});
    order.spec.at("podSets").push(Value::object({{"podTemplateRef", reference}, {"count", group.count}}));
  }
  Value parameters = config.parameters;
  for (const auto& [key, value] : workload["metadata"]["annotations"].members()) {
    if (key.starts_with(kParameterPrefix)) parameters.at(key.substr(kParameterPrefix.size())) = value.text();
  }
  if (!parameters.isNull()) order.spec.add("parameters", std::move(parameters));
  return order;
}

Value requestObject(const Order& order, const Value& workload) {
  Value object = ownedObject(kRequestVersion, kRequestKind, order.name, workload);
  object.add("spec", order.spec);
  return object;
}

Value templateObject(const PodGroup& group, const Value& workload) {
  Value object = ownedObject("v1", "PodTemplate", group.templateName, workload);
  object.add("template", group.podTemplate);
  return object;
}

Value ownedBy(const Value& owner) {
  // Without blockOwnerDeletion, which some clusters allow only to those who may update the owner's finalizers.
  return Value::array({Value::object({{"apiVersion", owner["apiVersion"]},
                                      {"kind", owner["kind"]},
                                      {"name", owner["metadata"]["name"]},
                                      {"uid", owner["metadata"]["uid"].text()},
                                      {"controller", true}})});
}

std::string_view grantedRequest(const Value& check) {
  const std::span updates = check["podSetUpdates"].items();
  return updates.empty() ? "" : updates.front()["annotations"][kConsumeAnnotation].text();
}

Value checkAfter(Value check, const Value& request, const Order* order, const Config& config, bool admitted, Time now) {
  const auto why = [&](std::string_view condition) { return kueue::causeOf(request, condition).message; };
  if (isTrue(request, kFailed)) {
    retryOrReject(check, "failure", why(kFailed), config, now);
  } else if (isTrue(request, kCapacityRevoked)) {
    setCheckState(check, "Rejected", why(kCapacityRevoked), now);
  } else if (isTrue(request, kBookingExpired)) {
    if (!admitted) retryOrReject(check, "booking expired", why(kBookingExpired), config, now);
  } else if (order != nullptr && isTrue(request, kProvisioned)) {
    setCheckState(check, "Ready", why(kProvisioned), now);
    check.at("podSetUpdates") = podSetUpdates(*order, request, config);
  } else if (order != nullptr) {
    setCheckState(check, "Pending", isTrue(request, kAccepted) ? why(kProvisioned) : "", now);
  }
  return check;
}

void setCheckState(Value& check, std::string_view state, std::string_view message, Time now) {
  // The schema's limit is 32,768 characters, and the text comes from a condition with that limit.
  size_t size = std::min<size_t>(message.size(), 32000);
  while (size < message.size() && (message[size] & 0xc0) == 0x80) --size;
  if (check["state"] != state) check.at("lastTransitionTime") = formatTimestamp(now);
  check.at("state") = state;
  check.at("message") = message.substr(0, size);
}

bool asksFor(const Value& spec, const Value& wanted) {
  return spec["provisioningClassName"] == wanted["provisioningClassName"] && spec["podSets"] == wanted["podSets"] &&
         std::ranges::all_of(wanted["parameters"].members(),
                             [&](const manifest::Member& it) { return spec["parameters"][it.key] == it.value; });
}

}  // namespace muster::dialect::provisioning
