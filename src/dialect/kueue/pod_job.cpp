// A plain pod, or a group of them. A scheduling gate holds each, and one that must stop is deleted.
#include <algorithm>
#include <limits>
#include <map>
#include <ranges>

#include "base/error.h"
#include "base/sha1.h"
#include "dialect/core/fields.h"
#include "dialect/kueue/names.h"
#include "dialect/kueue/ownership.h"
#include "dialect/kueue/queued_job.h"
#include "dialect/kueue/slice.h"
#include "dialect/kueue/workload.h"
#include "manifest/json.h"

namespace muster::dialect::kueue {
namespace {

using manifest::Value;

constexpr int kUnstatedTotal = std::numeric_limits<int>::max();

bool podSucceeded(const Value& pod) { return pod["status"]["phase"].text() == "Succeeded"; }
bool podEnded(const Value& pod) { return podSucceeded(pod) || pod["status"]["phase"].text() == "Failed"; }
bool podDeleted(const Value& pod) { return !pod["metadata"]["deletionTimestamp"].isNull(); }
bool podLives(const Value& pod) { return !podEnded(pod) && !podDeleted(pod); }
// A pod whose gate something other than an admission has lifted waits until it has a node.
bool podWaits(const Value& pod) {
  return podLives(pod) &&
         (hasGate(pod, kAdmissionGate) || (!hasAdditions(pod) && pod["spec"]["nodeName"].text().empty()));
}
bool podRuns(const Value& pod) { return podLives(pod) && !podWaits(pod); }
// It takes one of its pod set's places.
bool podCounts(const Value& pod) { return podLives(pod) || podSucceeded(pod); }

// Pods are read in part, and of a volume only a claim is read whole.
Value templateOfPod(const Value& pod) {
  Value podTemplate = Value::object({{"spec", pod["spec"]}});
  podTemplate.at("spec").erase("volumes");
  for (const Value& volume : pod["spec"]["volumes"].items()) {
    if (!volume["persistentVolumeClaim"].isNull()) podTemplate.at("spec").at("volumes").push(volume);
  }
  if (!pod["metadata"]["labels"].isNull()) podTemplate.at("metadata").at("labels") = pod["metadata"]["labels"];
  for (const auto& [key, value] : decodeSchedulingAnnotations(pod["metadata"]["annotations"])) {
    podTemplate.at("metadata").at("annotations").add(key.str(), value.view());
  }
  removeGate(podTemplate, kAdmissionGate);
  removeGate(podTemplate, kTopologyGate);
  return podTemplate;
}

std::string_view indexLabelOf(const Value& pod) {
  constexpr std::string_view kIndexLabel = "kueue.x-k8s.io/pod-group-pod-index";
  if (!pod["metadata"]["labels"][kIndexLabel].isNull()) return kIndexLabel;
  return pod["metadata"]["annotations"]["kueue.x-k8s.io/pod-group-pod-index-label"].text(kIndexLabel);
}

// This tells whoever made the pod that it did not fail.
Value terminationTarget(const Value& workload) {
  Value condition = Value::object({{"type", "TerminationTarget"}, {"status", "True"}});
  if (isTrue(workload, kEvicted)) {
    const Cause cause = causeOf(workload, kEvicted);
    condition.add("reason", "WorkloadEvictedDueTo" + cause.reason);
    condition.add("message", cause.message);
    condition.add("lastTransitionTime", conditionOf(workload, kEvicted)["lastTransitionTime"]);
  } else {
    condition.add("reason", isDeleted(workload) ? "WorkloadDeleted" : "NotAdmitted");
  }
  return condition;
}

class PodJob final : public QueuedJob {
 public:
  using QueuedJob::QueuedJob;

  bool isGroup() const override { return !label(kGroupNameLabel).empty() || !annotation(kGroupNameLabel).empty(); }

  Value podSets() const override {
    const bool fromFirst = startsFromFirstPod();
    std::map<std::string, Value> roles;
    int missing = total();
    if (missing == kUnstatedTotal) refuse("annotation {} must be a whole number from 1 up", kGroupCountAnnotation);
    for (const Value& pod : objects()) {
      if (!podCounts(pod) || missing == 0) continue;
      checkAgreement(pod);
      Value& podSet = roles[roleOf(pod)];
      if (podSet.isNull()) {
        podSet = Value::object({{"name", roleOf(pod)}, {"template", templateOfPod(pod)}});
        Value request = topologyRequestOf(pod["metadata"]["annotations"]);
        if (!request.isNull()) request.add("podIndexLabel", indexLabelOf(pod));
        if (!request.isNull()) podSet.add("topologyRequest", std::move(request));
      }
      const int64_t count = podSet["count"].integer() + (fromFirst ? missing : 1);
      podSet.at("count") = count;
      missing = fromFirst ? 0 : missing - 1;
    }
    if (missing > 0) refuse("{}", missingPods());
    Value list;
    for (auto& [name, podSet] : roles) list.push(std::move(podSet));
    return list;
  }

  std::string missingPods() const override {
    const int64_t present = std::ranges::count_if(objects(), podCounts);
    if (total() == kUnstatedTotal || present >= (startsFromFirstPod() ? 1 : total())) return {};
    return fmt::format("its pod group has {} of its {} pods", present, total());
  }

