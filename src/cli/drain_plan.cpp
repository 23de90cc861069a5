#include "cli/drain_plan.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "engine/fit/filter.h"
#include "serve/stored_state.h"
#include "sim/simulation.h"
#include "sim/snapshot.h"

namespace muster::cli {
namespace {

using manifest::Value;

struct LossAtStake {
  std::string pod;
  bool ownerless = false;
  bool hasLocalData = false;
  // It is on the drained nodes, or the rehearsal took it with its gang.
  bool certain = false;
};

struct GangTally {
  DrainedGang gang;
  std::vector<LossAtStake> losses;
  int requeued = 0;
  int stuck = 0;
  bool recreated = true;
  bool leaving = true;

  std::string outcome() const {
    if (leaving) return "already stopping";
    if (requeued == 0) return "waits: a disruption budget, or a missing queue or group, keeps it";
    const std::string rest = stuck == 0 ? "" : ", and more as its disruption budget allows";
    if (requeued < gang.pods) return fmt::format("loses {}{}", counted(requeued, "pod"), rest);
    return recreated ? "requeued" : "deleted: nothing recreates its pods";
  }
};

// A volume in memory that is mounted only at /dev/shm is how a container gets more shared memory, and holds no files.
bool isSharedMemory(const Value& volume, const Value& podSpec) {
  if (volume["emptyDir"]["medium"].text() != "Memory") return false;
  for (const char* list : {"initContainers", "containers"}) {
    for (const Value& container : podSpec[list].items()) {
      for (const Value& mount : container["volumeMounts"].items()) {
        const std::string_view path = mount["mountPath"].text();
        if (mount["name"] == volume["name"] && path != "/dev/shm" && path != "/dev/shm/") return false;
      }
    }
  }
  return true;
}

bool keepsLocalData(const Value& pod) {
  return std::ranges::any_of(pod["spec"]["volumes"].items(), [&](const Value& volume) {
    return !volume["emptyDir"].isNull() && !isSharedMemory(volume, pod["spec"]);
  });
}

void addLosses(const GangTally& tally, DrainDue due, DrainPlan& plan) {
  // By the time that the rest of the drain happens, the gang may have no surplus left, and then goes whole.
  const bool mayGoWhole = due == DrainDue::Later || tally.stuck > 0;
  for (const LossAtStake& loss : tally.losses) {
    if (!loss.certain && !mayGoWhole) continue;
    if (loss.ownerless) plan.ownerless.push_back(loss.pod);
    if (loss.hasLocalData) plan.withLocalData.push_back(loss.pod);
  }
}

control::Options drainOnly(kube::Client& client) {
  std::optional<control::Options> running = serve::settingsIn(serve::readStoredState(client));
  if (!running) fmt::print(stderr, "warning: could not read the settings of muster serve, which does the requeueing\n");
  control::Options options = running.value_or(control::Options{.schedulerNames = {"muster"}});
  model::Settings& settings = options.settings;
  settings.allocate = settings.reserve = settings.preempt = settings.reclaim = settings.consolidate = false;
  return options;
}

}  // namespace

DrainPlan planDrain(kube::Client& client, const std::set<std::string>& nodes, DrainDue due) {
  const sim::Input input;
  sim::Loader loader(input, true);
  std::set<std::string> withLocalData;
  sim::requireRights(sim::takeSnapshot(client, loader, {}, [&](const Value& object) {
    if (object["kind"] == "Pod" && keepsLocalData(object)) withLocalData.emplace(object["metadata"]["uid"].text());
  }));
  sim::Scenario scenario = loader.finish();
  for (sim::NodePlan& plan : scenario.nodes) {
    if (!nodes.contains(plan.node.name.str())) continue;
    plan.node.cordoned = true;
    plan.drainAfter = 0;
  }
  std::set<std::string> leaving;
  for (const sim::PodPlan& plan : scenario.pods) {
    if (plan.pod.terminating()) leaving.insert(plan.pod.uid);
  }
  sim::Simulation simulation(std::move(scenario), drainOnly(client));
  simulation.run(0);

  DrainPlan plan;
  std::map<std::pair<Symbol, std::string>, GangTally> tallies;
  for (const sim::SimPod& each : simulation.cluster().pods()) {
    const dialect::Pod pod = each.pod.whole();
    if (pod.node.empty() || pod.finished()) continue;
    const bool stranded = nodes.contains(pod.node.str()) && !engine::tiesToNode(pod.spec->needs->nodes);
    const control::Membership member = each.group.empty()
                                           ? simulation.controller().membership(pod.namespaceName, pod.name)
                                           : control::Membership{each.group.str(), each.queue.str()};
    if (member.group.empty()) {
      plan.otherPods += static_cast<int>(stranded && pod.owner.kind.view() != "Node");
      continue;
    }
    GangTally& tally = tallies[{pod.namespaceName, member.group}];
    if (tally.gang.pods++ == 0) tally.gang = {pod.namespaceName.str(), member.group, member.queue, 1};
    const bool stops = each.gone || pod.terminating();
    tally.requeued += static_cast<int>(stops);
    tally.recreated &= !pod.owner.kind.empty();
    const bool hasLocalData = withLocalData.contains(pod.uid);
    if (!leaving.contains(pod.uid) && (pod.owner.kind.empty() || hasLocalData)) {
      tally.losses.push_back({.pod = fmt::format("{}/{}", pod.namespaceName.view(), pod.name),
                              .ownerless = pod.owner.kind.empty(),
                              .hasLocalData = hasLocalData,
                              .certain = stranded || stops});
    }
    if (!stranded) continue;
    tally.gang.stranded.push_back(pod.uid);
    tally.stuck += static_cast<int>(!stops);
    tally.leaving &= leaving.contains(pod.uid);
  }
  for (auto& [key, tally] : tallies) {
    tally.gang.outcome = tally.outcome();
    if (tally.gang.stranded.empty()) continue;
    addLosses(tally, due, plan);
    plan.gangs.push_back(std::move(tally.gang));
  }
  std::ranges::sort(plan.ownerless);
  std::ranges::sort(plan.withLocalData);
  return plan;
}

}  // namespace muster::cli
