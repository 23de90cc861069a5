// These call nextMoves() alone, with no controller and no engine.
#include <array>

#include "control/admission/lifecycle.h"
#include "dialect/kueue/names.h"
#include "manifest/json.h"
#include "manifest/yaml.h"
#include "stage.h"

namespace muster::test {
namespace {

using namespace control::admission;
using manifest::Value;

// One Job in the queue "team", which has an admission check, and its Workload.
class Life {
 public:
  Life() {
    const std::string check =
        kueueObjectText("AdmissionCheck", "gate",
                        "spec: {controllerName: test}, status: {conditions: [{type: Active, status: 'True'}]}");
    define(flavorAndClassesText() + check + clusterQueueText("team", 4, kCheck));
    manifest::forEachYamlObject(QueuedJobText{.name = "a", .pods = 2}.text(),
                                [&](Value read) { job_ = std::move(read); });
    job_.at("metadata").at("uid") = "job-a";
    facts_.namespaceName = "default";
    facts_.name = "job-a";
  }

  // Something outside muster's control happens. The text is a word, or else a word and YAML.
  void happen(std::string_view text) {
    const std::string_view word = text.substr(0, text.find(' '));
    const std::string rest(text.substr(word.size()));
    if (word == "job") manifest::applyMergePatch(job_, manifest::parseYaml(rest));
    if (word == "workload") manifest::applyMergePatch(workload_, manifest::parseYaml(rest));
    if (word == "queue") define(clusterQueueText("team", 4, fmt::format("{},{}", kCheck, rest)));
    if (word == "check") workload_.at("status").at("admissionChecks").editItems()[0].at("state") = rest.substr(1);
    if (word == "hour") now_ += kHour;
    if (word == "preempt") facts_.preemption = {"InClusterQueue", "Make way"};
    if (word == "history") facts_.evictedBy = "someone";
    if (word == "grant") {
      facts_.grant = {manifest::parseYaml(
          "{clusterQueue: team, podSetAssignments: [{name: main, count: 2, flavors: {cpu: any}}]}")};
    }
  }

  // This carries out the writes until there are none, and tells each with the states around it.
  std::string settle() {
    constexpr std::array kStates{"Missing",  "Inactive", "Blocked",  "Pending",
                                 "Reserved", "Admitted", "Evicting", "Finished"};
    std::string story;
    std::string_view told;
    for (int round = 0; round < 20; ++round) {
      const auto job = kueue::suspendableJob(*dialect::findQueueableKind("batch/v1", "Job"), job_);
      const WorkloadMoves moves = nextMoves({.workload = workload_,
                                             .job = job.get(),
                                             .facts = facts_,
                                             .catalog = catalog_,
                                             .priorities = priorities_,
                                             .now = now_});
      const std::string_view state = kStates.at(static_cast<size_t>(moves.state));
      if (state != told) story += fmt::format(" {}", state);
      told = state;
      const std::string write = carryOut(moves);
      if (write.empty()) break;
      story += fmt::format(" ({})", write);
    }
    return story.substr(1);
  }

 private:
  static constexpr const char* kCheck = "admissionChecksStrategy: {admissionChecks: [{name: gate}]}";

  void define(const std::string& yaml) {
    manifest::forEachYamlObject(yaml, [&](const Value& object) {
      const std::string_view kind = control::findKind(kueue::kApiVersion, object["kind"].text())->name;
      catalog_.observe(kueue::kApiGroup, {kind, "default", std::string(object["metadata"]["name"].text())}, object, 0);
    });
    catalog_.takeChanges();
  }

  std::string carryOut(const WorkloadMoves& moves) {
    using enum WorkloadMoves::Verb;
    if (moves.dropsGrant || kueue::holdsQuota(workload_)) facts_.grant.reset();
    if (!kueue::holdsQuota(workload_) && !facts_.grant) facts_.preemption.reset();
    if (!moves.jobEdits.empty()) {
      const bool wasSuspended = job_["spec"]["suspend"].boolean();
      job_ = moves.jobEdits[0].after;
      if (job_["spec"]["suspend"].boolean() == wasSuspended) return "restore job";
      return wasSuspended ? "start job" : "stop job";
    }
    if (moves.verb == None) return {};
    workload_ = moves.after;
    if (moves.verb == Create) return "create";
    if (moves.verb == Delete) return "delete";
    if (moves.verb == Patch) return "patch";
    return moves.eviction.empty() ? "status" : "evict: " + moves.eviction;
  }

