#include "control/admission/pinned_pods.h"

#include <fmt/core.h>

#include <algorithm>

#include "control/brakes.h"
#include "control/pods.h"
#include "control/topologies.h"
#include "dialect/core/fields.h"
#include "engine/fit/filter.h"

namespace muster::control::admission {
namespace {

// A node that only registers again is back sooner.
constexpr Duration kStrandedFor = 5 * kSecond;

std::string_view hostOf(const dialect::Pod& pod) {
  return dialect::valueOf(pod.spec->needs->nodes.selector, model::kHostnameLabel);
}

bool asksForTopology(const dialect::Pod& pod) {
  return std::ranges::any_of(pod.spec->annotations, [](const model::Label& it) {
    return it.key.view().starts_with("kueue.x-k8s.io/podset-") && it.key.view().ends_with("-topology");
  });
}

const model::Node* nodeOfHost(const Topologies& topologies, std::string_view host) {
  if (const model::Node* named = topologies.findNode(host)) return named;
  for (const auto& [name, node] : topologies.nodes()) {
    if (dialect::valueOf(node.labels, model::kHostnameLabel) == host) return &node;
  }
  return nullptr;
}

}  // namespace

void PinnedPods::observePod(const dialect::Pod& pod) {
  const bool waits = pod.node.empty() && !pod.finished() && !pod.terminating() && !pod.spec->gated;
  if (waits && !hostOf(pod).empty() && asksForTopology(pod)) {
    waiting_.try_emplace({pod.namespaceName, pod.name});
  } else {
    forgetPod(pod.namespaceName, pod.name);
  }
}

void PinnedPods::forgetPod(const Symbol& namespaceName, std::string_view name) {
  if (!waiting_.empty()) waiting_.erase({namespaceName, std::string(name)});
}

// A selector that is in the Workload or in a flavor too is the user's own, and a new pod would have it again.
bool PinnedPods::wasPinnedByKueue(const dialect::Pod& pod) const {
  const TrackedWorkload* tracked =
      index_.find({pod.namespaceName, std::string(dialect::annotationOf(pod, kueue::kWorkloadAnnotation))});
  if (tracked == nullptr || !tracked->workload) return false;
  for (const auto& [name, flavor] : catalog_.flavors) {
    if (dialect::valueOf(flavor.spec.nodeLabels, model::kHostnameLabel) == hostOf(pod)) return false;
  }
  const manifest::Value workload = tracked->workload->value();
  return std::ranges::none_of(workload["spec"]["podSets"].items(), [&](const manifest::Value& podSet) {
    return podSet["template"]["spec"]["nodeSelector"][model::kHostnameLabel] == hostOf(pod);
  });
}

bool PinnedPods::isStranded(const dialect::Pod& pod) const {
  const model::Node* node = nodeOfHost(context_.topologies, hostOf(pod));
  return node == nullptr || !node->ready || engine::untoleratedTaint(pod.spec->needs->nodes, *node) != nullptr;
}

void PinnedPods::end(const TrackedPod& record, Time now) {
  using manifest::Value;
  const dialect::Pod& pod = record.pod;
  const std::string why =
      fmt::format("ended, since Kueue tied it to node {}, which can no longer take it", hostOf(pod));
  context_.outbox.event({record.ref(), /*warning=*/true, "PodTerminatedByKueue", why});
  // A Job would count a failed pod against its backoffLimit.
  if (dialect::kindOf(pod.owner).grouping == dialect::Grouping::Job) {
    return context_.outbox.send(
        Evict{record.ref(), model::EvictionCause::NodeFailures, why, /*uncounted=*/true, /*force=*/true});
  }
  const Value condition = Value::object({{"type", "TerminatedByKueue"},
                                         {"status", "True"},
                                         {"reason", "UnschedulableOnAssignedNode"},
                                         {"message", why},
                                         {"lastTransitionTime", formatTimestamp(now / kSecond * kSecond)}});
  const Value patch =
      Value::object({{"metadata", Value::object({{"resourceVersion", pod.resourceVersion}})},
                     {"status", Value::object({{"phase", "Failed"}, {"conditions", Value::array({condition})}})}});
  context_.outbox.send(Patch{.object = record.ref(), .patch = patch, .status = true, .strategic = true});
}

void PinnedPods::endStranded(Time now) {
  next_ = kNever;
  for (auto& [key, wait] : waiting_) {
    const TrackedPod* record = context_.pods.find(key.first, key.second);
    const bool stranded = record != nullptr && record->pod.node.empty() && context_.brakes.pause() == Pause::None &&
                          custodianOf(context_, key.first) == Custodian::Muster && isStranded(record->pod) &&
                          wasPinnedByKueue(record->pod);
    wait.strandedSince = stranded ? std::min(wait.strandedSince, now) : kNever;
    if (!stranded || wait.triedVersion == record->pod.resourceVersion) continue;
    if (const Time due = wait.strandedSince + kStrandedFor; due > now) {
      next_ = std::min(next_, due);
    } else {
      wait.triedVersion = record->pod.resourceVersion;
      end(*record, now);
    }
  }
}

}  // namespace muster::control::admission
