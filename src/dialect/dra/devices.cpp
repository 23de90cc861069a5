#include "dialect/dra/devices.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/error.h"
#include "base/quantity.h"
#include "dialect/core/constraints.h"
#include "dialect/core/fields.h"
#include "dialect/dra/taints.h"

namespace muster::dialect::dra {
namespace {

using manifest::Value;

constexpr std::string_view kDeviceVariable = "device";

Symbol fullName(const Symbol& driver, std::string_view name) {
  return name.contains('/') ? Symbol(name) : Symbol(fmt::format("{}/{}", driver.view(), name));
}

Symbol decodeAttribute(std::string_view name, const Value& attribute) {
  if (!attribute["int"].isNull()) return fmt::format("i{}", attribute["int"].integer());
  if (!attribute["bool"].isNull()) return attribute["bool"].boolean() ? "b1" : "b0";
  if (!attribute["string"].isNull()) return fmt::format("s{}", attribute["string"].text());
  const Value& version = attribute["version"];
  if (version.isNull()) return {};
  if (!cel::Version::parse(version.text()))
    refuseAt(version.line(), "{}: \"{:.60}\" is not a version, such as 1.2.3", name, version.text());
  return fmt::format("v{}", version.text());
}

std::string quantityText(const Value& quantity) {
  if (quantity.isInteger()) return std::to_string(quantity.integer());
  return quantity.isNumber() ? fmt::format("{}", quantity.number()) : std::string(quantity.text());
}

Symbol decodeAmountOfCapacity(std::string_view name, const Value& quantity) {
  const std::string text = quantityText(quantity);
  if (!cel::Quantity::parse(text)) refuseAt(quantity.line(), "{}: \"{:.60}\" is not a quantity", name, text);
  return "q" + text;
}

model::Capacity decodeCapacity(const Symbol& driver, std::string_view name, const Value& stated) {
  const int64_t total = std::max<int64_t>(parseMilliQuantity(quantityText(stated["value"])).value_or(0), 0);
  const auto amount = [&](const Value& quantity, int64_t absent) {
    return quantity.isNull() ? absent : decodeThousandths(name, quantity);
  };
  const Value& policy = stated["requestPolicy"];
  const Value& range = policy["validRange"];
  model::Capacity capacity{.name = name,
                           .alias = fullName(driver, name),
                           .total = total,
                           .byDefault = amount(policy["default"], total),
                           .least = amount(range["min"], 0),
                           .step = std::max<int64_t>(amount(range["step"], 1), 1),
                           .most = amount(range["max"], kMaxQuantity)};
  for (const Value& size : policy["validValues"].items()) capacity.sizes.push_back(amount(size, 0));
  std::ranges::sort(capacity.sizes);
  return capacity;
}

CounterSets decodeCounterSets(const Value& list, std::string_view nameField) {
  CounterSets sets;
  for (const Value& set : list.items()) {
    model::Resources& counters = sets[set[nameField].text()];
    for (const auto& [name, counter] : set["counters"].members())
      model::amountFor(counters, name) += decodeThousandths(name, counter["value"]);
  }
  return sets;
}

// The fields are a slice's, or one device's.
DevicePlace decodePlace(const Value& fields) {
  DevicePlace place{.node = fields["nodeName"].text(), .nodeSelector = fields["nodeSelector"]};
  if (!place.nodeSelector.isNull()) {
    place.reach = decodeNodeSelector(place.nodeSelector);
    if (place.reach->size() != 1) refuseAt(place.nodeSelector.line(), "spec.nodeSelector must have exactly one term");
  }
  if (place.node.empty() && !place.reach && !fields["allNodes"].boolean())
    refuseAt(fields.line(), "one of spec.nodeName, spec.nodeSelector and spec.allNodes is required");
  return place;
}

// Without a place, the device must name its own.
Device decodeDevice(const Symbol& driver, const Value& listed, const std::optional<DevicePlace>& place) {
  constexpr std::array<std::string_view, 12> kKnownFields{
      "name",     "attributes",   "capacity", "allowMultipleAllocations", "consumesCounters",         "taints",
      "nodeName", "nodeSelector", "allNodes", "bindingConditions",        "bindingFailureConditions", "bindsToNode"};
  // v1beta1 has the fields one level down.
  const Value& fields = listed["basic"].isNull() ? listed : listed["basic"];
  Device device{.name = listed["name"].text(),
                .shareable = fields["allowMultipleAllocations"].boolean(),
                .consumes = decodeCounterSets(fields["consumesCounters"], "counterSet"),
                .place = place ? *place : decodePlace(fields),
                .bindsToNode = fields["bindsToNode"].boolean()};
  for (const Value& type : fields["bindingConditions"].items()) device.bindingConditions.push(type.text());
  for (const Value& type : fields["bindingFailureConditions"].items()) device.failureConditions.push(type.text());
  for (const Value& stated : fields["taints"].items()) {
    if (const std::optional<DeviceTaint> taint = decodeTaint(stated)) device.taints.push_back(*taint);
  }
  for (const auto& [name, attribute] : fields["attributes"].members()) {
    const Symbol value = decodeAttribute(name, attribute);
    if (value.empty()) {
      device.unsupported = fmt::format("attributes[{}]", name);
    } else {
      device.attributes.push_back({fullName(driver, name), value});
    }
  }
  for (const auto& [name, capacity] : fields["capacity"].members()) {
    device.capacity.push_back({fullName(driver, name), decodeAmountOfCapacity(name, capacity["value"])});
    device.capacities.push_back(decodeCapacity(driver, name, capacity));
  }
  for (const auto& [field, value] : fields.members()) {
    const bool unset = value.isNull() || value == Value(false) || value == Value::array();
    if (!unset && std::ranges::count(kKnownFields, field) == 0) device.unsupported = field;
  }
  return device;
}

cel::Value typedValue(std::string_view tagged) {
  const std::string_view text = tagged.substr(1);
  int64_t number = 0;
  std::from_chars(text.begin(), text.end(), number);
  switch (tagged.front()) {
    case 'i':
      return {number};
    case 'b':
      return {number != 0};
    case 'v':
      return {*cel::Version::parse(text)};
    case 'q':
      return {*cel::Quantity::parse(text)};
    default:
      return {std::string(text)};
  }
}

cel::Value byDomain(const model::Labels& named) {
  std::map<std::string_view, cel::Fields> domains;
  for (const auto& [key, value] : named) {
    const size_t slash = key.view().find('/');
    domains[key.view().substr(0, slash)].entries.emplace(key.view().substr(slash + 1), typedValue(value.view()));
  }
  cel::Fields outer{.lenient = true};
  for (auto& [domain, fields] : domains)
    outer.entries.emplace(domain, cel::Value{std::make_shared<const cel::Fields>(std::move(fields))});
  return {std::make_shared<const cel::Fields>(std::move(outer))};
}

// For a message of one line.
std::string quoted(std::string_view expression) {
  constexpr size_t kLongest = 200;
  std::string text;
  for (const char character : expression) {
    const bool blank = character >= 0 && character <= ' ';
    if (!blank || (!text.empty() && text.back() != ' ')) text += blank ? ' ' : character;
  }
  if (text.ends_with(' ')) text.pop_back();
  return fmt::format("`{:.{}}{}`", text, kLongest, text.size() > kLongest ? "..." : "");
}

}  // namespace

Slice decodeSlice(const Value& object) {
  const Value& spec = object["spec"];
  Slice slice{.driver = spec["driver"].text(),
              .pool = spec["pool"]["name"].text(),
              .generation = spec["pool"]["generation"].integer(),
              .slicesInPool = spec["pool"]["resourceSliceCount"].integer(1),
              .name = object["metadata"]["name"].text(),
              .counters = decodeCounterSets(spec["sharedCounters"], "name")};
  if (slice.driver.empty() || slice.pool.empty()) refuseAt(spec.line(), "spec.driver and spec.pool.name are required");
  const auto place = spec["perDeviceNodeSelection"].boolean() ? std::nullopt : std::optional(decodePlace(spec));
  for (const Value& device : spec["devices"].items())
    slice.devices.push_back(decodeDevice(slice.driver, device, place));
  return slice;
}

std::vector<std::string> decodeSelectors(const Value& selectors, std::string& problem) {
  std::vector<std::string> expressions;
  for (const Value& selector : selectors.items()) {
    expressions.emplace_back(selector["cel"]["expression"].text());
    if (selector["cel"].isNull() && problem.empty()) problem = "selectors other than cel are not supported";
  }
  return expressions;
}

DeviceClass decodeDeviceClass(const Value& object) {
  DeviceClass decoded{.extendedResource = object["spec"]["extendedResourceName"].text(),
                      .created = decodeTime(object["metadata"]["creationTimestamp"], 0)};
  decoded.selectors = decodeSelectors(object["spec"]["selectors"], decoded.problem);
  for (const Value& config : object["spec"]["config"].items())
    decoded.config.push(Value::object({{"source", "FromClass"}, {"opaque", config["opaque"]}}));
  return decoded;
}

int64_t decodeThousandths(std::string_view name, const Value& quantity) {
  const std::optional<int64_t> amount = parseMilliQuantity(quantityText(quantity));
  if (!amount || *amount < 0)
    refuseAt(quantity.line(), "{}: \"{:.60}\" is not a quantity", name, quantityText(quantity));
  return *amount;
}

DeviceSelector::DeviceSelector(const std::vector<std::string>& expressions) {
  for (const std::string& expression : expressions) {
    try {
      expressions_.emplace_back(quoted(expression), cel::parse(expression, kDeviceVariable));
    } catch (const InputError& error) {
      refuse("muster cannot use the selector {}: {}", quoted(expression), error.what());
    }
  }
}

bool DeviceSelector::matches(const Slice& slice, const Device& device) const {
  if (expressions_.empty()) return true;
  cel::Fields fields;
  fields.entries = {{"driver", {slice.driver.str()}},
                    {"attributes", byDomain(device.attributes)},
                    {"capacity", byDomain(device.capacity)},
                    {"allowMultipleAllocations", {device.shareable}}};
  const cel::Value variable{std::make_shared<const cel::Fields>(std::move(fields))};
  return std::ranges::all_of(expressions_, [&](const auto& entry) {
    try {
      const cel::Value result = cel::evaluate(entry.second, kDeviceVariable, variable);
      if (result.as<bool>() == nullptr) fail("expected bool, found {}", result.typeName());
      return *result.as<bool>();
    } catch (const Error& error) {
      fail("the selector {} fails: {}", entry.first, error.what());
    }
  });
}

}  // namespace muster::dialect::dra
