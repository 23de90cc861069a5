#include "serve/peers.h"

#include "base/log.h"

namespace muster::serve {
namespace {

using manifest::Value;

constexpr std::string_view kPeerNameLabel = "app.kubernetes.io/name";
constexpr const char* kAutoscalerStatus = "cluster-autoscaler-status";
constexpr const char* kKarpenterLease = "karpenter-leader-election";

std::string peerSignName(const Value& object) {
  const Value& metadata = object["metadata"];
  return fmt::format("{} {}/{}", object["kind"].text(), metadata["namespace"].text(), metadata["name"].text());
}

bool control::Peers::* peerBehind(const Value& metadata) {
  const std::string_view name = metadata["name"].text();
  if (name == kAutoscalerStatus || name == kKarpenterLease) return &control::Peers::autoscaler;
  const std::string_view project = metadata["labels"][kPeerNameLabel].text();
  const bool isKueue = project == "kueue" || (project != "jobset" && name.contains("kueue"));
  return isKueue ? &control::Peers::kueue : &control::Peers::jobSet;
}

bool runsPeerController(const Value& deployment) {
  return isPeerController(deployment) &&
         (deployment["spec"]["replicas"].integer(1) > 0 || deployment["status"]["replicas"].integer() > 0);
}

void announcePeer(std::string_view peer, std::string_view work, bool wasActive, const std::string& sign) {
  if (!wasActive && !sign.empty()) {
    log::info("{}'s own controller is active ({}): muster leaves {} to it, and only schedules the pods", peer, sign,
              work);
  } else if (wasActive && sign.empty()) {
    log::info("{}'s own controller has gone: muster takes over {}", peer, work);
  }
}

}  // namespace

bool isPeerController(const Value& deployment) {
  // The projects label their other programs, such as a dashboard, with their name too.
  const std::string_view part = deployment["metadata"]["labels"]["app.kubernetes.io/component"].text("controller");
  return part == "controller" || part == "manager" || deployment["metadata"]["name"].text().contains("controller");
}

PeerWatch::PeerWatch(kube::Client& client, Log log)
    : log_(log),
      signs_(client, std::bind_front(&PeerWatch::noteFailure, this), std::bind_front(&PeerWatch::judge, this)) {
  const auto follow = [this](kube::WatchOptions options) { signs_.follow(std::move(options), signIn); };
  for (const char* name :
       {"c1f6bfd2.kueue.x-k8s.io", "6d4f6a47.jobset.x-k8s.io", "6d4f6a47.x-k8s.io", kKarpenterLease}) {
    follow({.resource = kube::resources::leases(), .fieldSelector = fmt::format("metadata.name={}", name)});
  }
  for (const char* name : {"kueue-controller-manager", "jobset-controller-manager"}) {
    follow({.resource = kube::resources::deployments(), .fieldSelector = fmt::format("metadata.name={}", name)});
  }
  // Helm names a Deployment after its release.
  follow({.resource = kube::resources::deployments(),
          .labelSelector = fmt::format("{} in (kueue,jobset)", kPeerNameLabel)});
  // A managed autoscaler runs out of sight, and shows only by this.
  follow({.resource = kube::resources::configMaps(),
          .space = "kube-system",
          .fieldSelector = fmt::format("metadata.name={}", kAutoscalerStatus)});
  signs_.awaitLists();
}

void PeerWatch::subscribe(std::function<void(control::Peers)> listener) {
  listeners_.emplace_back(std::move(listener))(active_);
}

PeerWatch::Signs::Sign PeerWatch::signIn(const Value& object, const Sighting* before) {
  const Value& spec = object["spec"];
  const Time renewed = parseTimestamp(spec["renewTime"].text()).value_or(0);
  // A renewal that is seen to happen counts from now, however far the holder's clock is behind.
  const bool seenRenewed = before != nullptr && before->renewed > 0 && renewed > before->renewed;
  Time until = (seenRenewed ? wallClock() : renewed) + spec["leaseDurationSeconds"].integer(15) * kSecond;
  if (spec["holderIdentity"].text().empty()) until = 0;
  if (object["kind"].text() == "Deployment") until = runsPeerController(object) ? kNever : 0;
  if (object["kind"].text() == "ConfigMap") until = kNever;
  return {{.peer = peerBehind(object["metadata"]), .object = peerSignName(object), .renewed = renewed}, until};
}

// An account without these rights must still get its pods scheduled.
std::optional<PeerWatch::Signs::Sign> PeerWatch::noteFailure(const kube::Response& response) {
  if (response.status != 403 || warned_) return std::nullopt;
  warned_ = true;
  log::warn("cannot tell which other controllers are active: {}", response.message);
  return std::nullopt;
}

void PeerWatch::judge(const std::vector<Sighting>& sightings) {
  std::string kueue;
  std::string jobSet;
  control::Peers found;
  for (const Sighting& sighting : sightings) {
    found.*sighting.peer = true;
    if (sighting.peer == &control::Peers::kueue) kueue = sighting.object;
    if (sighting.peer == &control::Peers::jobSet) jobSet = sighting.object;
  }
  if (found == active_) return;
  if (log_ == Log::Changes) {
    announcePeer("Kueue", "admission", active_.kueue, kueue);
    announcePeer("JobSet", "JobSets", active_.jobSet, jobSet);
  }
  active_ = found;
  for (const auto& listener : listeners_) listener(active_);
}

}  // namespace muster::serve
