#include "sim/node_groups.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/limits.h"
#include "base/quantity.h"
#include "base/strings.h"
#include "dialect/core/label_syntax.h"
#include "dialect/core/node.h"

namespace muster::sim {
namespace {

using manifest::Value;

constexpr std::string_view kLabelPrefix = "label:";
constexpr std::string_view kTaintPrefix = "taint:";

// The value is empty where there is no equals sign.
std::pair<std::string_view, std::string_view> keyAndValueOf(std::string_view text, std::string_view entry) {
  const size_t equals = text.find('=');
  const std::string_view key = trimmed(text.substr(0, equals));
  const std::string_view value = equals == std::string_view::npos ? "" : trimmed(text.substr(equals + 1));
  if (!dialect::isLabelKey(key)) refuse("--nodes: in \"{}\", \"{}\" is not a valid key", entry, key);
  if (!dialect::isLabelValue(value)) refuse("--nodes: in \"{}\", \"{}\" is not a valid value", entry, value);
  return {key, value};
}

Value taintOf(std::string_view entry) {
  const std::string_view text = entry.substr(kTaintPrefix.size());
  const size_t colon = text.rfind(':');
  const std::string_view effect = colon == std::string_view::npos ? "" : trimmed(text.substr(colon + 1));
  if (effect != "NoSchedule" && effect != "PreferNoSchedule" && effect != "NoExecute")
    refuse("--nodes: \"{}\" must end in :NoSchedule, :PreferNoSchedule or :NoExecute", entry);
  const auto [key, value] = keyAndValueOf(text.substr(0, colon), entry);
  return Value::object({{"key", key}, {"value", value}, {"effect", effect}});
}

void addResource(model::Resources& resources, std::string_view entry) {
  const std::vector<std::string_view> sides = split(entry, '=');
  if (sides.size() != 2) refuse("--nodes: expected RESOURCE=QUANTITY, found \"{}\"", entry);
  const std::string_view name = trimmed(sides[0]);
  const std::string_view quantity = trimmed(sides[1]);
  const bool builtIn = name == model::kCpu || name == model::kMemory || name == model::kPods ||
                       name == "ephemeral-storage" || name.starts_with("hugepages-");
  if (!builtIn && !name.contains('/')) {
    refuse(
        "--nodes: \"{}\" is not a resource; use cpu, memory, pods or a full name such as nvidia.com/gpu, or write "
        "label:{}",
        name, entry);
  }
  const int64_t amount = (name == model::kCpu ? parseMilliQuantity : parseQuantity)(quantity).value_or(-1);
  if (amount < 0) {
    refuse("--nodes: {} is \"{}\", which is not a quantity such as 8 or 512Gi{}", name, quantity,
           builtIn ? "" : fmt::format("; for a label, write label:{}", entry));
  }
  model::amountFor(resources, name) = amount;
}

}  // namespace

model::Node makeNode(const std::string& name, model::Resources allocatable) {
  std::erase_if(allocatable, [](const model::Amount& amount) { return amount.value == 0; });
  return {.name = name,
          .labels = {{"kubernetes.io/arch", "amd64"}, {model::kHostnameLabel, name}, {"kubernetes.io/os", "linux"}},
          .allocatable = std::move(allocatable)};
}

NodeGroup::NodeGroup(std::string_view text) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count_);
  if (error == std::errc::result_out_of_range || count_ > kMaxNodes) refuse("--nodes: more than {} nodes", kMaxNodes);
  if (error != std::errc() || end == text.end() || *end != ':') {
    refuse("--nodes {}: expected COUNT:RESOURCE=QUANTITY,..., such as 4:cpu=64,memory=512Gi,nvidia.com/gpu=8", text);
  }
  model::Resources resources{{model::kPods, 110}};
  Value object;
  for (const auto& [key, value] : makeNode("", {}).labels)
    object.at("metadata").at("labels").at(key.view()) = value.view();
  for (const std::string_view untrimmed : split({end + 1, text.end()}, ',')) {
    const std::string_view entry = trimmed(untrimmed);
    if (entry.starts_with(kTaintPrefix)) {
      object.at("spec").at("taints").push(taintOf(entry));
    } else if (entry.starts_with(kLabelPrefix)) {
      const auto [key, value] = keyAndValueOf(entry.substr(kLabelPrefix.size()), entry);
      if (key == model::kHostnameLabel) refuse("--nodes: each node's {} is its name", model::kHostnameLabel);
      object.at("metadata").at("labels").at(key) = value;
    } else {
      addResource(resources, entry);
    }
  }
  model_ = dialect::decodeNode(object);
  model_.allocatable = makeNode("", std::move(resources)).allocatable;
}

model::Node NodeGroup::nodeNamed(const std::string& name) const {
  model::Node node = model_;
  node.name = name;
  std::ranges::find(node.labels, Symbol(model::kHostnameLabel), &model::Label::key)->value = name;
  return node;
}

}  // namespace muster::sim
