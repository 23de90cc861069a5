#include "sim/target.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/strings.h"
#include "base/text.h"
#include "control/overview/overview.h"

namespace muster::sim {
namespace {

bool holdsPods(const control::Kind& kind) {
  return kind.role == control::Role::Pod || kind.role == control::Role::Owner || kind.name.ends_with("PodGroup") ||
         kind.name == "Workload";
}

// This holds one entry for each object of that name.
using Candidates = std::vector<control::ObjectRef>;

Candidates objectsNamed(Simulation& simulation, const Target& target) {
  std::map<std::pair<std::string_view, const control::Kind*>, control::ObjectRef> found;
  const auto add = [&](const control::Kind* kind, const Symbol& namespaceName, const std::string& name) {
    if (name == target.name && std::ranges::count(target.kinds, kind) > 0)
      found[{namespaceName.view(), kind}] = {kind, namespaceName, name};
  };
  const control::Kind* podKind = &control::kindFor(control::Role::Pod);
  for (const SimPod& pod : simulation.cluster().pods()) add(podKind, pod.pod.namespaceName, pod.pod.name);
  for (const StoredObject& object : simulation.store().objects()) {
    if (!object.gone || object.applied() != nullptr) add(object.kind, object.namespaceName, object.name);
  }
  Candidates objects;
  for (auto& [key, object] : found) objects.push_back(std::move(object));
  return objects;
}

Candidates inNamespaceOf(const Target& target, Candidates found) {
  const auto elsewhere = [&](const control::ObjectRef& it) { return it.namespaceName.view() != target.namespaceName; };
  if (!target.anyNamespace || !std::ranges::all_of(found, elsewhere)) std::erase_if(found, elsewhere);
  return found;
}

std::string spellingOf(const control::ObjectRef& object) {
  const bool needsGroup = object.kind->name == "PodGroup";
  return fmt::format("{}{}{}/{}", lowerCase(object.kind->name), needsGroup ? "." : "",
                     needsGroup ? object.kind->group : "", object.name);
}

}  // namespace

Target parseTarget(std::string_view text) {
  static const std::map<std::string_view, std::string_view> kShortNames{
      {"po", "pod"},          {"pg", "podgroup"}, {"deploy", "deployment"},   {"rs", "replicaset"},
      {"sts", "statefulset"}, {"js", "jobset"},   {"lws", "leaderworkerset"}, {"wl", "workload"},
      {"kwl", "workload"}};
  const size_t slash = text.find('/');
  if (text.empty() || slash + 1 == text.size())
    refuse("expected NAME or KIND/NAME, such as job/train, found \"{}\"", text);
  if (slash == std::string_view::npos) {
    Target target{.name = std::string(text), .anyKind = true};
    for (const control::Kind& kind : control::kinds()) {
      if (holdsPods(kind)) target.kinds.push_back(&kind);
    }
    return target;
  }
  const std::string typed = lowerCase(text.substr(0, slash));
  std::string_view word = std::string_view(typed).substr(0, typed.find('.'));
  const std::string_view group = std::string_view(typed).substr(std::min(word.size() + 1, typed.size()));
  if (const auto full = kShortNames.find(word); full != kShortNames.end()) word = full->second;
  Target target{.name = std::string(text.substr(slash + 1))};
  for (const control::Kind& kind : control::kinds()) {
    const bool named = word == lowerCase(kind.name) || word == kind.plural;
    if (named && holdsPods(kind) && (group.empty() || group == kind.group)) target.kinds.push_back(&kind);
  }
  if (target.kinds.empty())
    refuse("cannot explain a \"{}\"; choose a pod, job, jobset, podgroup or another workload", typed);
  return target;
}

control::ObjectRef locate(Simulation& simulation, const Target& target) {
  Candidates found;
  if (target.anyKind) found = inNamespaceOf(target, simulation.controller().overview().jobsNamed({}, target.name));
  if (found.empty()) found = inNamespaceOf(target, objectsNamed(simulation, target));
  const std::string title = fmt::format("{} {}", target.anyKind ? "job" : target.kinds[0]->name, target.name);
  if (found.empty()) {
    throw NoSuchTarget(fmt::format("{} not found in {}", title,
                                   target.anyNamespace ? "the input" : "namespace " + target.namespaceName));
  }
  const control::ObjectRef& first = found.front();
  for (const control::ObjectRef& other : found) {
    if (other.namespaceName == first.namespaceName) continue;
    refuse("{} is in both {} and {}; choose with -n", title, first.namespaceName.view(), other.namespaceName.view());
  }
  if (found.size() > 1) refuse("{} is ambiguous; write {}", target.name, joined(found, " or ", spellingOf));
  return {first.kind, first.namespaceName, first.name};
}

}  // namespace muster::sim
