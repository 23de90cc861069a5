#include "fleet/controller.h"

#include <unistd.h>

#include <array>

#include "base/certificates.h"
#include "base/log.h"
#include "base/signals.h"
#include "fleet/autoscaler.h"
#include "fleet/deployment.h"
#include "fleet/kubelet_server.h"
#include "fleet/pod_runner.h"

namespace muster::fleet {
namespace {

using manifest::Value;

constexpr int kOwnLeaseSeconds = 15;

std::string newIdentity() {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  return fmt::format("{}_{}", host.data(), randomHex(4));
}

class Controller {
 public:
  Controller(const kube::Config& config, const ControllerOptions& options, int kubeletPort)
      : options_(options),
        client_(loop_, config,
                {.parallelism = options.settings.parallelism,
                 .requestsPerSecond = options.settings.qps,
                 .burst = options.settings.burst,
                 .batchUnderLoad = true}),
        nodes_(client_, options, identity_, kubeletPort,
               {.onSynced = [this] { startPodsOnce(); },
                .onUp = [this](const std::string& node) { pods_.onNodeUp(node); },
                .onFaultChange = [this](const std::string& node) { pods_.reviewPodsOn(node); }}),
        pods_(client_, options, nodes_) {}

  void run() {
    if (options_.growing) autoscaler_.emplace(loop_, client_.config(), *options_.growing);
    loop_.runUntil([this] { return pods_.synced() || stopRequested(); });
    if (stopRequested()) return;
    log::info("{} is ready, with {} nodes and pod addresses from {}", name_, nodes_.size(),
              podRangeOf(options_.settings, options_.group).cidr());
    renewOwnLease();
    loop_.run();
    clearStopRequest();
    loop_.cancel(renewal_);
    stopping_ = true;
    // Without its lease, `validate` knows at once that this controller has gone.
    bool released = false;
    heartbeats_.send(kube::Request::remove(leasePath()), [&](const kube::Response&) { released = true; });
    loop_.runUntil([&] { return released; }, 2 * kSecond);
  }

 private:
  void startPodsOnce() {
    if (!std::exchange(podsStarted_, true)) pods_.start();
  }

  std::string leasePath() const { return kube::resources::leases().path(kSystemNamespace, name_); }

  void renewOwnLease() {
    Value lease = fleetObject("coordination.k8s.io/v1", "Lease", options_.fleet, name_, kSystemNamespace);
    lease.add("spec", Value::object({{"holderIdentity", identity_},
                                     {"leaseDurationSeconds", kOwnLeaseSeconds},
                                     {"renewTime", formatMicroTimestamp(wallClock())}}));
    // It bypasses the queue, where it could wait behind a renewal for every node.
    heartbeats_.send(kube::Request::apply(leasePath(), lease), [this](const kube::Response& response) {
      if (!response.ok()) warnNowAndThen("renew the lease of", name_, response);
      if (!stopping_) renewal_ = loop_.after(kOwnLeaseSeconds * kSecond / 4, [this] { renewOwnLease(); });
    });
  }

  const ControllerOptions& options_;
  const std::string name_ = controllerName(options_.fleet, options_.group.value_or(0));
  const std::string identity_ = newIdentity();
  kube::EventLoop loop_;
  kube::Client client_;
  kube::Client heartbeats_{loop_, client_.config(), {.parallelism = 1}};
  NodeKeeper nodes_;
  PodRunner pods_;
  std::optional<Autoscaler> autoscaler_;
  kube::EventLoop::Timer renewal_;
  bool podsStarted_ = false;
  bool stopping_ = false;
};

}  // namespace

void runController(const kube::Config& config, const ControllerOptions& options) {
  checkSettings(options.settings);
  std::optional<KubeletServer> kubelet;
  if (!options.kubeletClientCertificate.empty()) kubelet.emplace(config, options.kubeletClientCertificate);
  Controller(config, options, kubelet ? kubelet->port() : 0).run();
}

void warnNowAndThen(std::string_view action, std::string_view subject, const kube::Response& response) {
  static Time quietUntil = 0;
  if (steadyClock() < quietUntil) return;
  quietUntil = steadyClock() + 5 * kSecond;
  log::warn("cannot {} {}: {}", action, subject, response.message);
}

}  // namespace muster::fleet