  bool lacksPods(const Value& workload) const override {
    if (!isGroup()) return false;
    if (startsFromFirstPod()) return std::ranges::none_of(objects(), podCounts);
    return std::ranges::any_of(vacanciesIn(workload) | std::views::values, [](int64_t pods) { return pods > 0; });
  }

  // Once a pod has been let run, a replacement that does not fit a pod set just stays gated.
  bool matches(const Value& workload) const override {
    const auto asked = workload["spec"]["podSets"].items();
    return holdsQuota(workload) || std::ranges::all_of(objects(), [&](const Value& pod) {
             return !podWaits(pod) || std::ranges::count(asked, roleOf(pod), [](const Value& podSet) {
                                        return podSet["name"].text("main");
                                      }) > 0;
           });
  }

  std::string_view priorityClass() const override { return objects()[0]["spec"]["priorityClassName"].text(); }
  void complete(model::Workload& /*workload*/) const override {}

  bool deleted() const override { return std::ranges::all_of(objects(), podDeleted); }
  bool started() const override { return std::ranges::any_of(objects(), podRuns); }
  bool traceable() const override {
    return std::ranges::none_of(objects(), [](const Value& pod) {
      return podRuns(pod) && pod["metadata"]["annotations"][kWorkloadAnnotation].isNull();
    });
  }
  bool hasActivePods() const override { return started(); }

  bool podsReady(const Value& workload) const override {
    const auto ready = [](const Value& pod) { return podSucceeded(pod) || (podRuns(pod) && isTrue(pod, "Ready")); };
    // A service replaces its pods one by one, and may have changed its size since they were made.
    if (isOfService(workload) && isTrue(workload, kPodsReady)) return true;
    const int needed = resizesInPlace(workload) ? sizeOf(workload, "main") : total();
    return std::ranges::count_if(objects(), ready) >= needed;
  }

  std::optional<Cause> outcome(const Value& workload) const override {
    if (!isGroup()) {
      const Value& status = objects()[0]["status"];
      if (!podEnded(objects()[0])) return std::nullopt;
      return Cause{std::string(status["phase"].text()), std::string(status["message"].text())};
    }
    int64_t succeeded = 0;
    const Value reclaimable = reclaimablePods(workload);
    for (const Value& entry : reclaimable.items()) succeeded += entry["count"].integer();
    const auto endsGroup = [](const Value& pod) {
      return pod["metadata"]["annotations"]["kueue.x-k8s.io/retriable-in-group"].text() == "false";
    };
    const bool givenUp = std::ranges::none_of(objects(), podLives) && std::ranges::any_of(objects(), endsGroup);
    if (serving() || (succeeded < total() && !givenUp)) return std::nullopt;
    return Cause{succeeded < total() ? "Failed" : "Succeeded",
                 fmt::format("Pods succeeded: {}/{}.", succeeded, total())};
  }

  // The count never falls, even if someone removes a pod by force.
  Value reclaimablePods(const Value& workload) const override {
    if (!isGroup() || serving()) return {};
    std::map<std::string, int64_t> counts;
    for (const Value& pod : objects()) {
      if (podSucceeded(pod) && (!podDeleted(pod) || hasFinalizer(pod, kPodFinalizer))) ++counts[roleOf(pod)];
    }
    for (const Value& entry : workload["status"]["reclaimablePods"].items()) {
      int64_t& count = counts[std::string(entry["name"].text())];
      count = std::max(count, entry["count"].integer());
    }
    Value list;
    for (const auto& [name, count] : counts) list.push(Value::object({{"name", name}, {"count", count}}));
    return list;
  }

  std::vector<JobEdit> start(const Value& workload, const std::vector<PodAdditions>& additions) const override {
    if (std::ranges::none_of(objects(), podWaits)) return {};
    Counts places = placesIn(workload);
    for (const Value& pod : objects()) {
      if (podRuns(pod)) --places[roleOf(pod)];
    }
    std::vector<JobEdit> edits;
    for (size_t index = 0; index < objects().size(); ++index) {
      const Value& pod = objects()[index];
      if (!podWaits(pod)) continue;
      const std::string role = roleIn(places, pod);
      if (!places.contains(role) || places[role]-- <= 0) continue;
      const auto added = std::ranges::find(additions, role, &PodAdditions::podSet);
      if (added == additions.end()) continue;
      Value& after = edits.emplace_back(JobEdit{.index = index, .after = pod}).after;
      Value fields = added->fields;
      // The API server lets only a gated pod's node selector and gates change.
      if (!hasGate(pod, kAdmissionGate)) {
        fields.at("spec").erase("nodeSelector");
        fields.at("spec").erase("schedulingGates");
      }
      addTo(after, fields);
      removeGate(after, kAdmissionGate);
      removeGate(after, kTopologyGate);
      if (isGroup()) after.at("metadata").at("annotations").at(kRoleHashAnnotation) = role;
      // A pod that has succeeded must be counted until its group ends.
      if (isGroup() && !serving() && !hasFinalizer(pod, kPodFinalizer))
        after.at("metadata").at("finalizers").push(kPodFinalizer);
    }
    return edits;
  }

