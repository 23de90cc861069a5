#include "sim/cluster.h"

#include "base/error.h"
#include "base/limits.h"

namespace muster::sim {

using dialect::PodPhase;

Time Cluster::nextEnd() {
  for (; !timers_.empty(); timers_.pop()) {
    const Timer& timer = timers_.top();
    const SimPod& pod = pods_[timer.serial];
    if (timer.cause == Timer::Cause::Done && !knowsRunTimes_) continue;
    if (pod.live() && pod.pod.terminating() == (timer.cause == Timer::Cause::GraceOver)) return timer.at;
  }
  return kNever;
}

void Cluster::advanceTo(Time time) {
  now_ = time;
  while (nextEnd() <= now_) {
    const Timer timer = timers_.top();
    timers_.pop();
    if (timer.cause == Timer::Cause::GraceOver) {
      erase(pods_[timer.serial]);
    } else {
      end(pods_[timer.serial], timer.cause == Timer::Cause::Done ? PodPhase::Succeeded : PodPhase::Failed);
    }
  }
}

void Cluster::setNode(const model::Node& node) {
  gpus_.setNode(node);
  controller_.setNode(node);
}

SimPod& Cluster::create(PodPlan plan) {
  if (pods_.size() >= kMaxPods) refuse("the run makes more than {} pods; end it sooner with --until", kMaxPods);
  pods_.push_back(
      {.serial = pods_.size(), .pod = std::move(plan.pod), .runFor = plan.runFor, .deletedAtEnd = plan.deletedAtEnd});
  SimPod& made = pods_.back();
  dialect::Pod& pod = made.pod;
  if (pod.created == 0) pod.created = now_;
  if (!byName_.emplace(std::pair(pod.namespaceName, std::string_view(pod.name)), &made).second) {
    refuse("pod {}/{} of the input has the name of one that a workload made", pod.namespaceName.view(), pod.name);
  }
  if (made.holdsNode()) {
    if (pod.started == 0) pod.started = now_;
    start(made);
  }
  if (made.live() && pod.terminating()) timers_.push({pod.goneBy, Timer::Cause::GraceOver, made.serial});
  controller_.setPod(pod);
  return made;
}

SimPod* Cluster::find(const Symbol& namespaceName, std::string_view name) {
  const auto found = byName_.find(std::pair(namespaceName, name));
  return found == byName_.end() ? nullptr : found->second;
}

void Cluster::start(SimPod& pod) {
  pod.pod.phase = PodPhase::Running;
  pod.gpus = gpus_.take(pod.pod);
  pod.leftAt = kNever;
  const Duration limit = pod.pod.spec->timeLimit;
  if (pod.runFor != kNever) timers_.push({pod.pod.started + pod.runFor, Timer::Cause::Done, pod.serial});
  if (limit != kNever) timers_.push({pod.pod.started + limit, Timer::Cause::Deadline, pod.serial});
}

void Cluster::bind(SimPod& pod, const control::Bind& bind) {
  const control::Membership membership = controller_.membership(pod.pod.namespaceName, pod.pod.name);
  pod.group = membership.group;
  pod.queue = membership.queue;
  pod.boundInRun = true;
  pod.pod.node = bind.node;
  pod.pod.started = bind.at;
  pod.pod.boundByMuster = true;
  pod.pod.gpus = bind.gpus;
  pod.pod.nominatedNode = {};
  pod.pod.unschedulableMessage = {};
  start(pod);
  events_.push_back({now_, Event::Type::Bind, &pod});
  controller_.setPod(pod.pod);
  noteChange(pod);
}

void Cluster::nominate(SimPod& pod, const Symbol& node) {
  pod.pod.nominatedNode = node;
  controller_.setPod(pod.pod);
}

void Cluster::evict(SimPod& pod, std::string_view reason, std::string_view message) {
  if (!pod.live() || pod.pod.terminating()) return;
  pod.message = message;
  if (pod.holdsNode()) events_.push_back({now_, Event::Type::Evict, &pod, reason, message});
  remove(pod, pod.pod.spec->gracePeriod);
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
  timers_.push({pod.pod.goneBy, Timer::Cause::GraceOver, pod.serial});
  controller_.setPod(pod.pod);
}

void Cluster::recordFinish(const SimPod& pod, std::string_view reason) {
  events_.push_back({now_, Event::Type::Finish, &pod, reason, pod.message});
}

void Cluster::end(SimPod& pod, PodPhase phase) {
  leaveNode(pod);
  pod.pod.phase = phase;
  if (phase == PodPhase::Failed) pod.message = "it ran past its activeDeadlineSeconds";
  if (phase == PodPhase::Succeeded) ++successes_;
  recordFinish(pod, phase == PodPhase::Succeeded ? "Completed" : "DeadlineExceeded");
  if (pod.deletedAtEnd) return erase(pod);
  controller_.setPod(pod.pod);
  noteChange(pod);
}

void Cluster::leaveNode(SimPod& pod) {
  gpus_.giveBack(pod.pod.node, pod.gpus);
  pod.leftAt = now_;
}

void Cluster::erase(SimPod& pod) {
  if (pod.holdsNode()) leaveNode(pod);
  pod.gone = true;
  ++erased_;
  byName_.erase(std::pair(pod.pod.namespaceName, std::string_view(pod.pod.name)));
  controller_.removePod(pod.pod.namespaceName, pod.pod.name);
  noteChange(pod);
}

void Cluster::noteChange(SimPod& pod) {
  if (pod.seat.workload != nullptr) changed_.push_back(&pod);
}

}  // namespace muster::sim
