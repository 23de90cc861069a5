#include "launch/run/offer.h"

#include <re2/re2.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/quantity.h"
#include "base/shell.h"
#include "base/strings.h"
#include "base/text.h"
#include "dialect/core/fields.h"
#include "dialect/core/gpu_model.h"
#include "launch/cloud/objects.h"

namespace muster::launch {
namespace {

using manifest::Value;

std::set<std::string> wordsOfModel(const std::string& name) {
  std::string text = lowerCase(name);
  RE2::GlobalReplace(&text, "[-_ ]+", " ");
  const std::vector<std::string_view> words = split(trimmed(text), ' ');
  return {words.begin(), words.end()};
}

// A slice of a GPU has the whole one's name in its own, and must be asked for by more than that.
bool isModel(const std::string& typed, const GpuModel& model) {
  const std::set<std::string> wanted = wordsOfModel(typed);
  const std::set<std::string> words = wordsOfModel(model.value);
  const auto unasked = [&](const char* word) { return words.contains(word) && !wanted.contains(word); };
  return std::ranges::includes(words, wanted) && !unasked("mig") && !unasked("shared");
}

std::string choicesAmong(const std::set<std::string>& names) {
  return names.empty() ? "none" : someOf({names.begin(), names.end()}, 40);
}

std::string acceleratorOf(const Value& node) {
  for (const auto& [resource, amount] : node["status"]["capacity"].members()) {
    if (model::isAccelerator(resource) && amount != "0") return resource;
  }
  return std::string(model::kGpu);
}

}  // namespace

void readNodes(kube::Client& client, ClusterOffer& offer) {
  if (offer.models && offer.nodeLabels) return;
  const std::optional<std::vector<Value>> nodes = listIfAllowed(client, kube::resources::nodes().path());
  if (!nodes) return;
  std::vector<GpuModel> models;
  std::set<std::string> keys;
  for (const Value& node : *nodes) {
    const model::Labels labels = dialect::decodeLabels(node["metadata"]["labels"]);
    for (const model::Label& label : labels) keys.insert(label.key.str());
    const model::Label* named = dialect::findModel(labels);
    if (named == nullptr) continue;
    auto known = std::ranges::find_if(
        models, [&](const GpuModel& it) { return it.label == named->key.view() && it.value == named->value.view(); });
    if (known == models.end())
      known = models.insert(known, {named->key.str(), named->value.str(), acceleratorOf(node)});
    known->mostPerNode =
        std::max(known->mostPerNode, parseQuantity(node["status"]["capacity"][known->resource].text()).value_or(0));
  }
  offer.models = models;
  offer.nodeLabels.emplace(keys.begin(), keys.end());
}

void readPriorityClasses(kube::Client& client, ClusterOffer& offer) {
  if (!offer.priorityClasses)
    offer.priorityClasses = namesIfAllowed(client, "/apis/scheduling.k8s.io/v1/priorityclasses");
  if (offer.workloadPriorityClasses) return;
  const std::optional<kube::Resource> classes = kueueResource(client, "WorkloadPriorityClass");
  offer.workloadPriorityClasses = classes ? namesIfAllowed(client, classes->path()) : std::vector<std::string>();
}

std::vector<GpuModel> modelsNamed(const std::string& typed, const ClusterOffer& offer) {
  if (!offer.models) {
    fail(
        "cannot look for the model {}: you may not list nodes, and muster's scheduler does not answer. "
        "--gpus N takes any model",
        shellQuoted(typed));
  }
  std::vector<GpuModel> exact;
  std::vector<GpuModel> alike;
  std::set<std::string> all;
  for (const GpuModel& model : *offer.models) {
    if (model.label.empty()) continue;
    all.insert(model.value);
    if (lowerCase(model.value) == lowerCase(typed)) exact.push_back(model);
    if (isModel(typed, model)) alike.push_back(model);
  }
  if (all.empty())
    refuse("the cluster has no GPU model {}: no node's labels name one. --gpus N takes any", shellQuoted(typed));
  if (exact.empty() && alike.empty())
    refuse("the cluster has no GPU model {}; it has {}", shellQuoted(typed), choicesAmong(all));
  const std::vector<GpuModel>& chosen = exact.empty() ? alike : exact;
  for (const GpuModel& model : chosen) {
    if (model.resource != chosen.front().resource)
      refuse("{} could be {} or {}; say which", shellQuoted(typed), chosen.front().value, model.value);
  }
  return chosen;
}

std::string shortageOfGpus(int count, const std::vector<GpuModel>& models) {
  int64_t most = 0;
  for (const GpuModel& model : models) most = std::max(most, model.mostPerNode);
  if (most == 0 || count <= most) return "";
  return fmt::format("warning: it asks for {} GPUs on each node, and no node has more than {}; --nodes spreads a job",
                     count, most);
}

std::string usualGpuResource(const ClusterOffer& offer) {
  std::set<std::string> resources;
  for (const GpuModel& model : offer.models.value_or(std::vector<GpuModel>())) resources.insert(model.resource);
  return resources.size() == 1 && resources.begin()->ends_with("/gpu") ? *resources.begin() : std::string(model::kGpu);
}

std::string nodeLabelNamed(const std::string& typed, const ClusterOffer& offer) {
  if (!offer.nodeLabels || std::ranges::count(*offer.nodeLabels, typed) > 0) return typed;
  std::set<std::string> endings;
  for (const std::string& key : *offer.nodeLabels) {
    if (key.ends_with("/" + typed)) endings.insert(key);
  }
  if (endings.size() == 1) return *endings.begin();
  if (!endings.empty()) refuse("--same {} could be any of {}; say which", typed, choicesAmong(endings));
  refuse("no node has the label {}; they have {}", typed,
         choicesAmong({offer.nodeLabels->begin(), offer.nodeLabels->end()}));
}

PriorityKind kindOfPriority(const std::string& name, bool queued, const ClusterOffer& offer) {
  std::set<std::string> names;
  if (queued && offer.workloadPriorityClasses)
    names.insert(offer.workloadPriorityClasses->begin(), offer.workloadPriorityClasses->end());
  if (names.contains(name)) return PriorityKind::OfWorkloads;
  if (name.starts_with("system-")) refuse("the priority {} is for Kubernetes' own pods", name);
  if (!offer.priorityClasses) return PriorityKind::OfPods;
  names.insert(offer.priorityClasses->begin(), offer.priorityClasses->end());
  if (names.contains(name)) return PriorityKind::OfPods;
  std::erase_if(names, [](const std::string& known) { return known.starts_with("system-"); });
  refuse("the cluster has no priority class {}; it has {}", shellQuoted(name), choicesAmong(names));
}

}  // namespace muster::launch
