#include "sim/target.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/text.h"

namespace muster::sim {
namespace {

bool holdsPods(const control::Kind& kind) {
  return kind.role == control::Role::Pod || kind.role == control::Role::Owner || kind.name.ends_with("PodGroup") ||
         kind.name == "Workload";
}

}  // namespace

Target parseTarget(std::string_view text) {
  static const std::map<std::string_view, std::string_view> kShortNames{
      {"po", "pod"},          {"pg", "podgroup"}, {"deploy", "deployment"},   {"rs", "replicaset"},
      {"sts", "statefulset"}, {"js", "jobset"},   {"lws", "leaderworkerset"}, {"wl", "workload"},
      {"kwl", "workload"}};
  const size_t slash = text.find('/');
  if (slash == std::string_view::npos || slash + 1 == text.size())
    refuse("expected KIND/NAME, such as job/train, found \"{}\"", text);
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
  std::map<std::pair<std::string, std::string_view>, const control::Kind*> found;
  if (target.kinds[0]->role == control::Role::Pod) {
    for (const SimPod& pod : simulation.cluster().pods()) {
      if (pod.pod.name == target.name) found[{pod.pod.namespaceName.str(), ""}] = target.kinds[0];
    }
  }
  for (const StoredObject& object : simulation.store().objects()) {
    if (object.name != target.name || std::ranges::count(target.kinds, object.kind) == 0) continue;
    if (!object.gone || object.applied() != nullptr)
      found[{object.namespaceName.str(), object.kind->group}] = object.kind;
  }
  const auto elsewhere = [&](const auto& entry) { return entry.first.first != target.namespaceName; };
  if (!target.anyNamespace || !std::ranges::all_of(found, elsewhere)) std::erase_if(found, elsewhere);
  const std::string_view kind = target.kinds[0]->name;
  if (found.empty() && target.anyNamespace) fail("{} {} not found in the input", kind, target.name);
  if (found.empty()) fail("{} {} not found in namespace {}", kind, target.name, target.namespaceName);
  const auto& [first, last] = std::pair(found.begin()->first, found.rbegin()->first);
  if (first.first != last.first)
    refuse("{} {} is in both {} and {}; choose with -n", kind, target.name, first.first, last.first);
  if (found.size() > 1)
    refuse("{} is ambiguous; write podgroup.{}/{} or podgroup.{}/{}", target.name, first.second, target.name,
           last.second, target.name);
  return {found.begin()->second, first.first, target.name};
}

}  // namespace muster::sim
