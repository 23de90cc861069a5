#include "live_differential/recipe.h"

#include <fmt/core.h>

#include <algorithm>

#include "manifest/yaml.h"

namespace muster::test {
namespace {

using manifest::Value;

class RecipeFollower : Patterns {
 public:
  RecipeFollower(const Recipe& recipe, unsigned seed) : Patterns(seed, recipe.parts), recipe_(recipe) {}

  RandomCluster generate() {
    add(expanded(recipe_.once), {}, {});
    for (size_t index = 0; index < kNodeCount; ++index) add(expanded(recipe_.node), nodeName(index), nodeName(index));
    const size_t kinds = recipe_.holdings.size();
    for (size_t index = 0; index < kinds * kNodeCount / 2; ++index) {
      const bool exclusive = std::ranges::count(recipe_.exclusiveHoldings, index % kinds) > 0;
      const std::string node = nodeName(exclusive ? index / kinds * 2 + below(2) : below(kNodeCount));
      cluster_.boundPods.push_back(
          pod(fmt::format("holder-{}", index), node, {expanded(recipe_.holdings[index % kinds])}));
      cluster_.boundPods.back().at("spec").at("nodeName") = node;
    }
    addProbes(recipe_.features, recipe_.otherFeatures);
    addProbes(recipe_.otherFeatures, recipe_.features);
    return cluster_;
  }

 private:
  static constexpr size_t kNodeCount = 16;

  static std::string nodeName(size_t index) { return fmt::format("n{}", index); }

  static std::string withoutMarkedParts(std::string_view text) {
    std::string rest;
    bool inside = false;
    for (const char it : text) {
      if (it == '%') inside = !inside;
      if (!inside) rest += it;
    }
    return rest;
  }

  std::string expanded(std::string_view pattern) { return expand(pattern); }

  // Returns what is to be merged into the pod.
  Value add(std::string_view objectsText, const std::string& name, const std::string& node) {
    std::string text;
    for (const char it : objectsText) {
      if (it != '%') text += it == '@' ? name : it == '^' ? node : std::string(1, it);
    }
    Value objects = manifest::parseYaml(text);
    Value forPod = Value::object();
    for (Value& object : objects.editItems()) {
      const std::string kind(object["kind"].text());
      if (kind.ends_with("Claim") || kind == "CSIStorageCapacity") object.at("metadata").at("namespace") = "red";
      if (kind.empty()) {
        merge(forPod, object);
      } else {
        (kind == "Node" ? cluster_.nodes : cluster_.others).push_back(object);
      }
    }
    return forPod;
  }

  Value pod(const std::string& name, const std::string& node, std::initializer_list<std::string_view> texts) {
    Value made = pick("{apiVersion: v1, kind: Pod, metadata: {namespace: red}, spec: {}}");
    made.at("metadata").at("name") = name;
    for (const std::string_view text : texts) merge(made, add(text, name, node));
    if (std::as_const(made)["spec"]["containers"].isNull())
      merge(made, pick("{spec: {containers: [{name: c, image: i}]}}"));
    return made;
  }

  void addProbes(Features features, Features others) {
    for (const auto& [feature, pattern] : features) {
      for (int repeat = 0; repeat < 6; ++repeat) {
        const size_t index = cluster_.probes.size();
        const std::string node = nodeName(below(kNodeCount));
        const bool mixed = repeat == 0;
        const std::string other(mixed ? others[below(others.size())].second : "[]");
        const std::string text = expanded(pattern);
        cluster_.probes.push_back(
            {std::string(mixed ? "mixed" : feature), pod(fmt::format("with-{}", index), node, {text, expanded(other)}),
             text.contains('%') ? pod(fmt::format("without-{}", index), node, {withoutMarkedParts(text)})
                                : pod("plain", node, {})});
      }
    }
  }

  const Recipe& recipe_;
  RandomCluster cluster_;
};

}  // namespace

RandomCluster Recipe::generate(unsigned seed) const { return RecipeFollower(*this, seed).generate(); }

std::vector<std::string> Recipe::featureNames() const {
  std::vector<std::string> names;
  for (const Features list : {features, otherFeatures}) {
    for (const auto& [name, pattern] : list) names.emplace_back(name);
  }
  return names;
}

}  // namespace muster::test
