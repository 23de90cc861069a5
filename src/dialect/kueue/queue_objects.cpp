#include "dialect/kueue/queue_objects.h"

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"
#include "dialect/core/constraints.h"
#include "dialect/core/fields.h"
#include "dialect/schema.h"

namespace muster::dialect::kueue {
namespace {

using manifest::Value;

// The index of the field's value. The first choice is the default.
size_t choiceOf(const Value& holder, std::string_view field, std::initializer_list<std::string_view> choices) {
  if (holder[field].text().empty()) return 0;
  const auto* found = std::ranges::find(choices, holder[field].text());
  if (found != choices.end()) return found - choices.begin();
  refuseAt(holder[field].line(), "{}: \"{:.60}\" is none of {}", field, holder[field].text(), joined(choices, ", "));
}

StopPolicy stopPolicyOf(const Value& spec) {
  return static_cast<StopPolicy>(choiceOf(spec, "stopPolicy", {"None", "Hold", "HoldAndDrain"}));
}

std::optional<int64_t> quotaAmount(std::string_view resource, const Value& quantity) {
  if (quantity.isNull()) return std::nullopt;
  return decodeResources(Value::object({{std::string(resource), quantity}}))[0].value;
}

double weightOf(const Value& spec) {
  // Thousandths, as for a CPU.
  const Value& weight = spec["fairSharing"]["weight"];
  try {
    return static_cast<double>(quotaAmount(model::kCpu, weight).value_or(1000)) / 1000;
  } catch (const InputError&) {
    refuseAt(weight.line(), "fairSharing.weight must be a quantity from 0 up, such as 2 or 500m");
  }
}

model::AdmissionRules quotasOf(const Value& spec) {
  model::AdmissionRules rules{.weight = weightOf(spec)};
  for (const Value& group : spec["resourceGroups"].items()) {
    model::FlavorGroup& decoded = rules.groups.emplace_back();
    for (const Value& resource : group["coveredResources"].items()) decoded.resources.emplace_back(resource.text());
    for (const Value& flavor : group["flavors"].items()) {
      decoded.flavors.emplace_back(flavor["name"].text());
      for (const Value& quota : flavor["resources"].items()) {
        const std::string_view resource = quota["name"].text();
        rules.quotas.push_back({.flavor = decoded.flavors.back(),
                                .resource = resource,
                                .nominal = quotaAmount(resource, quota["nominalQuota"]).value_or(0),
                                .borrowingLimit = quotaAmount(resource, quota["borrowingLimit"]),
                                .lendingLimit = quotaAmount(resource, quota["lendingLimit"])});
      }
    }
  }
  return rules;
}

void readQueuePolicies(const Value& spec, model::AdmissionRules& rules) {
  rules.strictOrder = choiceOf(spec, "queueingStrategy", {"BestEffortFIFO", "StrictFIFO"}) == 1;
  const Value& fungibility = spec["flavorFungibility"];
  rules.tryNextBeforeBorrowing = choiceOf(fungibility, "whenCanBorrow", {"MayStopSearch", "TryNextFlavor"}) == 1;
  rules.tryNextBeforePreempting = choiceOf(fungibility, "whenCanPreempt", {"TryNextFlavor", "MayStopSearch"}) == 0;
  rules.preferPreempting =
      choiceOf(fungibility, "preference", {"BorrowingOverPreemption", "PreemptionOverBorrowing"}) == 1;

  using enum model::PreemptionPolicy;
  const Value& preemption = spec["preemption"];
  const size_t within =
      choiceOf(preemption, "withinClusterQueue", {"Never", "LowerPriority", "LowerOrNewerEqualPriority"});
  rules.withinQueue = within == 0 ? None : within == 1 ? LowerPriority : LowerOrNewerEqualPriority;
  const size_t reclaim = choiceOf(preemption, "reclaimWithinCohort", {"Never", "LowerPriority", "Any"});
  rules.reclaim = reclaim == 0 ? None : reclaim == 1 ? LowerPriority : Any;
  const Value& borrowing = preemption["borrowWithinCohort"];
  rules.preemptsWhileBorrowing = choiceOf(borrowing, "policy", {"Never", "LowerPriority"}) == 1;
  if (!borrowing["maxPriorityThreshold"].isNull()) {
    rules.borrowingThreshold = static_cast<int>(borrowing["maxPriorityThreshold"].integer());
  }
}

}  // namespace

std::vector<model::Toleration> decodeTolerations(const Value& tolerations) {
  if (tolerations.isNull()) return {};
  model::Needs needs;
  decodeConstraints(Value::object({{"tolerations", tolerations}}), {}, {}, needs);
  return std::move(needs.nodes.tolerations);
}

bool isAutoscaled(const Value& flavor) {
  return flavor["metadata"]["annotations"][kAutoscaledAnnotation].text() == "true";
}

model::Flavor decodeFlavor(const Value& object) {
  static const Schema kSchema("kueue", "ResourceFlavor");
  kSchema.refuseUnknownFields(object);
  const Value& spec = object["spec"];
  model::Flavor flavor{.name = object["metadata"]["name"].text(),
                       .nodeLabels = decodeLabels(spec["nodeLabels"]),
                       .tolerations = decodeTolerations(spec["tolerations"]),
                       .autoscaled = isAutoscaled(object)};
  for (const Value& taint : spec["nodeTaints"].items()) {
    flavor.taints.push_back({taint["key"].text(), taint["value"].text(), decodeTaintEffect(taint["effect"])});
  }
  return flavor;
}

ClusterQueue decodeClusterQueue(const Value& object) {
  const Value& spec = object["spec"];
  ClusterQueue queue{
      .rules = quotasOf(spec),
      .cohort = std::string(spec["cohortName"].text()),
      .namespaces = decodeLabelSelector(spec["namespaceSelector"]),
      .stop = stopPolicyOf(spec),
      .ordersByUsage = choiceOf(spec["admissionScope"], "admissionMode",
                                {"NoAdmissionFairSharing", "UsageBasedAdmissionFairSharing"}) == 1,
      .unsupported = unsupportedField(
          spec, {"resourceGroups", "cohortName", "namespaceSelector", "queueingStrategy", "flavorFungibility",
                 "preemption", "admissionChecksStrategy", "stopPolicy", "fairSharing", "admissionScope"})};
  static const Schema kSchema("kueue", "ClusterQueue");
  if (queue.unsupported.empty()) queue.unsupported = kSchema.unknownField(object);
  readQueuePolicies(spec, queue.rules);
  for (const Value& rule : spec["admissionChecksStrategy"]["admissionChecks"].items()) {
    CheckRule& check = queue.checks.emplace_back(std::string(rule["name"].text()));
    for (const Value& flavor : rule["onFlavors"].items()) check.flavors.emplace_back(flavor.text());
  }
  return queue;
}

ClusterQueue decodeCohort(const Value& object) {
  static const Schema kSchema("kueue", "Cohort");
  kSchema.refuseUnknownFields(object);
  return {.rules = quotasOf(object["spec"]), .cohort = std::string(object["spec"]["parentName"].text())};
}

LocalQueue decodeLocalQueue(const Value& object) {
  static const Schema kSchema("kueue", "LocalQueue");
  kSchema.refuseUnknownFields(object);
  const Value& spec = object["spec"];
  return {std::string(spec["clusterQueue"].text()), stopPolicyOf(spec), weightOf(spec)};
}

Symbol clusterQueueId(std::string_view name) { return name.empty() ? Symbol() : fmt::format("kueue/{}", name); }

Symbol cohortId(std::string_view name) { return name.empty() ? Symbol() : fmt::format("cohort/{}", name); }

Value encodeFlavorUses(const std::vector<model::FlavorQuota>& quotas, const std::vector<int64_t>& amounts,
                       bool withBorrowed) {
  Value flavors;
  for (size_t index = 0; index < quotas.size(); ++index) {
    const model::FlavorQuota& quota = quotas[index];
    const auto quantity = [&](int64_t amount) {
      return encodeQuantity(quota.resource.view(), static_cast<double>(amount));
    };
    if (index == 0 || quotas[index - 1].flavor != quota.flavor)
      flavors.push(Value::object({{"name", quota.flavor.view()}}));
    Value& use = flavors.editItems()
                     .back()
                     .at("resources")
                     .push(Value::object({{"name", quota.resource.view()}, {"total", quantity(amounts[index])}}));
    if (withBorrowed) use.add("borrowed", quantity(std::max<int64_t>(0, amounts[index] - quota.nominal)));
  }
  return flavors;
}

}  // namespace muster::dialect::kueue
