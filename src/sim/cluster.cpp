#include "sim/cluster.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/limits.h"
#include "base/strings.h"
#include "dialect/kueue/names.h"
#include "sim/autoscaler/provisioner.h"
#include "sim/pod_admitter.h"

namespace muster::sim {

using dialect::PodPhase;

namespace {

// What the scheduler and the kubelet would have written.
void showProgress(const dialect::Pod& pod, manifest::Value& object) {
  using manifest::Value;
  Value status = Value::object({{"phase", nameOf(pod.phase)}});
  if (!pod.nominatedNode.empty()) status.add("nominatedNodeName", pod.nominatedNode.view());
  for (const auto& [use, claim] : pod.claimNames) {
    if (use.view() == dialect::kExtendedClaimUse) {
      status.at("extendedResourceClaimStatus").at("resourceClaimName") = claim.view();
    } else {
      status.at("resourceClaimStatuses")
          .push(Value::object({{"name", use.view()}, {"resourceClaimName", claim.view()}}));
    }
  }
  if (pod.terminating()) object.at("metadata").at("deletionTimestamp") = formatMicroTimestamp(pod.goneBy);
  if (!pod.node.empty()) {
    const std::string started = formatMicroTimestamp(pod.started);
    object.at("spec").at("nodeName") = pod.node.view();
    status.add("startTime", started);
    status.at("conditions").push(Value::object({{"type", "Ready"}, {"status", pod.finished() ? "False" : "True"}}));
    if (pod.boundByMuster) object.at("metadata").at("annotations").at(dialect::kBoundAtAnnotation) = started;
  }
  if (pod.end && pod.end->exitCode) {
    const Value stop = Value::object({{"exitCode", *pod.end->exitCode},
                                      {"reason", pod.end->reason.view()},
                                      {"finishedAt", formatMicroTimestamp(pod.end->at)}});
    status.at("containerStatuses").push(Value::object({{"state", Value::object({{"terminated", stop}})}}));
  } else if (pod.end) {
    status.add("reason", pod.end->reason.view());
  }
  const std::string devices = joined(pod.gpus, ",", [](int device) { return std::to_string(device); });
  if (!devices.empty()) object.at("metadata").at("annotations").at(dialect::kGpusAnnotation) = devices;
  object.at("status") = std::move(status);
}

}  // namespace

manifest::Value SimPod::asOwner() const {
  return manifest::Value::object(
      {{"apiVersion", "v1"}, {"kind", "Pod"}, {"name", pod.name}, {"uid", pod.rest().uid}, {"controller", true}});
}

std::string_view nameOf(PodPhase phase) {
  return std::array{"Pending", "Running", "Succeeded", "Failed"}[static_cast<size_t>(phase)];
}

Time Cluster::nextEnd() {
  for (; !timers_.empty(); timers_.pop()) {
    const Timer& timer = timers_.top();
    const SimPod& pod = pods_[timer.serial];
    if ((timer.cause == Timer::Cause::Done || timer.cause == Timer::Cause::Fault) && !knowsRunTimes_) continue;
    if (pod.live() && pod.pod.terminating() == (timer.cause == Timer::Cause::GraceOver)) return timer.at;
  }
  return kNever;
}

void Cluster::advanceTo(Time time) {
  now_ = time;
  while (nextEnd() <= now_) {
    const Timer timer = timers_.top();
    timers_.pop();
    if (const Symbol& node = pods_[timer.serial].pod.node; isSilent(node)) {
      parked_[node].push_back(timer);
    } else if (timer.cause == Timer::Cause::GraceOver) {
      erase(pods_[timer.serial]);
    } else {
      end(pods_[timer.serial], timer.cause);
    }
  }
}

void Cluster::setNode(const model::Node& node, Duration failsPodsAfter) {
  faultyNodes_.erase(node.name);
  if (failsPodsAfter != kNever) faultyNodes_[node.name] = failsPodsAfter;
  if (!node.ready) {
    parked_.try_emplace(node.name);
  } else if (isSilent(node.name)) {
    for (const Timer& timer : parked_[node.name]) timers_.push({now_, timer.cause, timer.serial});
    parked_.erase(node.name);
  }
  gpus_.setNode(node);
  controller_.setNode(node);
  for (StandIn* standIn : standIns_) standIn->nodeChanged(node.name, &node);
  if (provisioner_ != nullptr) provisioner_->setNode(node);
}

void Cluster::removeNode(const Symbol& name) {
  gpus_.removeNode(name);
  controller_.removeNode(name);
  for (StandIn* standIn : standIns_) standIn->nodeChanged(name, nullptr);
  if (provisioner_ != nullptr) provisioner_->removeNode(name);
}

std::string Cluster::admit(PodPlan& plan) { return admitter_ != nullptr ? admitter_->admit(plan) : ""; }

bool Cluster::takeEasing() { return admitter_ != nullptr && admitter_->takeEasing(); }

SimPod& Cluster::create(PodPlan plan) {
  if (pods_.size() >= kMaxPods) refuse("the run makes more than {} pods; end it sooner with --until", kMaxPods);
  pods_.push_back({.serial = pods_.size(),
                   .pod = SlimPod(std::move(plan.pod), pods_.empty() ? nullptr : &pods_.back().pod),
                   .runFor = plan.runFor,
                   .deletedAtEnd = plan.deletedAtEnd,
                   .runsOnce = plan.runsOnce});
  SimPod& made = pods_.back();
  if (plan.recovery) made.work = std::make_unique<PodWork>(*plan.recovery);
  SlimPod& pod = made.pod;
  if (pod.created == 0) pod.created = now_;
  if (!byName_.insert(&made).second) {
    refuse("pod {}/{} of the input has the name of one that a workload made", pod.namespaceName.view(), pod.name);
  }
  if (plan.source && (pod.spec->gated || webhook_.mayConcern(pod.namespaceName, (*plan.source)["metadata"])))
    keepWhole(made, *plan.source);
  for (StandIn* standIn : standIns_) standIn->podCreated(made);
  if (made.holdsNode()) {
    if (pod.started == 0) pod.started = now_;
    start(made);
  }
  if (made.live() && pod.terminating()) timers_.push({pod.goneBy, Timer::Cause::GraceOver, made.serial});
  publish(made);
  return made;
}

void Cluster::keepWhole(SimPod& pod, const manifest::Value& source) {
  using manifest::Value;
  const dialect::Pod known = pod.pod.whole();
  const bool isNew = known.uid.empty() && known.node.empty();
  Value object = source;
  object.at("apiVersion") = "v1";
  object.at("kind") = "Pod";
  object.at("spec").at("schedulerName") = known.spec->schedulerName.view();
  Value& metadata = object.at("metadata");
  metadata.at("name") = known.name;
  metadata.at("namespace") = known.namespaceName.view();
  metadata.at("creationTimestamp") = formatMicroTimestamp(known.created);
  for (const model::Label& label : known.labels ? *known.labels : model::Labels())
    metadata.at("labels").at(label.key.view()) = label.value.view();
  if (!known.owner.kind.empty() && metadata["ownerReferences"].isNull()) {
    metadata.at("ownerReferences")
        .push(Value::object({{"apiVersion", known.owner.apiVersion.view()},
                             {"kind", known.owner.kind.view()},
                             {"name", known.owner.name.view()},
                             {"uid", known.owner.uid.view()},
                             {"controller", true}}));
  }
  if (isNew) webhook_.intercept(object);
  if (!known.spec->gated && object["metadata"]["labels"][dialect::kueue::kQueueLabel].isNull() &&
      object["spec"]["schedulingGates"].isNull()) {
    return;
  }
  pod.object = &store_.add(control::kindFor(control::Role::Pod), std::move(object));
  pod.object->pinned = true;
  reread(pod);
}

void Cluster::reread(SimPod& pod) {
  dialect::Pod read = dialect::decodePod(pod.object->value());
  if (read.uid != pod.pod.rest().uid) pod.pod.editRest().uid = std::move(read.uid);
  pod.pod.labels = std::move(read.labels);
  pod.pod.spec = std::move(read.spec);
  for (StandIn* standIn : standIns_) standIn->podChanged(pod);
}

void Cluster::publish(SimPod& pod) {
  for (StandIn* standIn : standIns_) standIn->podChanged(pod);
  dialect::Pod whole = pod.pod.whole();
  if (provisioner_ != nullptr) provisioner_->setPod(whole);
  if (pod.object == nullptr) return controller_.setPod(std::move(whole));
  showProgress(whole, pod.object->edit());
  store_.commit(*pod.object);
}

SimPod* Cluster::find(const Symbol& namespaceName, std::string_view name) {
  const auto found = byName_.find(ByName::Name(namespaceName, name));
  return found == byName_.end() ? nullptr : *found;
}

void Cluster::countClaimedGpus() {
  for (SimPod* pod : std::exchange(newClaimants_, {})) {
    if (pod->holdsNode())
      gpus_.addClaimed(pod->pod.node, controller_.claimedGpus(pod->pod.namespaceName, pod->pod.name), pod->gpus);
  }
}

void Cluster::start(SimPod& pod) {
  pod.pod.phase = PodPhase::Running;
  pod.gpus = gpus_.take(pod.pod.node, *pod.pod.spec->needs, pod.pod.rest().gpus);
  if (!pod.pod.spec->claims.empty()) newClaimants_.push_back(&pod);
  pod.leftAt = kNever;
  const Duration limit = pod.pod.spec->timeLimit;
  if (pod.runFor != kNever && !pod.work) timers_.push({pod.pod.started + pod.runFor, Timer::Cause::Done, pod.serial});
  if (limit != kNever) timers_.push({pod.pod.started + limit, Timer::Cause::Deadline, pod.serial});
  if (const auto fault = faultyNodes_.find(pod.pod.node); fault != faultyNodes_.end())
    timers_.push({now_ + fault->second, Timer::Cause::Fault, pod.serial});
}

void Cluster::bind(SimPod& pod, const control::Bind& bind) {
  const control::Membership membership = controller_.membership(pod.pod.namespaceName, pod.pod.name);
  pod.group = membership.group;
  pod.queue = membership.queue;
  pod.boundInRun = true;
  pod.pod.node = bind.node;
  pod.pod.started = bind.at;
  pod.pod.boundByMuster = true;
  if (pod.pod.rest().gpus != bind.gpus) pod.pod.editRest().gpus = bind.gpus;
  pod.pod.nominatedNode = {};
  if (!pod.pod.rest().unschedulableMessage.empty()) pod.pod.editRest().unschedulableMessage = {};
  start(pod);
  events_.push_back({now_, Event::Type::Bind, &pod});
  publish(pod);
  noteChange(pod);
}

void Cluster::nominate(SimPod& pod, const Symbol& node) {
  pod.pod.nominatedNode = node;
  publish(pod);
}

void Cluster::evict(SimPod& pod, const Cause& why) {
  if (!pod.live() || pod.pod.terminating()) return;
  pod.message = why.message;
  if (isSilent(pod.pod.node)) {
    stuck_[pod.serial] = why;
  } else if (pod.holdsNode()) {
    recordEviction(pod, why);
  }
  remove(pod, pod.pod.spec->gracePeriod);
}

void Cluster::recordEviction(SimPod& pod, const Cause& why) {
  if (!std::exchange(pod.evicted, true)) events_.push_back({now_, Event::Type::Evict, &pod, why.reason, why.message});
}

void Cluster::abandon(SimPod& pod, const Cause& why) {
  if (!pod.holdsNode()) return;
  stuck_[pod.serial] = why;
  erase(pod);
}

void Cluster::remove(SimPod& pod, Duration gracePeriod) {
  if (pod.gone) return;
  if (pod.group.empty()) {
    const control::Membership membership = controller_.membership(pod.pod.namespaceName, pod.pod.name);
    pod.group = membership.group;
    pod.queue = membership.queue;
  }
  if (!pod.holdsNode()) return erase(pod);
  if (pod.pod.terminating()) return;
  pod.pod.goneBy = now_ + gracePeriod;
  if (pod.runsOnce) pod.pod.goneBy = std::clamp(pod.pod.started + pod.runFor, now_, pod.pod.goneBy);
  timers_.push({pod.pod.goneBy, Timer::Cause::GraceOver, pod.serial});
  publish(pod);
}

void Cluster::recordFinish(const SimPod& pod, std::string_view reason) {
  events_.push_back({now_, Event::Type::Finish, &pod, reason, pod.message});
}

void Cluster::end(SimPod& pod, Timer::Cause cause) {
  if (cause == Timer::Cause::Deadline && limitsAreRunTimes_) cause = Timer::Cause::Done;
  leaveNode(pod);
  pod.pod.phase = cause == Timer::Cause::Done ? PodPhase::Succeeded : PodPhase::Failed;
  if (cause == Timer::Cause::Done) {
    ++successes_;
    recordFinish(pod, "Completed");
  } else {
    const bool fault = cause == Timer::Cause::Fault;
    pod.message = fault ? "its node failed it" : "it ran past its activeDeadlineSeconds";
    pod.pod.editRest().end = std::make_shared<const dialect::PodEnd>(fault ? dialect::PodEnd{now_, "Error", 1}
                                                                           : dialect::PodEnd{now_, "DeadlineExceeded"});
    recordFinish(pod, pod.pod.rest().end->reason.view());
  }
  if (pod.deletedAtEnd) return erase(pod);
  publish(pod);
  noteChange(pod);
}

void Cluster::leaveNode(SimPod& pod) {
  gpus_.giveBack(pod.pod.node, pod.gpus);
  pod.leftAt = now_;
}

void Cluster::erase(SimPod& pod) {
  if (const auto stuck = stuck_.empty() ? stuck_.end() : stuck_.find(pod.serial); stuck != stuck_.end()) {
    recordEviction(pod, stuck->second);
    stuck_.erase(stuck);
  }
  if (pod.holdsNode()) leaveNode(pod);
  pod.gone = true;
  ++erased_;
  byName_.erase(&pod);
  for (StandIn* standIn : standIns_) standIn->podChanged(pod);
  noteChange(pod);
  if (provisioner_ != nullptr) provisioner_->removePod(pod.pod.namespaceName, pod.pod.name);
  if (pod.object == nullptr) return controller_.removePod(pod.pod.namespaceName, pod.pod.name);
  // A finalizer may keep it in sight.
  if (!pod.pod.finished()) pod.object->edit().at("status").at("phase") = "Failed";
  store_.commit(*pod.object);
  store_.unpin(*pod.object);
  store_.remove(*pod.object, false);
}

void Cluster::noteChange(SimPod& pod) {
  if (pod.seat.workload != nullptr) changed_.push_back(&pod);
}

}  // namespace muster::sim
