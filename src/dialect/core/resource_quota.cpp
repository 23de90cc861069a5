#include "dialect/core/resource_quota.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/quantity.h"
#include "dialect/core/fields.h"
#include "dialect/core/requests.h"

namespace muster::dialect {
namespace {

using manifest::Value;

int64_t quotaQuantity(std::string_view resource, const Value& quantity) {
  if (quantity.isNull()) return 0;
  return model::amountOf(decodeResources(Value::object({{std::string(resource), quantity}})), resource);
}

std::string shownQuantity(const Symbol& resource, int64_t amount) {
  return encodeQuantity(resource.view(), static_cast<double>(amount));
}

bool isInScope(const Value& scope, const QuotaCharge& charge) {
  const std::string_view name = scope["scopeName"].text();
  const auto statesCompute = [](const model::Resources& resources) {
    return model::amountOf(resources, model::kCpu) > 0 || model::amountOf(resources, model::kMemory) > 0;
  };
  if (name == "Terminating" || name == "NotTerminating") return charge.hasDeadline == (name == "Terminating");
  if (name == "BestEffort" || name == "NotBestEffort")
    return (statesCompute(charge.requests) || statesCompute(charge.limits)) == (name == "NotBestEffort");
  if (name == "CrossNamespacePodAffinity") return charge.crossesNamespaces;
  if (name != "PriorityClass") return false;
  const std::string_view test = scope["operator"].text("Exists");
  if (test == "Exists" || test == "DoesNotExist") return charge.priorityClass.empty() == (test == "DoesNotExist");
  return (std::ranges::count(scope["values"].items(), Value(charge.priorityClass.view())) > 0) == (test == "In");
}

void readLimitsAndGaps(Value pod, QuotaCharge& charge) {
  const bool ofWholePod = !pod["spec"]["resources"].isNull();
  if (ofWholePod) pod.at("spec").at("resources").erase("requests");
  for (const auto* list : {"initContainers", "containers"}) {
    if (pod["spec"][list].isNull()) continue;
    for (Value& container : pod.at("spec").at(list).editItems()) {
      Value& resources = container.at("resources");
      for (const std::string_view resource : {model::kCpu, model::kMemory}) {
        if (ofWholePod || !resources["limits"][resource].isNull()) continue;
        charge.unstated.emplace_back(fmt::format("limits.{}", resource));
        if (resources["requests"][resource].isNull())
          charge.unstated.emplace_back(fmt::format("requests.{}", resource));
      }
      resources.erase("requests");
    }
  }
  // A limit stands in for an absent request.
  charge.limits = decodeRequests(pod);
}

}  // namespace

QuotaCharge quotaChargeOf(const PodSpec& spec, const Symbol& namespaceName, const Value& pod) {
  const model::Needs& needs = *spec.needs;
  QuotaCharge charge{.requests = needs.requests,
                     .limits = needs.requests,
                     .priorityClass = spec.priorityClassName,
                     .hasDeadline = spec.timeLimit != kNever};
  for (const auto* terms : {&needs.affinity, &needs.antiAffinity, &needs.preferredPods}) {
    for (const model::PodTerm& term : *terms)
      charge.crossesNamespaces |= term.pods.namespaceSelector || term.pods.namespaces != std::vector{namespaceName};
  }
  if (!pod.isNull()) readLimitsAndGaps(pod, charge);
  return charge;
}

ResourceQuota::ResourceQuota(const Value& object) : name_(object["metadata"]["name"].text()) {
  const Value& spec = object["spec"];
  for (const auto& [name, hard] : spec["hard"].members()) {
    const bool ofLimits = name.starts_with("limits.");
    std::string_view resource = name == "count/pods" ? model::kPods : std::string_view(name);
    const bool prefixed = ofLimits || name.starts_with("requests.");
    if (prefixed) resource.remove_prefix(resource.find('.') + 1);
    const bool isCompute = resource == model::kCpu || resource == model::kMemory || resource == "ephemeral-storage";
    const bool ofPods = isCompute || (!ofLimits && (resource == model::kPods || resource.starts_with("hugepages-") ||
                                                    (prefixed && resource.contains('/'))));
    if (!ofPods) continue;
    limits_.push_back({name, resource, ofLimits, quotaQuantity(resource, hard),
                       quotaQuantity(resource, object["status"]["used"][name])});
  }
  for (const Value& scope : spec["scopes"].items()) scopes_.push_back(Value::object({{"scopeName", scope.text()}}));
  for (const Value& scope : spec["scopeSelector"]["matchExpressions"].items()) {
    // Read now, while a mistake still has its line.
    isInScope(scope, {});
    scopes_.push_back(scope);
  }
}

bool ResourceQuota::covers(const QuotaCharge& charge) const {
  return std::ranges::all_of(scopes_, [&](const Value& scope) { return isInScope(scope, charge); });
}

int64_t ResourceQuota::amountOf(const Limit& limit, std::span<const QuotaCharge> charges) const {
  int64_t total = 0;
  for (const QuotaCharge& charge : charges) {
    if (charge.pods <= 0 || !covers(charge)) continue;
    const model::Resources& each = limit.ofLimits ? charge.limits : charge.requests;
    const int64_t amount = limit.resource.view() == model::kPods ? 1 : model::amountOf(each, limit.resource.view());
    total = std::min(total + std::min(amount, kMaxQuantity / charge.pods) * charge.pods, kMaxQuantity);
  }
  return total;
}

void ResourceQuota::add(const QuotaCharge& charge, int sign) {
  for (Limit& limit : limits_) limit.used += sign * amountOf(limit, std::span(&charge, 1));
}

void ResourceQuota::clearUse() {
  for (Limit& limit : limits_) limit.used = 0;
}

std::string ResourceQuota::whyNever(std::span<const QuotaCharge> charges) const {
  for (const Limit& limit : limits_) {
    if (const int64_t amount = amountOf(limit, charges); amount > limit.hard) {
      return fmt::format("ResourceQuota {} allows {} of {}, and it needs {}", name_,
                         shownQuantity(limit.resource, limit.hard), limit.name.view(),
                         shownQuantity(limit.resource, amount));
    }
  }
  return {};
}

std::string ResourceQuota::whyNotNow(std::span<const QuotaCharge> charges) const {
  for (const Limit& limit : limits_) {
    if (const int64_t amount = amountOf(limit, charges); amount > 0 && amount > limit.hard - limit.used) {
      return fmt::format("ResourceQuota {} has too little left of its {} of {}", name_,
                         shownQuantity(limit.resource, limit.hard), limit.name.view());
    }
  }
  return {};
}

std::string ResourceQuota::whyIncomplete(const QuotaCharge& charge) const {
  for (const Limit& limit : covers(charge) ? limits_ : std::span<const Limit>()) {
    const Symbol field = fmt::format("{}.{}", limit.ofLimits ? "limits" : "requests", limit.resource.view());
    if (std::ranges::count(charge.unstated, field) > 0)
      return fmt::format("under ResourceQuota {}, every container must state {}", name_, field.view());
  }
  return {};
}

Value ResourceQuota::use() const {
  Value used = Value::object();
  for (const Limit& limit : limits_) used.add(limit.name.str(), shownQuantity(limit.resource, limit.used));
  return used;
}

}  // namespace muster::dialect
