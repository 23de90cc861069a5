#include "dialect/dra/devices.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "dialect/core/constraints.h"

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

Symbol decodeAmountOfCapacity(std::string_view name, const Value& quantity) {
  const std::string text = quantity.isInteger()  ? std::to_string(quantity.integer())
                           : quantity.isNumber() ? fmt::format("{}", quantity.number())
                                                 : std::string(quantity.text());
  if (!cel::Quantity::parse(text)) refuseAt(quantity.line(), "{}: \"{:.60}\" is not a quantity", name, text);
  return "q" + text;
}

Device decodeDevice(const Symbol& driver, const Value& listed) {
  // v1beta1 has the fields one level down.
  const Value& fields = listed["basic"].isNull() ? listed : listed["basic"];
  Device device{.name = listed["name"].text()};
  for (const auto& [name, attribute] : fields["attributes"].members()) {
    const Symbol value = decodeAttribute(name, attribute);
    if (value.empty()) {
      device.unsupported = fmt::format("attributes[{}]", name);
    } else {
      device.attributes.push_back({fullName(driver, name), value});
    }
  }
  for (const auto& [name, capacity] : fields["capacity"].members())
    device.capacity.push_back({fullName(driver, name), decodeAmountOfCapacity(name, capacity["value"])});
  for (const auto& [field, value] : fields.members()) {
    const bool unset = value.isNull() || value == Value(false) || value == Value::array();
    const auto harmless = [](const Value& taint) { return taint["effect"].text() == "None"; };
    if (unset || field == "name" || field == "attributes" || field == "capacity") continue;
    if (field != "taints" || !std::ranges::all_of(value.items(), harmless)) device.unsupported = field;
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
              .node = spec["nodeName"].text(),
              .nodeSelector = spec["nodeSelector"]};
  if (slice.driver.empty() || slice.pool.empty()) refuseAt(spec.line(), "spec.driver and spec.pool.name are required");
  if (!slice.nodeSelector.isNull()) {
    slice.reach = decodeNodeSelector(slice.nodeSelector);
    if (slice.reach->size() != 1) refuseAt(slice.nodeSelector.line(), "spec.nodeSelector must have exactly one term");
  }
  const bool perDevice = spec["perDeviceNodeSelection"].boolean();
  if (slice.node.empty() && !slice.reach && !spec["allNodes"].boolean() && !perDevice)
    refuseAt(spec.line(), "one of spec.nodeName, spec.nodeSelector and spec.allNodes is required");
  if (perDevice) slice.reach.emplace();
  for (const Value& device : spec["devices"].items()) {
    slice.devices.push_back(decodeDevice(slice.driver, device));
    if (perDevice) slice.devices.back().unsupported = "perDeviceNodeSelection";
  }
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
  DeviceClass decoded;
  decoded.selectors = decodeSelectors(object["spec"]["selectors"], decoded.problem);
  for (const Value& config : object["spec"]["config"].items())
    decoded.config.push(Value::object({{"source", "FromClass"}, {"opaque", config["opaque"]}}));
  return decoded;
}

Symbol resourceOf(const Symbol& driver) {
  const bool gpus = driver.view() == "gpu.nvidia.com" || driver.view() == "gpu.amd.com";
  return gpus ? Symbol(model::kClaimedGpu) : fullName(driver, "devices");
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
                    {"allowMultipleAllocations", {device.unsupported.view() == "allowMultipleAllocations"}}};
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
