#include "fleet/pod_runner.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "dialect/core/fields.h"
#include "fleet/pod_status.h"

namespace muster::fleet {
namespace {

using manifest::Value;

constexpr int kExitOnSigterm = 143;

}  // namespace

PodRunner::PodRunner(kube::Client& client, const ControllerOptions& options, const NodeKeeper& nodes)
    : client_(client), options_(options), nodes_(nodes), addresses_(podRangeOf(options.settings, options.group)) {}

void PodRunner::start() {
  relistPlanned_ = false;
  const auto onListStart = [this] {
    passedOver_.clear();
    for (auto& [uid, pod] : pods_) pod.listed = false;
  };
  const auto onListEnd = [this] {
    for (auto entry = pods_.begin(); entry != pods_.end();) {
      const auto& [uid, pod] = *entry++;
      if (!pod.listed) forget(uid);
    }
    client_.loop().after(0, [this] { sendQueued(); });
  };
  watch_.emplace(
      client_,
      kube::WatchOptions{.resource = kube::resources::pods(), .fieldSelector = "spec.nodeName!=", .pageSize = 250},
      kube::WatchHandlers{
          .onListStart = onListStart,
          .onListEnd = onListEnd,
          .onMessage = [this](std::string_view message, bool deleted) { onPod(viewPod(message), deleted); }});
}

void PodRunner::onNodeUp(const std::string& node) {
  // Its pods came before the node did. That is rare, and a new list is the one way that cannot race the watch.
  if (passedOver_.contains(node) && !std::exchange(relistPlanned_, true))
    client_.loop().after(250, [this] { start(); });
  if (awaited_.erase(node) > 0) reviewPodsOn(node);
}

void PodRunner::reviewPodsOn(const std::string& node) {
  for (auto& [uid, pod] : pods_) {
    if (pod.node == node) review(uid, pod);
  }
  sendQueued();
}

void PodRunner::reviewPodsOf(const std::string& jobSetUid) {
  for (auto& [uid, pod] : pods_) {
    if (pod.jobSetUid == jobSetUid) review(uid, pod);
  }
  sendQueued();
}

void PodRunner::onPod(const PodView& view, bool deleted) {
  const std::string uid(view.uid);
  const bool ours = nodes_.serves(view.node);
  if (!ours && !deleted && !passedOver_.contains(view.node)) passedOver_.emplace(view.node);
  const uint32_t address = view.hostNetwork ? 0 : parseAddress(view.address).value_or(0);
  const bool nothingLeftToDo = view.phase == Phase::Ended && (!view.deleting || view.graceIsOver);
  if (deleted || nothingLeftToDo || (!ours && !addresses_.range().contains(address))) return forget(uid);

  Pod& pod = pods_[uid];
  pod.listed = true;
  if (address != 0) setAddress(pod, address);
  if (!ours) return;
  if (pod.name.empty()) {
    pod.space = view.space;
    pod.name = view.name;
    pod.node = view.node;
    pod.outline = outlineOf(view.spec);
    pod.started = view.startTime;
    pod.hostNetwork = view.hostNetwork;
    pod.reservesGpu = view.reservesGpu;
    pod.jobSetUid = view.jobSetUid;
    if (!view.jobSetUid.empty()) barriers_.start();
  }
  if (view.inPlaceAttempt) pod.attempt = std::max(pod.attempt, dialect::parseInteger(*view.inPlaceAttempt));
  pod.changedSinceWrite |= std::exchange(pod.version, view.version) != view.version;
  // A view from before our own write says nothing about readiness.
  if (view.phase >= pod.phase) pod.ready = view.ready;
  pod.phase = std::max(pod.phase, view.phase);
  pod.deleting = view.deleting;
  pod.graceIsOver |= view.graceIsOver;
  pod.hasFinalizers = view.hasFinalizers;
  pod.ending = endingOf(view, pod);
  review(uid, pod);
  sendQueued();
}

PodRunner::Ending PodRunner::endingOf(const PodView& view, Pod& pod) {
  const auto duration = [&](std::string_view annotation, std::string_view text) {
    const Duration value = parseDuration(text).value_or(-1);
    if (value >= 0) return value;
    warn(view.uid, pod, "InvalidAnnotation",
         fmt::format("muster.dev/{} \"{:.60}\" is not a duration such as 90s, so it never comes", annotation, text));
    return kNever;
  };
  Ending ending;
  if (view.runFor) {
    ending.after = duration("run-for", *view.runFor);
  } else if (view.ownedByJob && !view.failAfter) {
    ending.after = options_.settings.jobRunFor;
  }
  if (const Duration after = view.failAfter ? duration("fail-after", *view.failAfter) : kNever;
      after < kNever && after <= ending.after) {
    const std::string_view code = view.exitCode.value_or("1");
    ending = {after, 0};
    if (std::from_chars(code.begin(), code.end(), ending.exitCode).ptr != code.end() || ending.exitCode < 1) {
      warn(view.uid, pod, "InvalidAnnotation",
           fmt::format("muster.dev/exit-code \"{:.60}\" is not above 0; 1 is used", code));
      ending.exitCode = 1;
    }
  }
  return view.deadline < ending.after ? Ending{view.deadline, kExitOnSigterm, true} : ending;
}

PodRunner::Ending PodRunner::endingOnNode(const Pod& pod) const {
  const Duration fault = nodes_.failsPodsAfter(pod.node);
  return fault < kNever && fault <= pod.ending.after ? Ending{fault, 1} : pod.ending;
}

void PodRunner::warn(std::string_view uid, Pod& pod, std::string_view reason, const std::string& message) {
  if (std::exchange(pod.warned, true)) return;
  const Value subject = Value::object(
      {{"apiVersion", "v1"}, {"kind", "Pod"}, {"namespace", pod.space}, {"name", pod.name}, {"uid", uid}});
  const std::string now = formatTimestamp(wallClock());
  const Value event = Value::object({{"metadata", Value::object({{"generateName", "fleet-"}})},
                                     {"involvedObject", subject},
                                     {"type", "Warning"},
                                     {"reason", reason},
                                     {"message", message},
                                     {"firstTimestamp", now},
                                     {"lastTimestamp", now},
                                     {"source", Value::object({{"component", "muster-fleet"}})}});
  client_.send(kube::Request::post(kube::Resource{"v1", "Event", "events"}.path(pod.space), event), {},
               kube::Priority::Low);
}

void PodRunner::forget(const std::string& uid) {
  const auto found = pods_.find(uid);
  if (found == pods_.end()) return;
  client_.loop().cancel(found->second.timer);
  setAddress(found->second, 0);
  pods_.erase(found);
}

void PodRunner::setAddress(Pod& pod, uint32_t address) {
  if (address == pod.address) return;
  addresses_.release(std::exchange(pod.address, address));
  addresses_.hold(address);
}

PodRunner::Action PodRunner::dueAction(const Pod& pod) const {
  if (!nodes_.addressOf(pod.node)) return Action::None;
  if (pod.deleting) {
    // The Job controller may keep its finalizer until the pod has ended.
    if (pod.hasFinalizers && pod.phase != Phase::Ended) return Action::End;
    return pod.graceIsOver ? Action::None : Action::Delete;
  }
  if (pod.phase == Phase::Pending) return Action::Start;
  if (pod.phase == Phase::Ended) return Action::None;
  if (wallClock() >= pod.started + endingOnNode(pod).after) return Action::End;
  // Kubernetes marks the pods of a node that went silent as not ready.
  if (!pod.ready) return Action::Start;
  return barriers_.announcement(pod.jobSetUid, pod.attempt) ? Action::Announce : Action::None;
}

void PodRunner::review(const std::string& uid, Pod& pod) {
  if (pod.busy) return;
  client_.loop().cancel(pod.timer);
  if (!nodes_.addressOf(pod.node)) {
    awaited_.insert(pod.node);
  } else if (dueAction(pod) != Action::None) {
    pod.busy = true;
    queue_.push_back(uid);
  } else if (pod.phase == Phase::Running && !pod.deleting && endingOnNode(pod).after < kNever) {
    reviewAfter(pod.started + endingOnNode(pod).after - wallClock(), uid, pod);
  }
}

void PodRunner::reviewAfter(Duration pause, const std::string& uid, Pod& pod) {
  pod.timer = client_.loop().after(pause, [this, uid] {
    Pod& due = pods_.at(uid);
    due.busy = false;
    review(uid, due);
    sendQueued();
  });
}

void PodRunner::sendQueued() {
  // Until the list is complete, the addresses in use are unknown.
  while (synced() && inFlight_ < options_.settings.parallelism && !queue_.empty()) {
    const std::string uid = std::move(queue_.front());
    queue_.pop_front();
    const auto found = pods_.find(uid);
    if (found == pods_.end()) continue;
    Pod& pod = found->second;
    const Action action = dueAction(pod);
    if (action == Action::None) {
      pod.busy = false;
      review(uid, pod);
    } else if (auto request = requestFor(action, uid, pod)) {
      request->discardReply = true;
      ++inFlight_;
      client_.send(std::move(*request), [this, action, uid](const kube::Response& response) {
        --inFlight_;
        onWritten(action, uid, response);
        sendQueued();
      });
    } else {
      warn(uid, pod, "NoAddress", fmt::format("every address of {} is in use", addresses_.range().cidr()));
      reviewAfter(kSecond, uid, pod);
    }
  }
}

// Empty if the pod needs an address and there is none. Every write names the UID, so it cannot reach a namesake.
std::optional<kube::Request> PodRunner::requestFor(Action action, const std::string& uid, Pod& pod) {
  static const kube::Resource kPods = kube::resources::pods();
  const Value identity = Value::object({{"uid", uid}});
  if (action == Action::Delete) {
    return kube::Request::remove(kPods.path(pod.space, pod.name),
                                 Value::object({{"gracePeriodSeconds", 0}, {"preconditions", identity}}));
  }
  if (action == Action::Start && !pod.hostNetwork && pod.address == 0) {
    pod.address = addresses_.take().value_or(0);
    if (pod.address == 0) return std::nullopt;
  }
  const Time now = wallClock();
  if (pod.started == 0) pod.started = now;
  Value patch = Value::object({{"metadata", identity}});
  if (action == Action::Announce) {
    pod.announcing = *barriers_.announcement(pod.jobSetUid, pod.attempt);
    patch.at("metadata").at("annotations").at(dialect::kInPlaceAttemptAnnotation) = std::to_string(pod.announcing);
  } else if (action == Action::Start) {
    // It must not revive a pod that someone has ended meanwhile.
    patch.at("metadata").add("resourceVersion", pod.version);
    pod.changedSinceWrite = false;
    // A real reservation pod reports the GPU that it was given.
    if (pod.reservesGpu) patch.at("metadata").at("annotations").add("run.ai/reserve_for_gpu_index", "GPU-" + uid);
    const std::string host(nodes_.addressOf(pod.node).value());
    patch.add("status",
              runningStatus(pod.outline, pod.started, now, host, pod.hostNetwork ? host : formatAddress(pod.address)));
  } else {
    const Ending ending = endingOnNode(pod);
    Value& status = patch.add(
        "status", endedStatus(pod.outline, pod.started, now, pod.deleting ? kExitOnSigterm : ending.exitCode));
    if (ending.byDeadline && !pod.deleting) status.add("reason", "DeadlineExceeded");
  }
  return kube::Request::patch(kPods.path(pod.space, pod.name, "status"), patch, kube::kStrategicPatch);
}

void PodRunner::onWritten(Action action, const std::string& uid, const kube::Response& response) {
  const auto found = pods_.find(uid);
  if (found == pods_.end()) return;
  if (response.notFound()) return forget(uid);
  Pod& pod = found->second;
  client_.loop().cancel(pod.timer);
  if (response.conflict() && action == Action::Start) {
    // The next try needs the newer version, which the watch has brought or will bring.
    pod.busy = false;
    if (pod.changedSinceWrite) review(uid, pod);
    return;
  }
  if (!response.ok()) {
    warnNowAndThen("update the pod", pod.space + "/" + pod.name, response);
    pod.failures = std::min(pod.failures + 1, 7);
    return reviewAfter(Duration{250} << pod.failures, uid, pod);
  }
  pod.failures = 0;
  pod.busy = false;
  if (action == Action::Announce) {
    pod.attempt = pod.announcing;
    return review(uid, pod);
  }
  pod.ready = action == Action::Start;
  pod.graceIsOver |= action == Action::Delete;
  pod.phase = std::max(pod.phase, action == Action::Start ? Phase::Running : Phase::Ended);
  review(uid, pod);
}

}  // namespace muster::fleet
