#include "dialect/kueue/validation.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "base/error.h"
#include "base/quantity.h"
#include "base/strings.h"
#include "dialect/core/label_syntax.h"

namespace muster::dialect::kueue {
namespace {

using manifest::Value;

// A place in an object, which knows its path and where to report.
class CheckedField {
 public:
  CheckedField(const Value& value, std::string path, int line, std::vector<Violation>& found)
      : value_(&value), path_(std::move(path)), line_(value.line() > 0 ? value.line() : line), found_(&found) {}

  CheckedField operator[](std::string_view key) const {
    return {(*value_)[key], fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", key), line_, *found_};
  }
  std::vector<CheckedField> items() const {
    std::vector<CheckedField> items;
    for (const Value& item : value_->items()) {
      items.emplace_back(item, fmt::format("{}[{}]", path_, items.size()), line_, *found_);
    }
    return items;
  }
  const Value& value() const { return *value_; }
  std::string_view text(std::string_view fallback = {}) const { return value_->text(fallback); }
  bool given() const { return !value_->isNull(); }

  void require(bool holds, std::string_view rule) const {
    if (!holds) found_->push_back({line_, fmt::format("{}: {}", path_, rule)});
  }
  void requireText() const { require(!text().empty(), "must be given"); }
  void requireOneOf(std::initializer_list<std::string_view> choices) const {
    if (text().empty() || std::ranges::count(choices, text()) > 0) return;
    require(false, fmt::format("\"{:.60}\" is not one of {}", text(), joined(choices, ", ")));
  }
  void requireNew(std::set<std::string_view>& seen, std::string_view fallback = {}) const {
    if (text(fallback).empty()) return requireText();
    if (!seen.insert(text(fallback)).second) require(false, fmt::format("{} is listed twice", text(fallback)));
  }
  void requireLabelKey(std::string_view key) const {
    if (!isLabelKey(key)) require(false, fmt::format("\"{:.80}\" is not a valid name", key));
  }
  void requireLabelValue() const {
    if (!isLabelValue(text())) require(false, fmt::format("\"{:.80}\" is not a valid label value", text()));
  }
  void requireUnchanged(const Value& before) const { require(before.isNull() || before == value(), "cannot change"); }
  double amount() const {
    const std::optional<double> parsed = given() ? exactQuantity(value()) : 0;
    require(parsed.has_value(), "is not a quantity, such as 8, 500m or 64Gi");
    require(parsed.value_or(0) >= 0, "must not be negative");
    return parsed.value_or(0);
  }

 private:
  const Value* value_;
  std::string path_;
  int line_;
  std::vector<Violation>* found_;
};

void checkLabelMap(const CheckedField& labels) {
  for (const auto& [key, value] : labels.value().members()) {
    labels[key].requireLabelKey(key);
    labels[key].requireLabelValue();
  }
}

void checkLabelSelector(const CheckedField& selector) {
  for (const auto& [key, value] : selector.value().members()) {
    selector[key].require(key == "matchLabels" || key == "matchExpressions", "is not matchLabels or matchExpressions");
  }
  checkLabelMap(selector["matchLabels"]);
  for (const CheckedField& term : selector["matchExpressions"].items()) {
    term["key"].requireLabelKey(term["key"].text());
    term["operator"].requireText();
    term["operator"].requireOneOf({"In", "NotIn", "Exists", "DoesNotExist"});
    const std::vector<CheckedField> values = term["values"].items();
    term["values"].require(values.empty() != term["operator"].text().ends_with("In"),
                           "must be given for In and NotIn, and for no other operator");
    for (const CheckedField& value : values) value.requireLabelValue();
  }
}

void checkResourceQuota(const CheckedField& quota, bool hasParent, bool isCohort) {
  quota["nominalQuota"].require(quota["nominalQuota"].given(), "must be given");
  const double nominal = quota["nominalQuota"].amount();
  for (const std::string_view name : {"borrowingLimit", "lendingLimit"}) {
    if (!quota[name].given()) continue;
    const double limit = quota[name].amount();
    quota[name].require(hasParent, isCohort ? "needs a parentName" : "needs a cohort");
    // A cohort also lends what its children hold.
    quota[name].require(isCohort || name != "lendingLimit" || limit <= nominal, "must not exceed the nominalQuota");
  }
}

// Returns the flavors.
std::set<std::string_view> checkQuotaHolder(const CheckedField& spec, bool isCohort) {
  const bool hasParent = !spec[isCohort ? "parentName" : "cohortName"].text().empty();
  std::set<std::string_view> resources;
  std::set<std::string_view> flavors;
  for (const CheckedField& group : spec["resourceGroups"].items()) {
    const std::vector<CheckedField> covered = group["coveredResources"].items();
    group.require(!covered.empty() && !group["flavors"].items().empty(), "needs coveredResources and flavors");
    for (const CheckedField& resource : covered) {
      resource.requireLabelKey(resource.text());
      resource.requireNew(resources);
    }
    for (const CheckedField& flavor : group["flavors"].items()) {
      flavor["name"].requireNew(flavors);
      const std::vector<CheckedField> quotas = flavor["resources"].items();
      const auto namesIt = [](const CheckedField& quota, const CheckedField& name) {
        return quota["name"].text() == name.text();
      };
      flavor["resources"].require(std::ranges::equal(quotas, covered, namesIt),
                                  "must list the coveredResources, in their order");
      for (const CheckedField& quota : quotas) checkResourceQuota(quota, hasParent, isCohort);
    }
  }
  spec["fairSharing"]["weight"].amount();
  return flavors;
}

void checkClusterQueueRules(const CheckedField& spec, const Value& before) {
  const std::set<std::string_view> flavors = checkQuotaHolder(spec, false);
  checkLabelSelector(spec["namespaceSelector"]);
  spec["queueingStrategy"].requireOneOf({"BestEffortFIFO", "StrictFIFO"});
  spec["admissionScope"]["admissionMode"].requireOneOf({"UsageBasedAdmissionFairSharing", "NoAdmissionFairSharing"});

  const CheckedField preemption = spec["preemption"];
  preemption["withinClusterQueue"].requireOneOf({"Never", "LowerPriority", "LowerOrNewerEqualPriority"});
  preemption["reclaimWithinCohort"].requireOneOf({"Never", "LowerPriority", "Any"});
  const CheckedField borrowing = preemption["borrowWithinCohort"]["policy"];
  borrowing.requireOneOf({"Never", "LowerPriority"});
  borrowing.require(borrowing.text("Never") == "Never" || preemption["reclaimWithinCohort"].text("Never") != "Never",
                    "needs a reclaimWithinCohort other than Never");

  const CheckedField search = spec["flavorFungibility"];
  for (const char* when : {"whenCanBorrow", "whenCanPreempt"})
    search[when].requireOneOf({"MayStopSearch", "TryNextFlavor"});
  search["preference"].requireOneOf({"BorrowingOverPreemption", "PreemptionOverBorrowing"});
  const bool triesAll =
      search["whenCanBorrow"].text() == "TryNextFlavor" && search["whenCanPreempt"].text() != "MayStopSearch";
  search["preference"].require(triesAll || !search["preference"].given(),
                               "needs whenCanBorrow and whenCanPreempt to be TryNextFlavor");

  // Kueue once let unknown flavors in here, and such queues must stay editable. One with no quota skips no check.
  const bool checksUnchanged = !before.isNull() && before["resourceGroups"] == spec["resourceGroups"].value() &&
                               before["admissionChecksStrategy"] == spec["admissionChecksStrategy"].value();
  std::set<std::string_view> checks;
  for (const CheckedField& rule : spec["admissionChecksStrategy"]["admissionChecks"].items()) {
    rule["name"].requireNew(checks);
    for (const CheckedField& flavor : rule["onFlavors"].items()) {
      flavor.require(checksUnchanged || flavors.empty() || flavors.contains(flavor.text()),
                     fmt::format("{} is not one of this queue's flavors", flavor.text()));
    }
  }
}

void checkFlavorRules(const CheckedField& spec, const Value& before) {
  checkLabelMap(spec["nodeLabels"]);
  spec["topologyName"].require(spec["topologyName"].text().empty() || !spec["nodeLabels"].value().members().empty(),
                               "needs at least one of nodeLabels");
  spec["topologyName"].requireUnchanged(before["topologyName"]);
  std::set<std::pair<std::string_view, std::string_view>> taints;
  for (const CheckedField& taint : spec["nodeTaints"].items()) {
    taint["key"].requireLabelKey(taint["key"].text());
    taint["value"].requireLabelValue();
    taint["effect"].requireText();
    taint["effect"].requireOneOf({"NoSchedule", "PreferNoSchedule", "NoExecute"});
    taint.require(taints.emplace(taint["key"].text(), taint["effect"].text()).second, "repeats a key and effect");
  }
  for (const CheckedField& toleration : spec["tolerations"].items()) {
    toleration["operator"].requireOneOf({"Equal", "Exists"});
    toleration["effect"].requireOneOf({"NoSchedule", "PreferNoSchedule", "NoExecute"});
    const bool anyValue = toleration["operator"].text() == "Exists";
    toleration["key"].require(anyValue || !toleration["key"].text().empty(),
                              "must be given unless the operator is Exists");
    toleration["value"].require(!anyValue || toleration["value"].text().empty(),
                                "must be empty for the operator Exists");
  }
}

void checkTopologyRules(const CheckedField& spec) {
  const std::vector<CheckedField> levels = spec["levels"].items();
  spec["levels"].require(!levels.empty() && levels.size() <= 16, "must list from 1 to 16 levels");
  std::set<std::string_view> labels;
  for (const CheckedField& level : levels) {
    level["nodeLabel"].requireNew(labels);
    level["nodeLabel"].require(level["nodeLabel"].text() != "kubernetes.io/hostname" || &level == &levels.back(),
                               "kubernetes.io/hostname can only be the last level");
  }
}

void checkWorkloadRules(const CheckedField& spec) {
  const std::vector<CheckedField> podSets = spec["podSets"].items();
  spec["podSets"].require(!podSets.empty(), "must be given");
  std::set<std::string_view> names;
  int partial = 0;
  for (const CheckedField& podSet : podSets) {
    podSet["name"].requireNew(names, "main");
    const int64_t count = podSet["count"].value().integer(1);
    podSet["count"].require(count >= 0, "must not be negative");
    const CheckedField minimum = podSet["minCount"];
    if (!minimum.given()) continue;
    minimum.require(minimum.value().integer() > 0 && minimum.value().integer() <= count, "must be from 1 to the count");
    minimum.require(++partial == 1, "may be given for one pod set only");
  }
  const CheckedField limit = spec["maximumExecutionTimeSeconds"];
  limit.require(limit.value().integer(1) > 0, "must be above 0");
}

void checkKindRules(const CheckedField& object, const Value& before) {
  const std::string_view kind = object["kind"].text();
  const CheckedField spec = object["spec"];
  spec["stopPolicy"].requireOneOf({"None", "Hold", "HoldAndDrain"});
  if (kind == "ClusterQueue") checkClusterQueueRules(spec, before["spec"]);
  if (kind == "Cohort") checkQuotaHolder(spec, true);
  if (kind == "ResourceFlavor") checkFlavorRules(spec, before["spec"]);
  if (kind == "Topology") checkTopologyRules(spec);
  if (kind == "Workload") checkWorkloadRules(spec);
  if (kind == "LocalQueue") spec["fairSharing"]["weight"].amount();
  if (kind == "WorkloadPriorityClass")
    object["value"].require(object["value"].value().isInteger(), "must be a whole number");
  if (kind == "AdmissionCheck") spec["controllerName"].requireText();
  if (kind == "ProvisioningRequestConfig") spec["provisioningClassName"].requireText();
}

template <typename Check>
std::vector<Violation> collectViolations(const Value& value, const std::string& path, const Check& check) {
  std::vector<Violation> found;
  try {
    check(CheckedField(value, path, 0, found));
  } catch (const InputError& wrongType) {
    found.push_back({wrongType.line(), wrongType.what()});
  }
  return found;
}

}  // namespace

std::vector<Violation> violationsOf(const Value& object, const Value& before) {
  return collectViolations(object, "", [&](const CheckedField& root) { checkKindRules(root, before); });
}

void validate(const Value& object) {
  const std::vector<Violation> found = violationsOf(object);
  if (!found.empty()) throw InputError(found[0].message, found[0].line);
}

std::vector<Violation> selectorViolations(const Value& labelSelector, const std::string& field) {
  return collectViolations(labelSelector, field, checkLabelSelector);
}

std::optional<double> exactQuantity(const Value& quantity) {
  if (quantity.isNumber()) return quantity.number();
  if (!quantity.isText() || !parseQuantity(quantity.text())) return std::nullopt;
  const std::string_view text = quantity.text().substr(quantity.text().starts_with('+') ? 1 : 0);
  double number = 0;
  const std::string_view suffix(std::from_chars(text.begin(), text.end(), number).ptr, text.end());
  const bool fraction = suffix == "n" || suffix == "u" || suffix == "m";
  const auto unit =
      static_cast<double>(parseQuantity(fmt::format("{}{}", fraction ? 1'000'000'000 : 1, suffix)).value_or(1));
  return fraction ? number * unit / 1e9 : number * unit;
}

}  // namespace muster::dialect::kueue