  // Deleting cannot be undone, so a pod that no admission let run is left alone.
  std::vector<JobEdit> stop(const Value& workload) const override {
    const bool gatedToo = !workload["metadata"]["deletionTimestamp"].isNull();
    std::vector<JobEdit> edits;
    for (size_t index = 0; index < objects().size() && !workload.isNull(); ++index) {
      const Value& pod = objects()[index];
      const bool letRun = !hasGate(pod, kAdmissionGate) && (hasAdditions(pod) || isTrue(workload, kAdmitted));
      if (!podLives(pod) || !(letRun || gatedToo)) continue;
      edits.push_back(
          {.index = index, .way = JobEdit::Way::AddCondition, .after = terminationTarget(workload), .decisive = false});
      edits.push_back({.index = index, .way = JobEdit::Way::Delete});
    }
    return edits;
  }

  std::vector<JobEdit> release(const Value& workload, bool all) const override {
    std::vector<JobEdit> edits;
    const auto failed = [](const Value& pod) { return podEnded(pod) && !podSucceeded(pod); };
    const bool mayBeReplaced = !all && isGroup() && std::ranges::any_of(objects(), failed);
    Counts vacancies = mayBeReplaced ? vacanciesIn(workload) : Counts();
    for (size_t index = 0; index < objects().size(); ++index) {
      const Value& pod = objects()[index];
      if (!hasFinalizer(pod, kPodFinalizer)) continue;
      const bool replaced = mayBeReplaced && failed(pod) && --vacancies[roleIn(vacancies, pod)] < 0;
      if (!all && !replaced && (!podDeleted(pod) || (podSucceeded(pod) && !serving()))) continue;
      removeFinalizer(edits.emplace_back(JobEdit{.index = index, .after = pod, .decisive = false}).after,
                      kPodFinalizer);
    }
    return edits;
  }

 private:
  using Counts = std::map<std::string, int64_t, std::less<>>;

  // So many more pods each pod set has yet to see succeed.
  Counts placesIn(const Value& workload) const {
    Counts places;
    for (const Value& podSet : workload["spec"]["podSets"].items())
      places[std::string(podSet["name"].text("main"))] = podSet["count"].integer(1);
    const Value reclaimable = reclaimablePods(workload);
    for (const Value& entry : reclaimable.items())
      places[std::string(entry["name"].text())] -= entry["count"].integer();
    return places;
  }

  Counts vacanciesIn(const Value& workload) const {
    Counts places = placesIn(workload);
    for (const Value& pod : objects()) {
      if (podLives(pod)) --places[roleIn(places, pod)];
    }
    return places;
  }

  // The group may have been admitted before its pods were given their role at creation.
  std::string roleIn(const Counts& places, const Value& pod) const {
    std::string role = roleOf(pod);
    return places.contains(role) ? role : shapeOf(pod);
  }

  bool startsFromFirstPod() const { return annotation(kFastAdmissionAnnotation) == "true"; }
  bool serving() const { return annotation(kServingAnnotation) == "true"; }

  int total() const {
    if (!isGroup()) return 1;
    const int pods = parseInteger(annotation(kGroupCountAnnotation)).value_or(0);
    return pods > 0 ? pods : kUnstatedTotal;
  }

  void checkAgreement(const Value& pod) const {
    const Value& metadata = pod["metadata"];
    if (metadata["labels"][kQueueLabel].text() == label(kQueueLabel) &&
        metadata["annotations"][kGroupCountAnnotation].text() == annotation(kGroupCountAnnotation)) {
      return;
    }
    refuse("pods {} and {} of one group differ in {} or {}", objects()[0]["metadata"]["name"].text(),
           metadata["name"].text(), kQueueLabel, kGroupCountAnnotation);
  }

  // Pods that ask the same of a node form one pod set.
  std::string roleOf(const Value& pod) const {
    if (!isGroup()) return "main";
    const Value& metadata = pod["metadata"];
    const std::string_view named = metadata["annotations"][kRoleHashAnnotation].text(
        hasGate(pod, kAdmissionGate) ? "" : metadata["labels"][kPodSetLabel].text());
    return named.empty() ? shapeOf(pod) : std::string(named);
  }

  static std::string shapeOf(const Value& pod) {
    std::string shape;
    for (const auto* list : {"initContainers", "containers"}) {
      for (const Value& container : pod["spec"][list].items()) {
        manifest::appendJson(shape, container["resources"]);
        manifest::appendJson(shape, container["ports"]);
      }
    }
    for (const auto* field : {"nodeSelector", "affinity", "tolerations", "runtimeClassName", "priority", "resources",
                              "topologySpreadConstraints", "overhead", "resourceClaims"}) {
      manifest::appendJson(shape, pod["spec"][field]);
    }
    return sha1Hex(shape).substr(0, 8);
  }
};

}  // namespace

std::unique_ptr<QueuedJob> podJob(std::vector<Value> pods) { return std::make_unique<PodJob>(std::move(pods)); }

}  // namespace muster::dialect::kueue
