#include "serve/peers.h"

#include <algorithm>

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

PeerWatch::PeerWatch(kube::Client& client, Log log) : client_(client), log_(log) {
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
  try {
    client_.loop().runUntil([this] { return std::ranges::all_of(sources_, &Source::known); });
  } catch (...) {
    client_.loop().cancel(expiry_);
    throw;
  }
}

PeerWatch::~PeerWatch() { client_.loop().cancel(expiry_); }

void PeerWatch::subscribe(std::function<void(control::Peers)> listener) {
  listeners_.emplace_back(std::move(listener))(active_);
}

void PeerWatch::follow(kube::WatchOptions options) {
  Source& source = *sources_.emplace_back(std::make_unique<Source>());
  kube::WatchHandlers handlers;
  handlers.onListStart = [&source] {
    for (auto& [name, sign] : source.signs) sign.listedAgain = false;
  };
  handlers.onListEnd = [this, &source] {
    std::erase_if(source.signs, [](const auto& entry) { return !entry.second.listedAgain; });
    source.known = true;
    judge();
  };
  handlers.onChanged = [this, &source](const Value& object) {
    Sign& sign = source.signs[peerSignName(object)];
    const Value& spec = object["spec"];
    const Time renewed = parseTimestamp(spec["renewTime"].text()).value_or(0);
    // A renewal that is seen to happen counts from now, however far the holder's clock is behind.
    const bool seenRenewed = sign.renewed > 0 && renewed > sign.renewed && source.watch->synced();
    Time until = (seenRenewed ? wallClock() : renewed) + spec["leaseDurationSeconds"].integer(15) * kSecond;
    if (spec["holderIdentity"].text().empty()) until = 0;
    if (object["kind"].text() == "Deployment") until = runsPeerController(object) ? kNever : 0;
    if (object["kind"].text() == "ConfigMap") until = kNever;
    sign = {.peer = peerBehind(object["metadata"]), .until = until, .renewed = renewed};
    judge();
  };
  handlers.onDeleted = [this, &source](const Value& object) {
    source.signs.erase(peerSignName(object));
    judge();
  };
  handlers.onFailure = [this, &source](const kube::Response& response) {
    // An account without these rights must still get its pods scheduled. A restarting server refuses everyone.
    if (response.status != 403 || source.known) return;
    if (!std::exchange(warned_, true))
      log::warn("cannot tell which other controllers are active: {}", response.message);
    source.known = true;
  };
  source.watch = std::make_unique<kube::Watch>(client_, std::move(options), std::move(handlers));
}

void PeerWatch::judge() {
  const Time now = wallClock();
  Time firstExpiry = kNever;
  std::string kueue;
  std::string jobSet;
  control::Peers found;
  for (const auto& source : sources_) {
    for (const auto& [name, sign] : source->signs) {
      if (sign.until <= now) continue;
      found.*sign.peer = true;
      if (sign.peer == &control::Peers::kueue) kueue = name;
      if (sign.peer == &control::Peers::jobSet) jobSet = name;
      firstExpiry = std::min(firstExpiry, sign.until);
    }
  }
  client_.loop().cancel(expiry_);
  if (firstExpiry < kNever) expiry_ = client_.loop().after(firstExpiry - now, [this] { judge(); });
  if (found == active_) return;
  if (log_ == Log::Changes) {
    announcePeer("Kueue", "admission", active_.kueue, kueue);
    announcePeer("JobSet", "JobSets", active_.jobSet, jobSet);
  }
  active_ = found;
  for (const auto& listener : listeners_) listener(active_);
}

}  // namespace muster::serve
