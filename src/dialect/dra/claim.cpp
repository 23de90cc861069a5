#include "dialect/dra/claim.h"

#include <algorithm>

#include "base/error.h"
#include "dialect/core/constraints.h"
#include "dialect/core/fields.h"

namespace muster::dialect::dra {
namespace {

using manifest::Value;

// Kubernetes' limits on one claim.
constexpr int kMostDevices = 32;
constexpr size_t kMostListed = 32;

std::span<const Value> boundedItems(const Value& parent, std::string_view field) {
  if (parent[field].items().size() > kMostListed)
    refuseAt(parent[field].line(), "{} has more than {} items", field, kMostListed);
  return parent[field].items();
}

void noteOtherFields(const Value& object, std::initializer_list<std::string_view> known, std::string_view path,
                     std::string& problem) {
  for (const auto& [field, value] : object.members()) {
    const bool unset = value.isNull() || value == Value(false) || value == Value::array();
    if (!unset && problem.empty() && std::ranges::find(known, field) == known.end())
      problem = fmt::format("{}.{} is not supported", path, field);
  }
}

Option decodeOption(const Value& fields, std::string name, std::string& problem) {
  noteOtherFields(fields, {"name", "deviceClassName", "selectors", "allocationMode", "count"},
                  fmt::format("requests[{}]", name), problem);
  Option option{.name = std::move(name),
                .className = fields["deviceClassName"].text(),
                .selectors = decodeSelectors(fields["selectors"], problem),
                .count = decodeCount(fields["count"], "count", 1)};
  if (option.className.empty()) refuseAt(fields.line(), "the request {} has no deviceClassName", option.name);
  if (option.count == 0) option.count = 1;
  const std::string_view mode = fields["allocationMode"].text("ExactCount");
  if (mode == "All") option.count = model::kAllDevices;
  if (mode != "All" && mode != "ExactCount" && problem.empty())
    problem = fmt::format("requests[{}].allocationMode {:.60} is not supported", option.name, mode);
  return option;
}

// An empty list names every request.
bool names(const Value& requests, const Option& option) {
  const std::string_view parent = std::string_view(option.name).substr(0, option.name.find('/'));
  return requests.items().empty() || std::ranges::any_of(requests.items(), [&](const Value& request) {
           return request.text() == option.name || request.text() == parent;
         });
}

Value nodeSelectorOf(std::span<const Grant> grants) {
  Value term;
  for (const Grant& grant : grants) {
    if (!grant.slice->node.empty()) {
      const Value named = Value::object(
          {{"key", "metadata.name"}, {"operator", "In"}, {"values", Value::array({grant.slice->node.view()})}});
      term = Value::object({{"matchFields", Value::array({named})}});
      break;
    }
    for (const Value& own : grant.slice->nodeSelector["nodeSelectorTerms"].items()) {
      for (const auto& [list, requirements] : own.members()) {
        for (const Value& requirement : requirements.items()) {
          if (std::ranges::count(term[list].items(), requirement) == 0) term.at(list).push(requirement);
        }
      }
    }
  }
  return term.isNull() ? term : Value::object({{"nodeSelectorTerms", Value::array({term})}});
}

Value patchOf(const Claim& claim) {
  return Value::object({{"metadata", Value::object({{"resourceVersion", claim.resourceVersion}})}});
}

}  // namespace

Symbol deviceKey(std::string_view driver, std::string_view pool, std::string_view device) {
  return fmt::format("{}/{}/{}", driver, pool, device);
}

ClaimSpec decodeClaimSpec(const Value& spec) {
  const Value& devices = spec["devices"];
  ClaimSpec decoded;
  int64_t fewest = 0;
  for (const Value& request : boundedItems(devices, "requests")) {
    const std::string name(request["name"].text());
    std::vector<Option>& options = decoded.requests.emplace_back();
    for (const Value& alternative : boundedItems(request, "firstAvailable"))
      options.push_back(
          decodeOption(alternative, fmt::format("{}/{}", name, alternative["name"].text()), decoded.problem));
    // v1beta1 has the fields on the request itself.
    if (options.empty())
      options.push_back(
          decodeOption(request["exactly"].isNull() ? request : request["exactly"], name, decoded.problem));
    fewest += std::max(std::ranges::min_element(options, {}, &Option::count)->count, 1);
  }
  if (fewest > kMostDevices)
    decoded.problem = fmt::format("it asks for {} devices, and a claim can hold {}", fewest, kMostDevices);

  for (const Value& constraint : boundedItems(devices, "constraints")) {
    noteOtherFields(constraint, {"requests", "matchAttribute"}, "constraints", decoded.problem);
    if (!constraint["matchAttribute"].text().contains('/') && decoded.problem.empty())
      decoded.problem = "constraints.matchAttribute must be a name with its domain, such as gpu.example.com/numa";
    for (std::vector<Option>& options : decoded.requests) {
      for (Option& option : options) {
        if (names(constraint["requests"], option))
          option.matches.push_back(static_cast<int>(decoded.matchAttributes.size()));
      }
    }
    decoded.matchAttributes.emplace_back(constraint["matchAttribute"].text());
  }
  for (const Value& config : devices["config"].items()) {
    Value& kept = decoded.config.push(Value::object({{"source", "FromClaim"}, {"opaque", config["opaque"]}}));
    for (const Value& request : config["requests"].items()) kept.at("requests").push(request.text());
  }
  return decoded;
}

Allocation decodeAllocation(const Value& allocation) {
  Allocation decoded;
  for (const Value& result : allocation["devices"]["results"].items()) {
    if (!result["adminAccess"].boolean())
      decoded.devices.push_back(deviceKey(result["driver"].text(), result["pool"].text(), result["device"].text()));
  }
  if (!allocation["nodeSelector"].isNull()) decoded.nodes = decodeNodeSelector(allocation["nodeSelector"]);
  return decoded;
}

Claim decodeClaim(const Value& object) {
  const Value& metadata = object["metadata"];
  const Value& status = object["status"];
  Claim claim{.uid = std::string(metadata["uid"].text()),
              .resourceVersion = std::string(metadata["resourceVersion"].text()),
              .owner = decodeController(metadata),
              .deleting = !metadata["deletionTimestamp"].isNull(),
              .protectedByFinalizer = std::ranges::count(metadata["finalizers"].items(), Value(kFinalizer)) > 0,
              .spec = std::make_shared<const ClaimSpec>(decodeClaimSpec(object["spec"]))};
  if (!status["allocation"].isNull()) claim.allocation = decodeAllocation(status["allocation"]);
  for (const Value& consumer : status["reservedFor"].items()) {
    const bool isPod = consumer["apiGroup"].text().empty() && consumer["resource"].text() == "pods";
    claim.reservedFor.push_back(
        {std::string(isPod ? consumer["name"].text() : ""), std::string(consumer["uid"].text())});
  }
  return claim;
}

Value encodeAllocation(const ClaimSpec& spec, std::span<const Grant> grants) {
  Value devices = Value::object();
  const Option* previous = nullptr;
  for (const Grant& grant : grants) {
    devices.at("results").push(Value::object({{"request", grant.option->name},
                                              {"driver", grant.slice->driver.view()},
                                              {"pool", grant.slice->pool.view()},
                                              {"device", grant.device->name.view()}}));
    if (std::exchange(previous, grant.option) == grant.option) continue;
    for (const Value& config : grant.deviceClass->config.items())
      devices.at("config").push(config).at("requests").push(grant.option->name);
  }
  for (const Value& config : spec.config.items()) {
    const auto applies = [&](const Grant& grant) { return names(config["requests"], *grant.option); };
    if (config["requests"].isNull() || std::ranges::any_of(grants, applies)) devices.at("config").push(config);
  }
  Value allocation = Value::object({{"devices", devices}});
  if (Value selector = nodeSelectorOf(grants); !selector.isNull()) allocation.add("nodeSelector", std::move(selector));
  return allocation;
}

Value finalizerPatch(const Claim& claim) {
  Value patch = patchOf(claim);
  patch.at("metadata").at("finalizers").push(kFinalizer);
  return patch;
}

Value reservationPatch(const Claim& claim, const Value& allocation, std::span<const Consumer> pods) {
  Value patch = patchOf(claim);
  Value& status = patch.at("status");
  if (!allocation.isNull()) status.add("allocation", allocation);
  for (const Consumer& consumer : pods)
    status.at("reservedFor").push(Value::object({{"resource", "pods"}, {"name", consumer.pod}, {"uid", consumer.uid}}));
  return patch;
}

Value deallocationPatch(const Claim& claim) {
  Value patch = patchOf(claim);
  patch.add("status", Value::object({{"allocation", Value()}, {"reservedFor", Value()}, {"devices", Value()}}));
  return patch;
}

}  // namespace muster::dialect::dra
