#include <algorithm>

#include "base/error.h"
#include "dialect/core/fields.h"
#include "dialect/kai/kai.h"
#include "dialect/schema.h"

namespace muster::dialect::kai {
namespace {

using manifest::Value;

constexpr int kDefaultQueuePriority = 100;
constexpr std::string_view kInvalidCondition = "Invalid";

model::Allowance decodeAllowance(const Value& resources, std::string_view field, std::string_view resource, double unit,
                                 std::string& problem) {
  const auto read = [&](std::string_view key, bool mayBeUnlimited) {
    const double number = resources[field][key].number();
    if (number == -1 && mayBeUnlimited) return model::kUnlimited;
    if (number < 0 && problem.empty()) {
      problem = fmt::format("spec.resources.{}.{} is negative ({}){}", field, key, number,
                            mayBeUnlimited ? "; only -1, for unlimited, is allowed" : "");
    }
    return number;
  };
  return {.resource = resource,
          .quota = read("quota", true) * unit,
          .limit = read("limit", true) * unit,
          .weight = read("overQuotaWeight", false)};
}

std::optional<Duration> decodeMinRuntime(const Value& spec, std::string_view field) {
  const auto runtime = decodeDuration(spec[field], field);
  if (runtime && *runtime < 0) refuseAt(spec[field].line(), "{} must not be negative", field);
  return runtime;
}

Value queueConditions(const Value& before, const std::string& problem, Time now) {
  if (findCondition(before, kInvalidCondition)["message"].text() == problem) return before;
  Value conditions;
  for (const Value& condition : before.items()) {
    if (condition["type"].text() != kInvalidCondition) conditions.push(condition);
  }
  if (!problem.empty()) {
    conditions.push(Value::object({{"type", kInvalidCondition},
                                   {"status", "True"},
                                   {"reason", "InvalidQueue"},
                                   {"message", problem},
                                   {"lastTransitionTime", formatTimestamp(now)}}));
  }
  return conditions;
}

}  // namespace

QueueSpec decodeQueue(const Value& object, Time arrival) {
  constexpr double kMegabyte = 1e6;
  static const Schema kSchema("kai", "Queue");
  const Value& spec = object["spec"];
  const Value& resources = spec["resources"];
  const std::string_view name = object["metadata"]["name"].text();
  QueueSpec decoded;
  decoded.queue = {.id = queueId(Dialect::Kai, name),
                   .name = std::string(name),
                   .parent = queueId(Dialect::Kai, spec["parentQueue"].text()),
                   .family = "kai",
                   .allowances = {decodeAllowance(resources, "gpu", model::kGpu, 1, decoded.problem),
                                  decodeAllowance(resources, "cpu", model::kCpu, 1, decoded.problem),
                                  decodeAllowance(resources, "memory", model::kMemory, kMegabyte, decoded.problem)},
                   .priority = static_cast<int>(spec["priority"].integer(kDefaultQueuePriority)),
                   .created = decodeTime(object["metadata"]["creationTimestamp"], arrival),
                   .preemptMinRuntime = decodeMinRuntime(spec, "preemptMinRuntime"),
                   .reclaimMinRuntime = decodeMinRuntime(spec, "reclaimMinRuntime")};
  for (const auto& [key, settings] : resources.members()) {
    if (key == "gpu" || key == "cpu" || key == "memory" || !decoded.problem.empty()) continue;
    decoded.problem = fmt::format("spec.resources.{} is not supported: the resources are gpu, cpu and memory", key);
  }
  if (decoded.problem.empty()) decoded.problem = kSchema.unknownField(object);
  return decoded;
}

Value queueStatus(Value status, const QueueFacts& facts, Time now) {
  using Amounts = model::QueueAmounts;
  Value children;
  for (const std::string& child : facts.children) children.push(child);
  setOrErase(status, "childQueues", std::move(children));
  setOrErase(status, "requested", encodeAmounts(facts, [](const Amounts& it) { return it.used + it.pending; }));
  setOrErase(status, "allocated", encodeAmounts(facts, [](const Amounts& it) { return it.used; }));
  setOrErase(status, "allocatedNonPreemptible",
             encodeAmounts(facts, [](const Amounts& it) { return it.usedNonPreemptible; }));
  setOrErase(status, "conditions", queueConditions(status["conditions"], facts.problem, now));
  return status;
}

}  // namespace muster::dialect::kai