  kueue::Catalog catalog_{kueue::Config()};
  dialect::Priorities priorities_;
  WorkloadFacts facts_;
  Value job_;
  Value workload_;
  Time now_ = 1'000'000 * kSecond;
};

using Happenings = std::vector<std::string>;

Happenings operator+(Happenings earlier, const std::string& then) {
  earlier.push_back(then);
  return earlier;
}

TEST(WorkloadStates, EachTransitionMakesItsWrites) {
  const std::string deactivation = "workload spec: {active: false}";
  const std::string podsStop = "job status: {active: 0}";
  const std::string jobEnds = "job status: {conditions: [{type: Complete, status: 'True'}]}";
  const Happenings pending{"nothing"};
  const Happenings blocked = pending + "queue stopPolicy: Hold";
  const Happenings inactive = pending + deactivation;
  const Happenings reserved = pending + "grant";
  const Happenings admitted = reserved + "check Ready" + "job status: {active: 2}";
  const Happenings evicting = admitted + "preempt";
  const std::string stops = "Evicting (stop job) (restore job)";

  struct Transition {
    Happenings before;
    std::string happening;
    std::string story;
  };
  const std::vector<Transition> transitions{
      {{}, "nothing", "Missing (create) Pending (status)"},
      {{}, "job spec: {suspend: false}", "Missing (stop job) (create) Pending (status)"},
      {{}, "queue stopPolicy: Hold", "Missing (create) Blocked"},
      {{}, jobEnds, "Missing"},

      {pending, "grant", "Pending (status) Reserved"},
      {pending, "queue stopPolicy: Hold", "Blocked"},
      {pending, deactivation, "Inactive (status)"},
      {pending, "job spec: {parallelism: 1}", "Blocked (patch) Pending"},
      {pending, jobEnds, "Blocked (status) Finished (patch)"},
      {blocked, "grant", "Blocked"},
      {blocked, "queue stopPolicy: None", "Pending"},
      {inactive, "grant", "Inactive"},
      {inactive, "workload spec: {active: true}", "Pending"},

      {reserved, "check Ready", "Reserved (status) Admitted (start job)"},
      {reserved, "check Retry", "Reserved (evict: AdmissionCheck) Evicting (status) Pending (status)"},
      {reserved, "check Rejected", "Reserved (status) (patch) (evict: Deactivated) Evicting (status) Inactive"},
      {reserved, "preempt", "Reserved (evict: Preempted) Evicting (status) Pending"},
      {reserved, "queue stopPolicy: Hold", "Reserved (status) Blocked"},

      {admitted, "queue stopPolicy: Hold", "Admitted"},
      {admitted, "queue stopPolicy: HoldAndDrain", "Admitted (evict: ClusterQueueStopped) " + stops},
      {admitted, "preempt", "Admitted (evict: Preempted) " + stops},
      {admitted, "history", "Admitted (patch)"},
      {admitted, "hour", "Admitted (evict: PodsReadyTimeout) " + stops},
      {admitted + "job status: {ready: 2}", "hour", "Admitted"},
      {admitted, deactivation, "Admitted (evict: Deactivated) " + stops},
      {admitted + "job status: {succeeded: 1}", "job status: {succeeded: 0}",
       "Admitted (evict: ReclaimedPodsNeeded) " + stops},
      {admitted + "job spec: {parallelism: 3, completions: 3}", podsStop,
       "Admitted (patch) (delete) Missing (create) Pending (status)"},
      {admitted, jobEnds, "Admitted (status) Finished (patch)"},

      {evicting, "hour", "Evicting"},
      {evicting, podsStop, "Evicting (status) Pending"},
      {evicting, jobEnds, "Evicting (status) Finished (patch)"},
      {admitted + deactivation, podsStop, "Evicting (status) Inactive"},
      {admitted + "hour", podsStop, "Evicting (status) Blocked"},
      {admitted + "hour" + podsStop, "hour", "Pending (status)"},

      {admitted + jobEnds, "grant", "Finished"},
  };
  for (const auto& [before, happening, story] : transitions) {
    Life life;
    for (const std::string& earlier : before) {
      life.happen(earlier);
      life.settle();
    }
    life.happen(happening);
    EXPECT_EQ(life.settle(), story) << happening << ", after " << testing::PrintToString(before);
  }
}

}  // namespace
}  // namespace muster::test
