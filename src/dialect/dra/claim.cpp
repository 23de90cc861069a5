#include "dialect/dra/claim.h"

#include <algorithm>

#include "base/error.h"
#include "base/hash_map.h"
#include "base/sha1.h"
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
  noteOtherFields(fields,
                  {"name", "deviceClassName", "selectors", "allocationMode", "count", "tolerations", "capacity"},
                  fmt::format("requests[{}]", name), problem);
  Option option{.name = std::move(name),
                .className = fields["deviceClassName"].text(),
                .selectors = decodeSelectors(fields["selectors"], problem),
                .count = decodeCount(fields["count"], "count", 1),
                .adminAccess = fields["adminAccess"].boolean()};
  for (const auto& [capacity, amount] : fields["capacity"]["requests"].members())
    option.amounts.push_back({capacity, decodeThousandths(capacity, amount)});
  for (const Value& toleration : fields["tolerations"].items()) {
    // Read now, while a mistake still has its line.
    for (const auto* field : {"key", "operator", "value", "effect"}) toleration[field].text();
    option.tolerations.push(toleration);
  }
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

Value nodeSelectorOf(std::span<const Grant> grants, const Symbol& chosen) {
  Value term;
  for (const Grant& grant : grants) {
    const DevicePlace& place = grant.device->place;
    if (!place.node.empty() || grant.device->bindsToNode) {
      const Value named =
          Value::object({{"key", "metadata.name"}, {"operator", "In"}, {"values", Value::array({chosen.view()})}});
      term = Value::object({{"matchFields", Value::array({named})}});
      break;
    }
    for (const Value& own : place.nodeSelector["nodeSelectorTerms"].items()) {
      for (const auto& [list, requirements] : own.members()) {
        for (const Value& requirement : requirements.items()) {
          if (std::ranges::count(term[list].items(), requirement) == 0) term.at(list).push(requirement);
        }
      }
    }
  }
  return term.isNull() ? term : Value::object({{"nodeSelectorTerms", Value::array({term})}});
}

// The server wants a UUID, and a simulation must give the same one every time.
std::string shareIdOf(std::string_view identity, size_t index) {
  const std::string hash = sha1Hex(fmt::format("{} {}", identity, index));
  return fmt::format("{}-{}-5{}-8{}-{}", hash.substr(0, 8), hash.substr(8, 4), hash.substr(13, 3), hash.substr(17, 3),
                     hash.substr(20, 12));
}

Value resultOf(const Grant& grant, std::string_view identity, size_t index) {
  Value result = Value::object({{"request", grant.option->name},
                                {"driver", grant.slice->driver.view()},
                                {"pool", grant.slice->pool.view()},
                                {"device", grant.device->name.view()}});
  for (const auto& [field, list] : {std::pair("tolerations", &grant.option->tolerations),
                                    {"bindingConditions", &grant.device->bindingConditions},
                                    {"bindingFailureConditions", &grant.device->failureConditions}}) {
    if (!list->isNull()) result.add(field, *list);
  }
  if (!*grant.portion) return result;
  result.add("shareID", shareIdOf(identity, index));
  for (const auto& [name, amount] : (*grant.portion)->amounts) {
    result.at("consumedCapacity").at(name.view()) =
        amount % 1000 == 0 ? std::to_string(amount / 1000) : fmt::format("{}m", amount);
  }
  return result;
}

void readBindingProgress(const Value& statuses, Claim& claim) {
  for (const AllocatedDevice& device : claim.allocation->devices) {
    const auto holds = [&](const Value& type) {
      return std::ranges::any_of(statuses.items(), [&](const Value& it) {
        return deviceKey(it["driver"].text(), it["pool"].text(), it["device"].text()) == device.key &&
               findCondition(it["conditions"], type.text())["status"].text() == "True";
      });
    };
    for (const Value& type : device.bindingConditions.items()) {
      if (!holds(type)) claim.awaitedCondition = type.text();
    }
    for (const Value& type : device.failureConditions.items()) {
      if (holds(type)) claim.failedCondition = type.text();
    }
  }
}

Value patchOf(const Claim& claim) {
  return Value::object({{"metadata", Value::object({{"resourceVersion", claim.resourceVersion}})}});
}

}  // namespace

Symbol deviceKey(std::string_view driver, std::string_view pool, std::string_view device) {
  return fmt::format("{}/{}/{}", driver, pool, device);
}

