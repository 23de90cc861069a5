#include "sim/inquiry.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "sim/waits.h"

namespace muster::sim {
namespace {

bool holdsPods(const control::Kind& kind) {
  return kind.role == control::Role::Pod || kind.role == control::Role::Owner || kind.name == "PodGroup" ||
         kind.name == "Workload";
}

// The kind and the namespace of the object that the target means.
std::pair<const control::Kind*, std::string> locate(Simulation& simulation, const Target& target) {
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
  return {found.begin()->second, first.first};
}

std::vector<const SimPod*> podsOfAnswer(Simulation& simulation, const control::Kind& kind, const Answer& answer) {
  std::vector<const SimPod*> pods;
  const control::Kind* holder = &kind;
  std::string_view holderName = answer.name;
  if (kind.name == "Workload") {
    const StoredObject* object = simulation.store().find(kind, answer.namespaceName, answer.name);
    const auto owners =
        object == nullptr ? std::span<const manifest::Value>() : object->value()["metadata"]["ownerReferences"].items();
    holder = owners.size() == 1 ? control::findKind(owners[0]["apiVersion"].text(), owners[0]["kind"].text()) : nullptr;
    if (holder == nullptr) return {};
    holderName = owners[0]["name"].text();
  }
  for (const std::string& name : simulation.controller().podsOf(*holder, answer.namespaceName, holderName)) {
    if (const SimPod* pod = simulation.cluster().find(answer.namespaceName, name)) pods.push_back(pod);
  }
  if (pods.empty() && kind.role == control::Role::Pod) {
    for (const SimPod& pod : simulation.cluster().pods()) {
      if (pod.pod.name == answer.name && pod.pod.namespaceName.view() == answer.namespaceName) pods = {&pod};
    }
  }
  std::ranges::sort(pods, {}, &SimPod::serial);
  return pods;
}

void describeState(Answer& answer, const JobState& job, const std::vector<const SimPod*>& pods, Time now) {
  using enum Answer::State;
  if (answer.waitingPods > 0) {
    answer.state = Waiting;
  } else if (!job.outcome.empty()) {
    answer.state = Finished;
    answer.detail = job.outcome;
  } else if (job.suspended) {
    answer.state = Suspended;
    answer.detail = job.wait.message.empty() ? "spec.suspend is true" : job.wait.message;
  } else if (answer.runningPods > 0) {
    answer.state = Running;
    const SlimPod& first = (*std::ranges::find_if(pods, &SimPod::holdsNode))->pod;
    answer.detail =
        fmt::format("it started {} ago, after waiting {}", formatDuration((now - first.started) / kSecond * kSecond),
                    formatDuration((first.started - first.created) / kSecond * kSecond));
  } else if (!pods.empty()) {
    answer.state = Finished;
    answer.detail = pods.back()->message.str();
  }
}

void describeQueueing(Answer& answer, Time now) {
  using enum control::Queueing::Stage;
  const control::Queueing& place = *answer.queueing;
  answer.membership = {answer.name, place.clusterQueue.empty() ? place.localQueue : place.clusterQueue, place.queueId};
  const bool saysLittle = answer.state == Answer::State::NoPods || answer.state == Answer::State::Suspended;
  if (place.stage == Finished && saysLittle) {
    answer.state = Answer::State::Finished;
    answer.detail = place.advice.explanation.message;
  } else if (place.stage == Admitted && answer.state == Answer::State::NoPods) {
    answer.state = Answer::State::Running;
    answer.detail = "it is admitted";
  } else if (answer.awaitsAdmission()) {
    answer.state = Answer::State::Waiting;
    answer.pods = answer.waitingPods = std::max(place.pods, answer.waitingPods);
    answer.runningPods = 0;
    answer.waited = std::max<Duration>(0, now - place.created);
    answer.advice = place.advice;
  }
}

void forecastAdmission(Simulation& simulation, Answer& answer) {
  using enum control::Queueing::Stage;
  const Time now = simulation.cluster().now();
  std::optional<control::Queueing> place;
  simulation.forgetFuture();
  simulation.run(kNever, [&] {
    place = simulation.controller().queueing(*answer.objectKind, answer.namespaceName, answer.name);
    return !place || place->stage >= Admitted;
  });
  if (place && place->stage == Admitted) answer.expectedStart = simulation.cluster().now() - now;
  answer.forecast =
      "no declared time limit (activeDeadlineSeconds, max-exec-time-seconds) of running work would let it start";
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

Answer lookUp(Simulation& simulation, const Target& target, bool live) {
  const auto [kind, namespaceName] = locate(simulation, target);
  Answer answer{.kind = kind->name, .namespaceName = namespaceName, .name = target.name};
  const std::vector<const SimPod*> pods = podsOfAnswer(simulation, *kind, answer);
  // A pod with an obstacle of its own says more than the gang that lacks it.
  const auto interest = [](const SimPod* pod) {
    return pod == nullptr ? 0 : pod->boundInRun ? 1 : pod->pod.spec->obstacle.empty() ? 2 : 3;
  };
  for (const SimPod* pod : pods) {
    // What the simulation of a live cluster bound is still pending there.
    const bool waits = pod->live() && (pod->pod.node.empty() || (live && pod->boundInRun));
    ++answer.pods;
    answer.waitingPods += waits ? 1 : 0;
    answer.runningPods += pod->holdsNode() && !waits ? 1 : 0;
    if (waits && interest(pod) > interest(answer.pod)) answer.pod = pod;
  }
  const Time now = simulation.cluster().now();
  if (!pods.empty()) {
    const SlimPod& pod = (answer.pod != nullptr ? answer.pod : pods[0])->pod;
    answer.membership = simulation.controller().membership(pod.namespaceName, pod.name);
  }
  if (answer.pod != nullptr) answer.waited = std::max<Duration>(0, now - answer.pod->pod.created);
  describeState(answer, stateOf(simulation, *kind, namespaceName, target.name), pods, now);
  answer.objectKind = kind;
  answer.now = now;
  answer.queueing = simulation.controller().queueing(*kind, namespaceName, target.name, true);
  if (answer.queueing) describeQueueing(answer, now);
  return answer;
}

void investigate(Simulation& simulation, Answer& answer) {
  const auto paused = [&] {
    answer.forecast = "not before `muster resume`";
    return answer.advice.explanation.blocker == model::Blocker::Paused;
  };
  if (answer.awaitsAdmission()) {
    if (!paused()) forecastAdmission(simulation, answer);
    return;
  }
  if (answer.pod == nullptr) return;
  const SimPod& pod = *answer.pod;
  if (pod.boundInRun) {
    answer.advice.explanation.message = "it fits now; if it stays pending, check that muster serve is running";
    answer.expectedStart = 0;
    return;
  }
  answer.advice = simulation.controller().advise(pod.pod.namespaceName, pod.pod.name);
  if (paused()) return;
  const Time now = simulation.cluster().now();
  simulation.forgetFuture();
  simulation.run(kNever, [&] { return pod.boundInRun || !pod.live(); });
  if (pod.boundInRun) {
    answer.expectedStart = pod.pod.started - now;
  } else if (pod.failedWithJob) {
    answer.forecast = fmt::format("in {}, and before any declared time limit makes room, {}",
                                  formatDuration(simulation.cluster().now() - now), pod.message.view());
  } else {
    answer.forecast = "no declared time limit (activeDeadlineSeconds) of running work would let it start";
  }
}

}  // namespace muster::sim
