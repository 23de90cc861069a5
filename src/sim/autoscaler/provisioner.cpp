#include "sim/autoscaler/provisioner.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/sha1.h"
#include "base/text.h"
#include "dialect/core/fields.h"
#include "dialect/core/node.h"
#include "dialect/kueue/workload_status.h"
#include "dialect/provisioning/request.h"
#include "sim/autoscaler/packing.h"

namespace muster::sim {
namespace {

using manifest::Value;
namespace provisioning = dialect::provisioning;

// GKE's names and times.
constexpr std::string_view kRequestIdDetail = "ResizeRequestName";
constexpr std::string_view kCheckCapacityClass = "check-capacity.autoscaling.x-k8s.io";
constexpr Duration kBookingTime = 10 * kMinute;

Value nodeToMeasure(const std::string& name, const model::Needs& needs) {
  Value labels = Value::object({{"kubernetes.io/hostname", name}, {std::string(kProvisionedLabel), "true"}});
  if (needs.nodes.required && !needs.nodes.required->empty()) {
    using enum model::Requirement::Operator;
    for (const model::Requirement& wanted : needs.nodes.required->front().labels) {
      if (wanted.op == In && !wanted.values.empty()) labels.at(wanted.key.view()) = wanted.values.front().view();
      if (wanted.op == Exists) labels.at(wanted.key.view()) = "true";
    }
  }
  for (const auto& [key, value] : needs.nodes.selector) labels.at(key.view()) = value.view();
  Value capacity = Value::object({{"pods", "1"}});
  for (const auto& [resource, value] : needs.requests) {
    capacity.at(resource.view()) = fmt::format("{}{}", value, resource.view() == model::kCpu ? "m" : "");
  }
  return Value::object({{"apiVersion", "v1"},
                        {"kind", "Node"},
                        {"metadata", Value::object({{"name", name}, {"labels", labels}})},
                        {"status", Value::object({{"capacity", capacity}})}});
}

}  // namespace

Provisioner::Provisioner(Options options) : options_(std::move(options)) {
  std::ranges::stable_sort(options_.pools, std::greater(), &Pool::queued);
  for (const Pool& pool : options_.pools) samples_.push_back(dialect::decodeNode(pool.node(pool.first)));
}

void Provisioner::apply(const Value& object) {
  const Value& metadata = object["metadata"];
  const Key key(metadata["namespace"].text("default"), metadata["name"].text());
  if (object["kind"] == "PodTemplate") {
    templates_[key] = dialect::decodePod(object["template"], key.first).spec->needs;
  } else if (object["kind"] == provisioning::kRequestKind) {
    const auto shows = [&](std::string_view type) { return dialect::isTrue(object, type); };
    const Phase shown = shows(provisioning::kFailed) || shows(provisioning::kCapacityRevoked) ? Phase::Over
                        : shows(provisioning::kBookingExpired)                                ? Phase::Expired
                        : shows(provisioning::kProvisioned)                                   ? Phase::Provisioned
                                                                                              : Phase::New;
    // So that step() meets nothing that it cannot read.
    for (const Value& podSet : object["spec"]["podSets"].items()) {
      podSet["podTemplateRef"]["name"].text();
      dialect::decodeCount(podSet["count"], "count", 1);
    }
    for (const auto& [name, value] : object["spec"]["parameters"].members()) value.text();
    const std::string id =
        "resize-" + sha1Hex(fmt::format("{}/{}/{}", key.first, key.second, metadata["uid"].text())).substr(0, 10);
    Request& request = requests_[key];
    if (request.id != id) request = {.id = id};
    if (shown > request.phase) {
      request.phase = shown;
      request.since = dialect::kueue::changedAt(object, provisioning::kProvisioned);
      request.object = object;
    } else if (request.object.isNull()) {
      request.object = object;
    }
  } else {
    return;
  }
  nextStep_ = 0;
}

void Provisioner::remove(std::string_view kind, std::string_view namespaceName, std::string_view name) {
  const Key key(namespaceName, name);
  if (kind == "PodTemplate") templates_.erase(key);
  if (kind == provisioning::kRequestKind && requests_.erase(key) > 0) nextStep_ = 0;
}

void Provisioner::setNode(model::Node node) {
  Node& known = nodes_[node.name.str()];
  if (!known.seen || known.node != node) nextStep_ = 0;
  known.node = std::move(node);
  known.seen = true;
}

void Provisioner::removeNode(const Symbol& name) {
  if (nodes_.erase(name.str()) > 0) nextStep_ = 0;
}

void Provisioner::setPod(const dialect::Pod& pod) {
  removePod(pod.namespaceName, pod.name);
  const Key key(pod.namespaceName.view(), pod.name);
  if (pod.finished()) return;
  if (!pod.node.empty()) {
    charge(bound_[key] = {pod.node, pod.spec->needs}, 1);
  } else if (!pod.unschedulableMessage.empty() && !pod.terminating() && pod.spec->obstacle.empty()) {
    unschedulable_[key] = pod.spec->needs;
  }
}

void Provisioner::removePod(const Symbol& namespaceName, std::string_view name) {
  const Key key(namespaceName.view(), name);
  unschedulable_.erase(key);
  if (const auto gone = bound_.extract(key)) charge(gone.mapped(), -1);
  nextStep_ = 0;
}

void Provisioner::charge(const Pod& pod, int sign) {
  model::Resources& used = used_[pod.node.str()];
  Packing::addUse(used, *pod.needs, sign);
  if (model::amountOf(used, model::kPods) == 0) used_.erase(pod.node.str());
}

Provisioner::Step Provisioner::step(Time now) {
  now_ = now;
  nextStep_ = kNever;
  for (auto& [key, request] : requests_) {
    if (!isMeantForUs(key, request)) continue;
    const Value before = request.object["status"];
    advance(request);
    if (request.object["status"] == before) continue;
    Value patch = Value::object({{"status", request.object["status"]}});
    if (const Value& uid = request.object["metadata"]["uid"]; !uid.isNull()) patch.at("metadata").add("uid", uid);
    step_.answers.push_back({key.first, key.second, std::move(patch)});
  }
  growForPods();
  shrink();
  return std::exchange(step_, {});
}

bool Provisioner::isMeantForUs(const Key& key, const Request& request) const {
  if (options_.taintKey.empty()) return true;
  return std::ranges::all_of(request.object["spec"]["podSets"].items(), [&](const Value& podSet) {
    const auto found = templates_.find(Key(key.first, podSet["podTemplateRef"]["name"].text()));
    if (found == templates_.end()) return false;
    return std::ranges::count(found->second->nodes.tolerations, options_.taintKey, &model::Toleration::key) > 0;
  });
}

bool Provisioner::isDue(Time at) {
  if (at > now_) nextStep_ = std::min(nextStep_, at);
  return at <= now_;
}

void Provisioner::setCondition(Request& request, std::string_view type, bool holds, std::string_view reason,
                               const std::string& message) {
  dialect::kueue::setCondition(request.object, type, holds, {std::string(reason), message}, now_);
}

void Provisioner::advance(Request& request) {
  if (request.phase == Phase::New) {
    request.phase = Phase::Accepted;
    request.since = now_;
    request.doomed = options_.refusals > 0;
    if (request.doomed) --options_.refusals;
    setCondition(request, provisioning::kAccepted, true, "SuccessfullyQueued", "The request is queued");
    setCondition(request, provisioning::kProvisioned, false, "NotProvisioned", "Waiting for nodes");
  }
  if (request.phase == Phase::Accepted && isDue(request.since + options_.delay)) provision(request);
  if (request.phase == Phase::Provisioned && isDue(request.since + kBookingTime)) {
    request.phase = Phase::Expired;
    setCondition(request, provisioning::kBookingExpired, true, "CapacityReservationTimeExpired",
                 "Idle nodes are no longer kept");
  }
  const auto limit = dialect::parseInteger(request.object["spec"]["parameters"]["maxRunDurationSeconds"].text());
  const bool holdsNodes = (request.phase == Phase::Provisioned || request.phase == Phase::Expired) &&
                          request.object["spec"]["provisioningClassName"] != kCheckCapacityClass;
  if (holdsNodes && limit && isDue(request.since + *limit * kSecond)) {
    request.phase = Phase::Over;
    setCondition(request, provisioning::kCapacityRevoked, true, "CapacityRevoked",
                 fmt::format("The nodes were granted for {}", formatDuration(*limit * kSecond)));
  }
}

void Provisioner::provision(Request& request) {
  const auto refuseRequest = [&](std::string_view reason, const std::string& message) {
    request.phase = Phase::Over;
    setCondition(request, provisioning::kFailed, true, reason, message);
  };
  if (request.doomed) return refuseRequest("ResourcePoolExhausted", "The provisioner was told to refuse this request");
  std::vector<Demand> demands;
  for (const Value& podSet : request.object["spec"]["podSets"].items()) {
    const Key key(request.object["metadata"]["namespace"].text("default"), podSet["podTemplateRef"]["name"].text());
    const auto found = templates_.find(key);
    if (found == templates_.end()) {
      return setCondition(request, provisioning::kProvisioned, false, "NotProvisioned",
                          "There is no PodTemplate " + key.second);
    }
    demands.push_back({found->second, podSet["count"].integer(1)});
  }
  if (request.object["spec"]["provisioningClassName"] == kCheckCapacityClass) return checkCapacity(request, demands);

  if (options_.pools.empty()) {
    int serial = 0;
    for (const auto& [needs, count] : demands) {
      for (int64_t n = 0; n < count; ++n) {
        const std::string name = fmt::format("{}-{}", request.id, serial++);
        if (!nodes_.contains(name)) addNode(nodeToMeasure(name, *needs), request.id);
      }
    }
  } else {
    Packing packing(*this, Packing::Growth::ForRequest);
    packing.offerNodesOf(request.id);
    if (!packing.place(demands)) {
      if (Packing(*this, Packing::Growth::FromEmpty).place(demands)) {
        return setCondition(request, provisioning::kProvisioned, false, "NotProvisioned",
                            "Waiting for room in the node pools");
      }
      return refuseRequest("NoNodePool", "The node pools could never hold these pods");
    }
    packing.addNodes(request.id);
  }
  int64_t nodes = 0;
  for (const auto& [name, known] : nodes_) {
    if (dialect::valueOf(known.node.labels, kNodeRequestLabel) != request.id) continue;
    if (!known.seen) return;
    ++nodes;
  }
  request.object.at("status").at("provisioningClassDetails").at(kRequestIdDetail) = request.id;
  grant(request, "Provisioned " + counted(nodes, "node"));
}

void Provisioner::checkCapacity(Request& request, const std::vector<Demand>& demands) {
  Packing packing(*this, Packing::Growth::None);
  packing.offerNodesOf("");
  if (packing.place(demands)) return grant(request, "The cluster has room");
  setCondition(request, provisioning::kProvisioned, false, "CapacityIsNotFound",
               "The cluster has no room for these pods");
}

void Provisioner::grant(Request& request, const std::string& message) {
  request.phase = Phase::Provisioned;
  request.since = now_;
  setCondition(request, provisioning::kProvisioned, true, "Provisioned", message);
}

void Provisioner::addNode(Value object, std::string_view requestId) {
  if (!requestId.empty()) object.at("metadata").at("labels").at(kNodeRequestLabel) = requestId;
  nodes_[std::string(object["metadata"]["name"].text())] = {dialect::decodeNode(object), false};
  step_.newNodes.push_back(std::move(object));
}

void Provisioner::growForPods() {
  const Time planned = std::exchange(growAt_, kNever);
  if (unschedulable_.empty() || std::ranges::all_of(options_.pools, &Pool::queued)) return;
  std::vector<Demand> demands;
  for (const auto& [key, needs] : unschedulable_) {
    if (demands.empty() || demands.back().needs != needs) demands.push_back({needs});
    ++demands.back().count;
  }
  Packing packing(*this, Packing::Growth::ForPods);
  packing.offerNodesOf("");
  packing.place(demands);
  packing.keepNodesInUse();
  if (!packing.needsNodes()) return;
  const Time due = std::min(planned, now_ + options_.delay);
  if (isDue(due)) return packing.addNodes("");
  growAt_ = due;
}

const Provisioner::Pool* Provisioner::poolOf(std::string_view node) const {
  const auto found = std::ranges::find_if(options_.pools, [&](const Pool& pool) {
    return node.starts_with(pool.prefix) && dialect::parseInteger(node.substr(pool.prefix.size())).value_or(-1) >= 0;
  });
  return found != options_.pools.end() ? &*found : nullptr;
}

void Provisioner::shrink() {
  std::map<std::string_view, Phase> phases;
  for (const auto& [key, request] : requests_) phases.emplace(request.id, request.phase);
  std::vector<std::string> going;
  std::set<const Pool*> staying;
  for (auto& [name, known] : nodes_) {
    if (!known.seen || known.leaving || dialect::valueOf(known.node.labels, kProvisionedLabel) != "true") continue;
    const Pool* pool = poolOf(name);
    if (pool == nullptr && !options_.pools.empty()) continue;
    const std::string_view id = dialect::valueOf(known.node.labels, kNodeRequestLabel);
    const auto request = phases.find(id);
    const bool booked = request != phases.end() && request->second < Phase::Expired;
    const bool revoked = request != phases.end() && request->second == Phase::Over;
    // No pod will ask for the label of a request that is gone.
    const Duration patience = !id.empty() && request == phases.end() ? 0 : options_.scaleDownAfter;
    const bool wanted = std::exchange(known.awaited, false) || booked || used_.contains(name);
    known.idleSince = wanted ? kNever : std::min(known.idleSince, now_);
    if (revoked || (!wanted && isDue(known.idleSince + patience))) {
      going.push_back(name);
    } else {
      staying.insert(pool);
    }
  }
  for (const std::string& name : going) {
    if (const Pool* pool = poolOf(name); pool != nullptr && pool->whole && staying.contains(pool)) continue;
    nodes_.at(name).leaving = true;
    step_.removedNodes.emplace_back(name);
  }
}

}  // namespace muster::sim
