#include <algorithm>

#include "base/error.h"
#include "dialect/core/fields.h"
#include "dialect/schema.h"
#include "dialect/volcano/volcano.h"

namespace muster::dialect::volcano {
namespace {

using manifest::Value;

class Allowances {
 public:
  explicit Allowances(QueueSpec& spec) : spec_(spec) {}

  // A bad quantity is a fault of the text and throws; a negative one only makes the queue unusable.
  void read(const Value& quantities, std::string_view field, double model::Allowance::* target) {
    for (const auto& [name, quantity] : quantities.members()) {
      if (quantity.isNumber() ? quantity.number() >= 0 : !quantity.text().starts_with('-')) continue;
      spec_.problem = fmt::format("spec.{}.{} is negative", field, name);
      return;
    }
    std::vector<Symbol> seen;
    for (const auto& [name, amount] : decodeResources(quantities)) {
      // Both makers' GPUs count as one resource.
      const Symbol resource = name.view() == model::kAmdGpu ? Symbol(model::kGpu) : name;
      double& value = allowanceFor(resource).*target;
      value = (std::ranges::count(seen, resource) > 0 ? value : 0) + static_cast<double>(amount);
      seen.push_back(resource);
    }
  }

 private:
  model::Allowance& allowanceFor(const Symbol& resource) {
    auto& all = spec_.queue.allowances;
    const auto found = std::ranges::find(all, resource, &model::Allowance::resource);
    return found != all.end() ? *found : all.emplace_back(model::Allowance{.resource = resource, .quota = -1});
  }

  QueueSpec& spec_;
};

void addNodeGroups(const Value& affinity, model::Requirement::Operator op, NodeRestriction& nodes) {
  const auto requirement = [&](const Value& groups) {
    model::Requirement made{.key = "volcano.sh/nodegroup-name", .op = op};
    for (const Value& group : groups.items()) made.values.emplace_back(group.text());
    return made;
  };
  const Value& required = affinity["requiredDuringSchedulingIgnoredDuringExecution"];
  const Value& preferred = affinity["preferredDuringSchedulingIgnoredDuringExecution"];
  if (!required.items().empty()) nodes.required.push_back(requirement(required));
  if (!preferred.items().empty()) nodes.preferred.push_back({100, {.labels = {requirement(preferred)}}});
}

std::string settingWithoutEffect(const Value& object) {
  if (object["spec"]["dequeueStrategy"].text() == "fifo") {
    return "spec.dequeueStrategy: fifo has no effect, as in Volcano: a job that does not fit blocks no other";
  }
  if (!object["spec"]["extendClusters"].items().empty())
    return "spec.extendClusters has no effect: muster uses one cluster";
  if (std::ranges::count(object["metadata"]["annotations"]["volcano.sh/hierarchy"].text(), '/') > 1) {
    return "annotation volcano.sh/hierarchy has no effect: build the tree with spec.parent";
  }
  return {};
}

}  // namespace

QueueSpec decodeQueue(const Value& object, Time arrival) {
  static const Schema kSchema("volcano", "Queue");
  const Value& spec = object["spec"];
  const std::string_view name = object["metadata"]["name"].text();
  const std::string_view parent = spec["parent"].text();
  const std::string_view state = object["status"]["state"].text();
  QueueSpec decoded{.queue = {.id = queueId(Dialect::Volcano, name),
                              .name = std::string(name),
                              .parent = parent == kRootQueue ? Symbol() : queueId(Dialect::Volcano, parent),
                              .family = "volcano",
                              .priority = static_cast<int>(spec["priority"].integer()),
                              .created = decodeTime(object["metadata"]["creationTimestamp"], arrival),
                              .open = state != "Closed" && state != "Closing",
                              .reclaimable = spec["reclaimable"].boolean(true),
                              .shareIsGuaranteed = spec["deserved"].members().empty()},
                    .problem = kSchema.unknownField(object),
                    .notice = settingWithoutEffect(object)};

  const auto weight = static_cast<double>(spec["weight"].integer(1));
  if (weight < 1) decoded.problem = "spec.weight must be at least 1";
  Allowances allowances(decoded);
  allowances.read(spec["capability"], "capability", &model::Allowance::limit);
  allowances.read(spec["deserved"], "deserved", &model::Allowance::quota);
  allowances.read(spec["guarantee"]["resource"], "guarantee.resource", &model::Allowance::withheld);
  model::Queue& queue = decoded.queue;
  if (queue.shareIsGuaranteed) queue.otherWeight = weight;
  for (model::Allowance& allowance : queue.allowances) {
    allowance.weight = weight;
    // A resource that `deserved` leaves out must not make the queue a borrower.
    if (allowance.quota < 0) allowance.quota = queue.shareIsGuaranteed ? 0 : allowance.limit;
    allowance.quota = std::max(allowance.quota, allowance.withheld);
  }
  addNodeGroups(spec["affinity"]["nodeGroupAffinity"], model::Requirement::Operator::In, decoded.nodes);
  addNodeGroups(spec["affinity"]["nodeGroupAntiAffinity"], model::Requirement::Operator::NotIn, decoded.nodes);
  return decoded;
}

Value queueStatus(Value status, const QueueFacts& facts, Time /*now*/) {
  if (status["state"].text().empty()) status.at("state") = "Open";
  setOrErase(status, "allocated", encodeAmounts(facts, [](const model::QueueAmounts& it) { return it.used; }));
  return status;
}

}  // namespace muster::dialect::volcano
