#include "sim/takeover.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/strings.h"
#include "dialect/core/fields.h"
#include "dialect/dra/claim.h"
#include "dialect/jobset/job_set.h"
#include "dialect/kueue/conversion.h"
#include "dialect/kueue/enqueue.h"
#include "dialect/kueue/names.h"
#include "dialect/kueue/queue_objects.h"
#include "dialect/kueue/queued_job.h"
#include "dialect/native/pod_group.h"
#include "dialect/provisioning/request.h"
#include "sim/result.h"

namespace muster::sim {
namespace {

using control::Role;
using manifest::Value;
using Complaints = std::set<std::string>;

bool isOver(const Value& object) {
  const Value& status = object["status"];
  const auto holds = [&](std::string_view type) { return dialect::isTrue(object, type); };
  return status["phase"] == "Succeeded" || status["phase"] == "Failed" ||
         std::ranges::any_of(
             std::initializer_list<std::string_view>{"Complete", "Completed", "Succeeded", "Failed", "Finished"},
             holds);
}

// A pod, and every pod template wherever its kind keeps it.
void examinePods(const Value& value, Complaints& complaints) {
  if (value.isArray()) {
    for (const Value& item : value.items()) examinePods(item, complaints);
  } else if (value.isObject() && value["spec"].isObject() && value["spec"]["containers"].isArray()) {
    Value pod = value;
    pod.at("spec").erase("schedulingGates");
    complaints.insert(dialect::decodePod(pod).spec->obstacle);
  } else if (value.isObject()) {
    for (const auto& [name, member] : value.members()) examinePods(member, complaints);
  }
}

void examineWork(const control::Kind& kind, const Value& object, Complaints& complaints) {
  namespace kueue = dialect::kueue;
  const bool queued = kind.name == "Workload" || !object["metadata"]["labels"][kueue::kQueueLabel].isNull();
  examinePods(object, complaints);
  if (kind.name == "JobSet") {
    const dialect::jobset::JobSet set = dialect::jobset::decode(object);
    if (set.foreignManager.empty()) complaints.insert(set.unsupported);
  }
  if (!queued) return;
  complaints.insert(kueue::unsupportedAnnotation(object));
  if (!object["spec"]["preemptionGates"].items().empty()) complaints.insert("spec.preemptionGates is not supported");
  if (const dialect::JobKind* jobKind = dialect::findQueueableKind(kind.group, kind.name))
    kueue::suspendableJob(*jobKind, object)->podSets();
}

void examineKueue(std::string_view kind, const Value& object, Complaints& complaints) {
  namespace kueue = dialect::kueue;
  if (kind == "ClusterQueue") complaints.insert(kueue::decodeClusterQueue(object).unsupported);
  if (kind == "Cohort") kueue::decodeCohort(object);
  if (kind == "LocalQueue") kueue::decodeLocalQueue(object);
  if (kind == "ResourceFlavor") kueue::decodeFlavor(object);
  if (kind == dialect::provisioning::kConfigKind) dialect::provisioning::decodeConfig(object);
  if (kind == "AdmissionCheck" && object["spec"]["controllerName"] == "kueue.x-k8s.io/multikueue")
    complaints.insert("MultiKueue is not supported: muster uses one cluster");
}

void examineDevices(std::string_view kind, const Value& object, Complaints& complaints) {
  namespace dra = dialect::dra;
  if (kind == "DeviceClass") complaints.insert(dra::decodeDeviceClass(object).problem);
  if (kind == "ResourceClaim") complaints.insert(dra::decodeClaimSpec(object["spec"]).problem);
  if (kind == "ResourceClaimTemplate") complaints.insert(dra::decodeClaimSpec(object["spec"]["spec"]).problem);
  if (kind != "ResourceSlice") return;
  for (const dra::Device& device : dra::decodeSlice(object).devices) {
    if (!device.unsupported.empty())
      complaints.insert(fmt::format("a device with {} is not supported", device.unsupported.view()));
  }
}

Complaints complaintsOf(const control::Kind& kind, const Value& object) {
  Complaints complaints;
  const auto ofQueue = [&](const dialect::QueueSpec& queue) { complaints = {queue.problem, queue.notice}; };
  const auto ofGroup = [&](const dialect::GroupSpec& group) { complaints = {group.obstacle, group.notice}; };
  try {
    if (kind.role == Role::Queue) ofQueue(kind.translator().decodeQueue(object, 0));
    if (kind.role == Role::PodGroup) ofGroup(kind.translator().decodePodGroup(object, 0));
    if (kind.role == Role::NativeGroup)
      complaints.insert(
          dialect::native::decodeGroup(object, kind.name == dialect::native::kCompositeKind, 0).policy.obstacle);
    if (kind.role == Role::Attachment) examineDevices(kind.name, object, complaints);
    if (kind.group == dialect::kueue::kApiGroup) examineKueue(kind.name, dialect::kueue::toV1beta2(object), complaints);
    const bool isWork = kind.role == Role::Pod || kind.role == Role::Owner || kind.name == "Workload";
    if (isWork && !isOver(object)) examineWork(kind, object, complaints);
  } catch (const InputError& error) {
    complaints.insert(error.what());
  }
  complaints.erase("");
  return complaints;
}

}  // namespace

Finding Finding::about(const Value& object, std::string message) {
  const Value& metadata = object["metadata"];
  return {std::move(message), std::string(object["kind"].text()), std::string(metadata["namespace"].text()),
          std::string(metadata["name"].text())};
}

std::string Finding::title() const { return titleOf(kind, namespaceName, name); }

std::vector<Finding> unsupportedIn(const Value& object) {
  const control::Kind* kind = control::findKind(object["apiVersion"].text(), object["kind"].text());
  if (kind == nullptr) return {};
  Complaints complaints = complaintsOf(*kind, object);
  if (complaints.empty()) return {};
  // A decoder names only the first field that it does not know.
  Value rest = object;
  for (const auto& [field, value] : object["spec"].members()) {
    if (!complaints.contains(fmt::format("spec.{} is not supported", field))) continue;
    rest.at("spec").erase(field);
    complaints.merge(complaintsOf(*kind, rest));
  }
  std::vector<Finding> findings;
  const dialect::OwnerReference owner = dialect::decodeController(object["metadata"]);
  for (const std::string& complaint : complaints) {
    Finding& finding = findings.emplace_back(Finding::about(object, complaint));
    if (kind->role != Role::Pod || owner.kind.empty()) continue;
    finding.kind = owner.kind.str();
    finding.name = owner.name.str();
  }
  return findings;
}

std::unique_ptr<Simulation> rehearseTakeover(Scenario scenario, control::Options options) {
  auto simulation = std::make_unique<Simulation>(std::move(scenario), std::move(options));
  simulation->cluster().forgetRunTimes();
  simulation->run(kTakeoverHorizon);
  return simulation;
}

std::vector<Move> movesOf(Simulation& simulation) {
  std::vector<Move> moves;
  for (const Event& event : simulation.cluster().events()) {
    if (event.type == Event::Type::Admit) {
      moves.push_back({"admit", event.namespaceName.str(), event.workload.str(), event.queue.str()});
    } else if (event.type == Event::Type::Bind || event.type == Event::Type::Evict) {
      const SlimPod& pod = event.pod->pod;
      moves.push_back({event.type == Event::Type::Bind ? "start" : "evict", pod.namespaceName.str(), pod.name,
                       event.pod->queue.str(), pod.node.str(), event.message.str()});
    }
  }
  for (const PodResult& pod : listPods(simulation)) {
    if (pod.phase != dialect::PodPhase::Pending || !pod.node.empty()) continue;
    moves.push_back({"leave waiting", pod.namespaceName.str(), pod.name, pod.queue.str(), "", pod.message.str()});
  }
  return moves;
}

std::string withoutLevel(std::string_view remark) { return std::string(remark.substr(remark.find(": ") + 2)); }

}  // namespace muster::sim