std::string whyTooLarge(const ClaimSpec& spec) {
  int64_t fewest = 0;
  for (const std::vector<Option>& options : spec.requests)
    fewest += std::max(std::ranges::min_element(options, {}, &Option::count)->count, 1);
  if (fewest <= kMostDevices) return {};
  return fmt::format("it asks for {} devices, and a claim can hold {}", fewest, kMostDevices);
}

const Option* findOption(const ClaimSpec& spec, std::string_view name) {
  for (const std::vector<Option>& options : spec.requests) {
    if (const auto found = std::ranges::find(options, name, &Option::name); found != options.end()) return &*found;
  }
  return nullptr;
}

ClaimSpec decodeClaimSpec(const Value& spec) {
  const Value& devices = spec["devices"];
  ClaimSpec decoded;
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
  }
  if (std::string why = whyTooLarge(decoded); !why.empty()) decoded.problem = std::move(why);

  for (const Value& constraint : boundedItems(devices, "constraints")) {
    noteOtherFields(constraint, {"requests", "matchAttribute", "distinctAttribute"}, "constraints", decoded.problem);
    const bool distinct = !constraint["distinctAttribute"].isNull();
    const std::string_view field = distinct ? "distinctAttribute" : "matchAttribute";
    if (!constraint[field].text().contains('/') && decoded.problem.empty())
      decoded.problem =
          fmt::format("constraints.{} must be a name with its domain, such as gpu.example.com/numa", field);
    std::vector<Symbol>& attributes = distinct ? decoded.distinctAttributes : decoded.matchAttributes;
    for (std::vector<Option>& options : decoded.requests) {
      for (Option& option : options) {
        if (names(constraint["requests"], option))
          (distinct ? option.differs : option.matches).push_back(static_cast<int>(attributes.size()));
      }
    }
    attributes.emplace_back(constraint[field].text());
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
    if (result["adminAccess"].boolean()) continue;
    AllocatedDevice& device = decoded.devices.emplace_back(
        AllocatedDevice{.key = deviceKey(result["driver"].text(), result["pool"].text(), result["device"].text()),
                        .request = std::string(result["request"].text()),
                        .bindingConditions = result["bindingConditions"],
                        .failureConditions = result["bindingFailureConditions"]});
    if (result["shareID"].isNull()) continue;
    // The engine counts its own portions up from 1.
    device.portion = {TextHash()(result["shareID"].text()) | uint64_t{1} << 63};
    for (const auto& [name, amount] : result["consumedCapacity"].members())
      device.portion->amounts.push_back({name, decodeThousandths(name, amount)});
    std::ranges::sort(device.portion->amounts, {}, &model::Amount::resource);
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
  if (claim.allocation) readBindingProgress(status["devices"], claim);
  for (const Value& consumer : status["reservedFor"].items()) {
    const bool isPod = consumer["apiGroup"].text().empty() && consumer["resource"].text() == "pods";
    claim.reservedFor.push_back(
        {std::string(isPod ? consumer["name"].text() : ""), std::string(consumer["uid"].text())});
  }
  return claim;
}

Value encodeAllocation(const ClaimSpec& spec, std::span<const Grant> grants, const Symbol& node,
                       std::string_view identity, Time now) {
  Value devices = Value::object();
  const Option* previous = nullptr;
  for (const Grant& grant : grants) {
    devices.at("results").push(resultOf(grant, identity, &grant - grants.data()));
    if (std::exchange(previous, grant.option) == grant.option) continue;
    for (const Value& config : grant.deviceClass->config.items())
      devices.at("config").push(config).at("requests").push(grant.option->name);
  }
  for (const Value& config : spec.config.items()) {
    const auto applies = [&](const Grant& grant) { return names(config["requests"], *grant.option); };
    if (config["requests"].isNull() || std::ranges::any_of(grants, applies)) devices.at("config").push(config);
  }
  Value allocation = Value::object({{"devices", devices}});
  if (Value selector = nodeSelectorOf(grants, node); !selector.isNull())
    allocation.add("nodeSelector", std::move(selector));
  if (std::ranges::any_of(grants, [](const Grant& it) { return !it.device->bindingConditions.isNull(); }))
    allocation.add("allocationTimestamp", formatTimestamp(now));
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
