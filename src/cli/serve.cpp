#include <algorithm>

#include "base/log.h"
#include "base/signals.h"
#include "cli/cluster_flags.h"
#include "cli/engine_flags.h"
#include "serve/gpu_handover.h"
#include "serve/peers.h"
#include "serve/server.h"
#include "serve/webhook/webhook.h"

namespace muster::cli {
namespace {

struct ServeFlags {
  ClusterFlags cluster;
  EngineFlags engine;
  std::vector<std::string> schedulerNames;
  bool leaderElect = true;
  std::optional<Flag> leaderElectFlag;
  Duration leaseDuration = 15 * kSecond;
  std::string metricsAddress;
  std::string logFormat = "text";
  serve::WebhookOptions webhook;
  std::optional<Flag> webhookPort;
  std::string reservationImage = "muster:latest";
};

// An API server that is starting denies rights that it will grant, and hides CRDs that it has.
void awaitApiServer(kube::Client& client) {
  const Time deadline = steadyClock() + kMinute;
  client.checkConnection();
  while (client.call({.path = "/readyz", .timeout = 15 * kSecond}).status >= 500) {
    if (steadyClock() > deadline) return log::warn("the API server fails its /readyz check; carrying on");
    client.loop().runFor(250);
  }
}

// Null where this replica is to decide unelected.
std::unique_ptr<serve::Election> joinElection(const ServeFlags& flags, kube::Client& client) {
  if (!flags.leaderElect) return nullptr;
  try {
    return std::make_unique<serve::Election>(client.loop(), client.config(), flags.leaseDuration);
  } catch (const serve::LeaseForbidden& error) {
    if (flags.leaderElectFlag->given()) throw;
    // A role that was written for a lone replica.
    log::warn("{}. Deciding unelected: run no second replica", error.what());
    return nullptr;
  }
}

void serveCluster(const ServeFlags& flags) {
  control::Options options{.schedulerNames = {"muster"}, .live = true};
  flags.engine.applyTo(options);
  for (const std::string& name : flags.schedulerNames) {
    if (std::ranges::count(options.schedulerNames, name) == 0) options.schedulerNames.push_back(name);
  }
  if (!flags.webhook.service.empty() && flags.webhook.port == 0) refuse("--webhook-service needs a --webhook-port");
  if (flags.leaseDuration < kSecond || flags.leaseDuration > kHour) {
    refuse("--leader-elect-lease-duration must be between 1s and 1h");
  }
  serve::WebhookOptions webhookOptions = flags.webhook;
  webhookOptions.schedulerNames = options.schedulerNames;
  if (options.kueue) webhookOptions.queueing = *options.kueue;
  catchStopSignals();
  kube::EventLoop loop;
  kube::Client client(loop, flags.cluster.load());
  const auto monitor = flags.metricsAddress.empty() ? nullptr : std::make_unique<serve::Monitor>(flags.metricsAddress);
  awaitApiServer(client);
  serve::PeerWatch peers(client);
  std::optional<serve::Webhook> webhook;
  if (flags.webhookPort->given()) webhook.emplace(client, webhookOptions, peers.active());
  // Before the watches: if the lease is free now, their first lists need no catching up.
  const auto election = joinElection(flags, client);
  serve::Server server(client, options, election.get(), monitor.get());
  peers.subscribe([&](control::Peers active) {
    server.setPeers(active);
    if (webhook) webhook->setPeers(active);
  });
  server.standBy();
  if (webhook && election) webhook->registerAgain();
  serve::GpuHandover handover(client, server.controller(), flags.reservationImage);
  server.setBindHook(handover);
  server.lead();
}

int runServe(const ServeFlags& flags) {
  if (flags.logFormat == "json") serve::logAsJson();
  try {
    serveCluster(flags);
  } catch (const Interrupted&) {
    log::info("stopped");
  } catch (const Error& error) {
    if (flags.logFormat != "json") throw;
    log::error("{}", error.what());
    return dynamic_cast<const InputError*>(&error) != nullptr ? 2 : 1;
  }
  return 0;
}

void addServe(Command root) {
  const auto flags = std::make_shared<ServeFlags>();
  Command command = root.subcommand("serve", "Schedule the pods of a cluster");
  flags->cluster.addTo(command);
  command.option("--scheduler-name", flags->schedulerNames, "Another schedulerName to answer to, besides muster")
      .commaSeparated()
      .valueName("NAME");
  flags->leaderElectFlag = command.toggle("--leader-elect", flags->leaderElect,
                                          "Decide only while holding the lease; on unless set to false");
  command.duration("--leader-elect-lease-duration", flags->leaseDuration,
                   "How long a standby waits for a silent leader");
  command.option("--metrics-address", flags->metricsAddress, "Serve /healthz, /readyz and /metrics here, such as :8080")
      .valueName("HOST:PORT");
  command.option("--log-format", flags->logFormat, "How to write the log").oneOf({"text", "json"});
  flags->engine.addTo(command);
  flags->webhookPort =
      command.option("--webhook-port", flags->webhook.port, "Serve the webhook; 0 for any port").between(0, 65535);
  command
      .option("--webhook-service", flags->webhook.service,
              "Register it by this Service in kube-system, not by loopback URL")
      .valueName("NAME");
  command.option("--gpu-reservation-image", flags->reservationImage, "The image of muster for GPU reservation pods")
      .valueName("IMAGE");
  command.run([flags] { return runServe(*flags); });
}

const Registration kServe(20, addServe);

}  // namespace
}  // namespace muster::cli
