#include "sim/loader.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/files.h"
#include "base/limits.h"
#include "base/strings.h"
#include "dialect/core/autoscalers.h"
#include "dialect/core/fields.h"
#include "dialect/core/node.h"
#include "dialect/jobs/job.h"
#include "dialect/kueue/conversion.h"
#include "dialect/kueue/names.h"
#include "dialect/kueue/validation.h"
#include "manifest/json.h"
#include "manifest/reader.h"
#include "sim/node_groups.h"
#include "sim/replay.h"
#include "sim/snapshot_file.h"
#include "sim/trainer.h"
#include "sim/workload_specs.h"

namespace muster::sim {
namespace {

using control::Role;
using manifest::Value;

const control::Kind* kindOf(const Value& object) {
  return control::findKind(object["apiVersion"].text(), object["kind"].text());
}

std::string_view apiGroupOf(const Value& object) {
  const std::string_view apiVersion = object["apiVersion"].text();
  return apiVersion.contains('/') ? apiVersion.substr(0, apiVersion.find('/')) : "";
}

// These would change the result in a real cluster, so skipping them deserves more than a note.
bool bearsOnScheduling(const Value& object) {
  const std::string_view kind = object["kind"].text();
  return apiGroupOf(object) == dialect::kueue::kApiGroup || kind == "SchedulingShard" || kind == "ElasticQuota" ||
         std::ranges::count(control::kinds(), kind, &control::Kind::name) > 0;
}

bool isValidName(std::string_view name) {
  return name.size() <= 253 &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-.") == std::string_view::npos;
}

}  // namespace

std::string nameSuffix(std::string_view prefix, size_t serial) {
  constexpr std::string_view kLetters = "bcdfghjklmnpqrstvwxz";
  size_t number = 0;
  for (const unsigned char letter : prefix) number = (number * 7919 + letter * 104'729) % 1'600'033;
  std::string suffix;
  for (number += serial; number > 0 || suffix.size() < 5; number /= kLetters.size()) {
    suffix.insert(suffix.begin(), kLetters[number % kLetters.size()]);
  }
  return suffix;
}

std::vector<std::pair<std::string, std::string>> Loader::readFiles(const std::vector<std::string>& paths) const {
  std::vector<std::pair<std::string, std::string>> texts;
  KeptInput* kept = input_.kept.get();
  for (const std::string& path : paths) {
    for (const std::string& file : manifest::listInputFiles(path)) {
      const bool known = kept != nullptr && kept->texts.contains(file);
      const std::string& text = texts.emplace_back(file, known ? kept->texts.at(file) : readFile(file)).second;
      if (kept == nullptr || known) continue;
      kept->texts[file] = kept->scope == KeptInput::Scope::All || holdsSnapshot(text) ? text : "";
    }
  }
  return texts;
}

Loader::Loader(Input input, bool asChanges) : input_(std::move(input)) {
  if (input_.leavesOutChanges) input_.nodeGroups.clear();
  // A fault in a flag is found before any file is read.
  for (const std::string& group : input_.nodeGroups) NodeGroup{group};
  std::vector<std::pair<std::string, std::string>> texts = readFiles(input_.paths);
  if (input_.leavesOutChanges) std::erase_if(texts, [](const auto& file) { return !holdsSnapshot(file.second); });
  auto changes = readFiles(input_.changes);
  // With nothing to change, they are the input.
  if (texts.empty() || asChanges ||
      std::ranges::any_of(texts, [](const auto& it) { return holdsSnapshot(it.second); })) {
    std::ranges::move(changes, std::back_inserter(texts));
    changes.clear();
  }
  // A saved snapshot stands in for the live cluster, so the other files are changes to it.
  const auto snapshots =
      std::ranges::stable_partition(texts, [](const auto& file) { return !holdsSnapshot(file.second); });
  if (snapshots.size() > (asChanges ? 0 : 1)) {
    refuse("{} is a snapshot of a cluster, and there is a cluster already",
           manifest::displayName(snapshots.back().first));
  }
  asChanges |= !snapshots.empty();
  scenario_.changesCluster = asChanges && (texts.size() > snapshots.size() || !input_.nodeGroups.empty());
  const auto bearsOnPods = [](const auto& file) {
    return std::ranges::any_of(std::array{"LocalQueue", "LimitRange", "RuntimeClass", "ResourceQuota"},
                               [&](const char* kind) { return file.second.contains(kind); });
  };
  keepsPods_ = asChanges || input_.queuesEverything || std::ranges::any_of(texts, bearsOnPods) ||
               std::ranges::any_of(changes, bearsOnPods);
  for (const auto& [file, text] : changes) {
    if (holdsSnapshot(text)) refuse("{} is a snapshot, which cannot change other files", manifest::displayName(file));
    readInputFile(file, text, /*asChanges=*/true);
  }
  for (auto& [file, text] : texts) {
    holdsSnapshot(text) ? readSnapshot(file, text) : readInputFile(file, std::exchange(text, {}), asChanges);
  }
}

void Loader::readSnapshot(const std::string& file, const std::string& text) {
  try {
    manifest::forEachObject(text, [&](Value object) {
      if (!isSnapshotHeader(object)) return addLive(std::move(object));
      liveTime_ = dialect::decodeTime(object["taken"], 0);
      scenario_.snapshot = std::move(object);
    });
    if (!liveTime_) refuse("it names the version of a snapshot, and lacks a snapshot's first item");
  } catch (const InputError& error) {
    throw error.inFile(manifest::displayName(file));
  }
}

void Loader::readInputFile(const std::string& file, const std::string& text, bool asChanges) {
  const std::string name = manifest::displayName(file);
  try {
    if (file.ends_with(".log") || AttemptLog::isLog(text)) return log_.read(text, name);
    if (FaultTrace::isTrace(text)) return faults_.read(text);
    if (file.ends_with(".csv") || file.ends_with(".CSV") || Traces::startsWithHeader(text)) {
      if (traces_.read(text) == 0) remark(fmt::format("warning: {} holds a header and no row", name));
      return;
    }
    for (const auto& [kind, plural, most] : {std::tuple("Node", "nodes", kMaxNodes), {"Pod", "pods", kMaxPods}}) {
      if (text.size() > most && manifest::leastObjectsOfKind(text, kind) > most)
        refuse("more than {} {}", most, plural);
    }
    bool empty = true;
    manifest::forEachObject(text, [&](Value object) {
      empty = false;
      if (!asChanges && changes_.empty()) return add(std::move(object), name);
      if (apiGroupOf(object) == dialect::kueue::kApiGroup) object = dialect::kueue::toV1beta2(std::move(object));
      if (!asChanges) {
        const std::string key = identify(object);
        mergeChangesInto(object, key);
        return add(std::move(object), name);
      }
      changesByKey_[identify(object)].push_back(changes_.size());
      changes_.push_back({std::move(object), name});
    });
    if (empty) remark(fmt::format("warning: {} holds no object", name));
  } catch (const InputError& error) {
    throw error.inFile(name);
  }
}

std::string Loader::identify(Value& object) {
  const control::Kind* kind = kindOf(object);
  const int line = object.line();
  Value& metadata = object.at("metadata");
  if (metadata["name"].text().empty() && !metadata["generateName"].text().empty()) {
    const std::string prefix(metadata["generateName"].text());
    metadata.at("name") = prefix + nameSuffix(prefix, generatedNames_[prefix]++);
  }
  if (kind != nullptr && metadata["name"].text().empty()) refuseAt(line, "the {} has no metadata.name", kind->name);
  if (kind != nullptr && !kind->namespaced) {
    metadata.erase("namespace");
  } else if (metadata["namespace"].text().empty()) {
    metadata.at("namespace") = input_.defaultNamespace;
  }
  return objectKey(fmt::format("{}.{}", object["kind"].text(), apiGroupOf(object)), metadata["namespace"].text(),
                   metadata["name"].text());
}

void Loader::addLive(Value object) {
  if (input_.history && !outlastsWork(object)) return;
  const std::string key = identify(object);
  if (apiGroupOf(object) == dialect::kueue::kApiGroup) object = dialect::kueue::toV1beta2(std::move(object));
  object.at("metadata").erase("managedFields");
  if (!object["metadata"]["annotations"].isNull()) object.at("metadata").at("annotations").erase(kArriveAtAnnotation);
  try {
    scenario_.observations.note(object);
    if (object["apiVersion"] == "v1" && object["kind"] == "Event") return;
    if (object["kind"] == "Pod" && object["spec"]["schedulerName"].text() == dialect::kPlaceholderScheduler) return;
    add(object, "");
  } catch (const InputError& error) {
    const Value& metadata = object["metadata"];
    remark(fmt::format("warning: {} {}/{}: {}", object["kind"].text(), metadata["namespace"].text(),
                       metadata["name"].text(), error.what()));
    const control::Kind* kind = kindOf(object);
    if (kind != nullptr && kind->role == Role::Pod)
      scenario_.pods.push_back({.pod = dialect::salvagePod(object, error.what())});
    if (kind != nullptr && kind->role == Role::Owner) scenario_.objects.push_back({.kind = kind, .object = object});
  }
  mergeChangesInto(std::move(object), key);
}

// Of an object that is given several times, the first copy is changed.
void Loader::mergeChangesInto(Value object, const std::string& key) {
  const auto changes = changesByKey_.find(key);
  if (changes == changesByKey_.end()) return;
  for (const size_t index : changes->second) {
    manifest::applyMergePatch(object, changes_[index].object);
    changes_[index].object = object;
    changes_[index].merged = true;
  }
  changesByKey_.erase(changes);
}

template <typename Plan>
Plan& Loader::slot(std::vector<Plan>& plans, const std::string& key, Duration arrival) {
  const auto [sighting, isNew] = seen_.try_emplace(key);
  if (!isNew && sighting->second.arrival == arrival) return plans[sighting->second.index];
  sighting->second = {arrival, plans.size()};
  return plans.emplace_back();
}

void Loader::add(Value object, const std::string& file, bool changesLive) {
  const std::string key = identify(object);
  const control::Kind* kind = kindOf(object);
  const Duration arrival = durationAnnotation(object, kArriveAtAnnotation).value_or(0);
  if (arrival > 0 && !changesLive) object.at("metadata").erase("creationTimestamp");
  const auto mention = [&](const Value& time) {
    scenario_.origin = std::max(scenario_.origin, parseTimestamp(time.text()).value_or(0));
  };
  if (kind == nullptr) return addUnlisted(std::move(object), file, arrival);
  mention(object["metadata"]["creationTimestamp"]);
  if (const std::string_view name = object["metadata"]["name"].text(); !file.empty() && !isValidName(name)) {
    // Two names that look the same could then differ, by their Unicode form.
    if (std::ranges::any_of(name, [](unsigned char byte) { return byte > 127; })) {
      refuseAt(object["metadata"]["name"].line(), "metadata.name \"{}\" has characters outside ASCII", name);
    }
    misnamed_.push_back(fmt::format("\"{:.60}\" ({}:{})", name, file, object["metadata"]["name"].line()));
  }

  if (const auto earlier = seen_.find(key); earlier != seen_.end()) {
    const std::string title = fmt::format("{} {}", kind->name, object["metadata"]["name"].text());
    if (kind->role == Role::Pod && earlier->second.arrival != arrival) {
      refuseAt(object.line(), "{} is given twice, with different {}", title, kArriveAtAnnotation);
    }
    if (earlier->second.arrival == arrival && !changesLive) repeated_.push_back(title);
  }
  if (kind->role == Role::Pod) {
    PodPlan plan{.arrival = arrival,
                 .pod = dialect::decodePod(object),
                 .runFor = durationAnnotation(object, kRunForAnnotation).value_or(kNever)};
    addRecovery(plan, object);
    if (arrival > 0) plan.pod.started = 0;
    const bool queued = !object["metadata"]["labels"][dialect::kueue::kQueueLabel].isNull();
    if (queued || plan.pod.spec->gated || (keepsPods_ && !file.empty()))
      plan.source = std::make_shared<const Value>(object);
    scenario_.origin = std::max(scenario_.origin, plan.pod.started);
    if (plan.pod.terminating())
      scenario_.origin = std::max(scenario_.origin, plan.pod.goneBy - plan.pod.spec->gracePeriod);
    slot(scenario_.pods, key, arrival) = std::move(plan);
    if (scenario_.pods.size() > kMaxPods) refuseAt(object.line(), "more than {} pods", kMaxPods);
    return;
  }
  if (kind->role == Role::Node) {
    const Value& drainBy = object["metadata"]["annotations"][dialect::kDrainByAnnotation];
    const std::optional<Duration> drainAfter = file.empty() ? std::nullopt : parseDuration(drainBy.text());
    if (drainAfter) object.at("metadata").at("annotations").at(dialect::kDrainByAnnotation) = formatTimestamp(0);
    NodePlan plan{arrival, dialect::decodeNode(object),
                  durationAnnotation(object, kFailAfterAnnotation).value_or(kNever), drainAfter};
    for (const Value& condition : object["status"]["conditions"].items()) mention(condition["lastHeartbeatTime"]);
    slot(scenario_.nodes, key, arrival) = std::move(plan);
    if (scenario_.nodes.size() > kMaxNodes) refuseAt(object.line(), "more than {} nodes", kMaxNodes);
    return;
  }
  if (kind->group == dialect::kueue::kApiGroup && !file.empty()) {
    object = dialect::kueue::toV1beta2(std::move(object));
    dialect::kueue::validate(object);
  }
  scenario_.limitsPods |= kind->name == "LimitRange" || kind->name == "RuntimeClass" || kind->name == "ResourceQuota";
  if (kind->name == "JobSet") {
    const size_t pods = checkJobSet(object);
    if (!file.empty()) laterPods_[key] = pods;
  } else if (std::optional<WorkloadPlan> workload = decodeWorkload(object)) {
    workload->arrival = arrival;
    workload->settled = file.empty();
    workload->changed = changesLive;
    slot(scenario_.workloads, "workload " + key, arrival) = std::move(*workload);
  } else if (kind->role == Role::Owner && !kind->job->runsAsJobSet() && !file.empty() && !checkOperated(object, key)) {
    unexpanded_[std::string(kind->name)].emplace_back(object["metadata"]["name"].text());
  }
  slot(scenario_.objects, key, arrival) = {arrival, kind, std::move(object), file};
}

void Loader::addUnlisted(Value object, const std::string& file, Duration arrival) {
  const std::string kind(object["kind"].text());
  const std::string withVersion = fmt::format("{} ({})", kind, object["apiVersion"].text());
  const std::string name(object["metadata"]["name"].text());
  if (!file.empty() && !isTrainingRuntime(object) && !checkOperated(object, unlistedKeyOf(object))) {
    if (isForeignWorkload(object)) {
      unexpanded_[withVersion].push_back(name);
    } else if (apiGroupOf(object) == "config.kueue.x-k8s.io") {
      return remark(fmt::format("warning: {}:{}: Kueue's Configuration counts only when given with --config", file,
                                object.line()));
    } else if (bearsOnScheduling(object)) {
      return unapplied_[withVersion].push_back(name);
    } else {
      return skipped_[kind].push_back(name);
    }
  }
  scenario_.objects.push_back({arrival, nullptr, std::move(object), file});
}

// The result is false for a kind whose pods no stand-in makes.
bool Loader::checkOperated(const Value& object, const std::string& key) {
  if (isDaemonSet(object)) return decodeDaemonPod(object).source != nullptr;
  const std::optional<dialect::OperatedJob> job = dialect::operatedJobOf(object);
  if (!job) return false;
  size_t& pods = laterPods_[key] = 0;
  for (const dialect::OperatedPods& set : job->sets) pods += expectedPods(decodeOperatedPods(object, set));
  if (pods > kMaxPods) refuseAt(object.line(), "the {} makes more than {} pods", object["kind"].text(), kMaxPods);
  if (!job->podGroup.isNull()) kindOf(job->podGroup)->translator().decodePodGroup(job->podGroup, 0);
  return true;
}

// A job whose pods or children are in the input is taken as it is, and so is one that a cluster runs already.
void Loader::chooseOperated() {
  std::set<std::string> owners;
  const auto mayBeOperated = [](const ObjectPlan& plan) {
    return plan.kind == nullptr || (plan.kind->role == Role::Owner && plan.kind->custom && plan.kind->name != "JobSet");
  };
  if (std::ranges::none_of(scenario_.objects, mayBeOperated)) return;
  for (const PodPlan& plan : scenario_.pods) {
    const std::string_view space = plan.pod.namespaceName.view();
    owners.insert(objectKey(plan.pod.owner.kind.view(), space, plan.pod.owner.name.view()));
    owners.insert(objectKey("LeaderWorkerSet", space, dialect::labelOf(plan.pod, "leaderworkerset.sigs.k8s.io/name")));
  }
  for (const ObjectPlan& plan : scenario_.objects) {
    const dialect::OwnerReference owner = dialect::decodeController(plan.object["metadata"]);
    if (plan.kind == nullptr || plan.kind->role == Role::Owner || plan.kind->role == Role::PodGroup)
      owners.insert(objectKey(owner.kind.view(), plan.object["metadata"]["namespace"].text(), owner.name.view()));
  }
  for (const ObjectPlan& plan : scenario_.objects | std::views::filter(mayBeOperated)) {
    const Value& metadata = plan.object["metadata"];
    const std::string key =
        objectKey(plan.object["kind"].text(), metadata["namespace"].text(), metadata["name"].text());
    if (owners.contains(key)) continue;
    if (plan.file.empty() && (plan.kind == nullptr || !dialect::isSuspended(*plan.kind->job, plan.object))) continue;
    try {
      if (!checkOperated(plan.object, "")) continue;
    } catch (const InputError&) {
      // It is a cluster's object, which stays as it is.
      continue;
    }
    (isDaemonSet(plan.object) ? scenario_.daemonSets : scenario_.operated)
        .insert(plan.kind == nullptr ? unlistedKeyOf(plan.object) : key);
  }
  laterPods_.erase("");
}

void Loader::addGeneratedNodes() {
  const auto claim = [&](std::string_view name) { return seen_.try_emplace(objectKey("Node.", "", name)).second; };
  for (NodePlan& plan : traces_.takeNodes()) {
    if (!claim(plan.node.name.view())) refuse("node {} is in both a trace and a manifest", plan.node.name.view());
    scenario_.nodes.push_back(std::move(plan));
  }
  size_t added = 0;
  for (const std::string& group : input_.nodeGroups) added += NodeGroup(group).count();
  if (scenario_.nodes.size() + added > kMaxNodes) refuse("the input makes more than {} nodes", kMaxNodes);
  size_t serial = 0;
  for (const std::string& flag : input_.nodeGroups) {
    const NodeGroup group(flag);
    std::vector<Symbol>& names = scenario_.addedNodes.emplace_back(flag).names;
    for (; names.size() < group.count(); ++serial) {
      const std::string name = fmt::format("node-{}", serial);
      if (!claim(name)) continue;
      scenario_.nodes.push_back({.node = group.nodeNamed(name)});
      names.emplace_back(name);
    }
  }
}

// A Deployment's ReplicaSets make no pods of their own: one stand-in does the work of both.
void Loader::foldChildrenIntoParents() {
  TextMap<WorkloadPlan*> parents;
  for (WorkloadPlan& plan : scenario_.workloads) parents.try_emplace(plan.key, &plan);
  for (WorkloadPlan& child : scenario_.workloads) {
    const auto parent = parents.find(child.ownerKey);
    if (parent == parents.end() || !child.key.starts_with("ReplicaSet/") || !child.ownerKey.starts_with("Deployment/"))
      continue;
    parent->second->set.ownerKeys.push_back(std::exchange(child.key, {}));
  }
  std::erase_if(scenario_.workloads, [](const WorkloadPlan& plan) { return plan.key.empty(); });
}

void Loader::remarkOnLeftovers() {
  const std::string skipped =
      joined(skipped_, ", ", [](const auto& it) { return fmt::format("{} {}", it.second.size(), it.first); });
  if (!skipped.empty()) remark("note: skipped what does not bear on scheduling: " + skipped);
  if (!misnamed_.empty())
    remark("warning: a cluster takes only names of a-z, 0-9, - and ., unlike " + someOf(misnamed_));
  if (!repeated_.empty()) remark("note: given more than once, so the last one counts: " + someOf(repeated_));
  for (const auto& [kind, names] : unexpanded_) {
    remark(fmt::format("warning: cannot expand {} {} into pods; only pods that are in the input count", kind,
                       someOf(names)));
  }
  for (const auto& [kind, names] : unapplied_) {
    remark(fmt::format("warning: {} {} is not simulated, and may change the result in a real cluster", kind,
                       someOf(names)));
  }
  const auto provisions = [](const ObjectPlan& plan) {
    return plan.kind != nullptr && plan.kind->name == "AdmissionCheck";
  };
  if (scenario_.nodes.empty() && !liveTime_ && std::ranges::none_of(scenario_.objects, provisions)) {
    remark("note: the input has no nodes; add some with --nodes 4:cpu=64,memory=512Gi,nvidia.com/gpu=8");
  }
}

Scenario Loader::finish() {
  for (Change& change : changes_) {
    try {
      add(std::move(change.object), change.file, change.merged);
    } catch (const InputError& error) {
      throw error.inFile(change.file);
    }
  }
  addGeneratedNodes();
  foldChildrenIntoParents();
  chooseOperated();
  scenario_.ofCluster = liveTime_.has_value();
  if (liveTime_) scenario_.origin = std::max(scenario_.origin, *liveTime_);
  for (const std::string& warning : log_.warnings()) remark(warning);
  addReplay(log_.take(), scenario_);
  if (input_.history) addReplay(*input_.history, scenario_);

  constexpr int64_t kTraceNodeGpus = 8;
  int64_t clusterGpus = 0;
  int64_t mostGpus = 0;
  for (const NodePlan& plan : scenario_.nodes) {
    const int64_t gpus = std::min<int64_t>(model::amountOf(plan.node.allocatable, model::kGpu), 1 << 20);
    clusterGpus += gpus;
    mostGpus = std::max(mostGpus, gpus);
  }
  if (input_.inflate > 0) traces_.inflate(input_.inflate, input_.seed, clusterGpus);
  const size_t manifestPods = scenario_.pods.size();
  traces_.movePodsTo(scenario_, input_.defaultNamespace,
                     mostGpus > 0 ? std::min(mostGpus, kTraceNodeGpus) : kTraceNodeGpus);
  for (size_t index = manifestPods; index < scenario_.pods.size(); ++index) {
    const dialect::Pod& pod = scenario_.pods[index].pod;
    if (seen_.try_emplace(objectKey("Pod.", pod.namespaceName.view(), pod.name)).second) continue;
    refuse("pod {} of a trace has the name of another pod", pod.name);
  }

  size_t pods = scenario_.pods.size();
  for (const WorkloadPlan& plan : scenario_.workloads) pods += plan.settled ? 0 : expectedPods(plan);
  for (const auto& [key, count] : laterPods_) pods += count;
  pods += scenario_.daemonSets.size() * scenario_.nodes.size();
  if (pods > kMaxPods) refuse("the input makes more than {} pods", kMaxPods);
  faults_.addTo(scenario_.nodes);
  remarkOnLeftovers();
  return std::move(scenario_);
}

}  // namespace muster::sim
