#include <algorithm>

#include "base/log.h"
#include "base/signals.h"
#include "base/strings.h"
#include "cli/check.h"
#include "cli/cluster_flags.h"
#include "cli/engine_flags.h"
#include "dialect/core/selector_text.h"
#include "kube/transport.h"
#include "report/table.h"
#include "serve/dry_run.h"
#include "serve/history/topic.h"
#include "serve/kai_reservations.h"
#include "serve/leftovers.h"
#include "serve/name_owners.h"
#include "serve/peer_settings.h"
#include "serve/peers.h"
#include "serve/questions/desk.h"
#include "serve/server.h"
#include "serve/webhook/webhook.h"

namespace muster::cli {
namespace {

struct ServeFlags {
  ClusterFlags cluster;
  EngineFlags engine;
  std::vector<std::string> schedulerNames;
  bool dryRun = false;
  bool leaderElect = true;
  Duration leaseDuration = 15 * kSecond;
  std::string metricsAddress;
  std::string logFormat = "text";
  serve::WebhookOptions webhook;
  std::optional<Flag> webhookPort;
  std::vector<std::string> notifyAllow;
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

void announceConfinement(const control::Options& options) {
  if (!options.nodeSelector.empty()) log::info("confined to the nodes with {}", options.nodeSelector);
  if (!options.namespaceSelector.empty()) log::info("confined to the namespaces with {}", options.namespaceSelector);
}

[[noreturn]] void serveDry(kube::Client& client, control::Options options, serve::Monitor* monitor) {
  client.transport().guardWrites([] { return false; });
  const Incumbents incumbents = inspectIncumbents(client, options);
  for (const sim::Finding& finding : incumbents.unsupported)
    log::warn("{}: {}", finding.title(), report::printable(finding.message));
  for (const std::string& warning : incumbents.warnings) log::warn("{}", report::printable(warning));
  serve::runDry(client, std::move(options), monitor);
}

// Reservation pods run the same image as muster's own Deployment.
manifest::Value ownPullSecrets(kube::Client& client) {
  const kube::Response own =
      client.call(kube::Request::get(kube::resources::deployments().path("kube-system", "muster")));
  return own.ok() ? own.value()["spec"]["template"]["spec"]["imagePullSecrets"] : manifest::Value();
}

void serveCluster(const ServeFlags& flags) {
  control::Options options{.schedulerNames = withOwnName(flags.schedulerNames)};
  flags.engine.applyTo(options);
  if (!flags.webhook.service.empty() && flags.webhook.port == 0) refuse("--webhook-service needs a --webhook-port");
  if (flags.leaseDuration < kSecond || flags.leaseDuration > kHour) {
    refuse("--leader-elect-lease-duration must be between 1s and 1h");
  }
  std::vector<serve::Destination> destinations = serve::parseAllowed(flags.notifyAllow);
  serve::WebhookOptions webhookOptions = flags.webhook;
  webhookOptions.schedulerNames = options.schedulerNames;
  webhookOptions.namespaceRequirements = dialect::parseSelectorText(options.namespaceSelector);
  if (options.kueue) webhookOptions.queueing = *options.kueue;
  catchStopSignals();
  kube::EventLoop loop;
  kube::Client client(loop, flags.cluster.load(), kube::kForBinding);
  const auto monitor = flags.metricsAddress.empty() ? nullptr : std::make_unique<serve::Monitor>(flags.metricsAddress);
  awaitApiServer(client);
  announceConfinement(options);
  if (!flags.engine.statesActions() && std::ranges::count(options.schedulerNames, "volcano") > 0) {
    if (const std::string note = serve::followVolcanoActions(client, options); !note.empty()) log::info("{}", note);
  }
  if (flags.dryRun) serveDry(client, options, monitor.get());
  serve::NameOwners owners(client, options.schedulerNames, flags.leaderElect);
  if (!owners.obstacles().empty()) {
    fail("{}. Two schedulers of one name would bind the same pods: stop the other one, or try --dry-run",
         joined(owners.obstacles(), "; "));
  }
  // Before any other write, and before the watches: if the lease is free now, their first lists need no catching up.
  std::unique_ptr<serve::Election> election;
  if (flags.leaderElect) election = std::make_unique<serve::Election>(loop, client.config(), flags.leaseDuration);
  serve::PeerWatch peers(client);
  peers.subscribe([&](control::Peers active) { serve::warnOfLeftovers(client, active); });
  const manifest::Value pullSecrets = ownPullSecrets(client);
  const serve::GpuRuntime gpuRuntime(client);
  webhookOptions.gpuRuntime = [&] { return gpuRuntime.className(); };
  serve::HistoryTopic history(client);
  serve::QuestionDesk desk(loop);
  desk.addTopic(std::string(serve::kHistoryTopic), std::bind_front(&serve::HistoryTopic::answer, &history));
  webhookOptions.askScheduler = std::bind_front(&serve::QuestionDesk::ask, &desk);
  std::optional<serve::Webhook> webhook;
  if (flags.webhookPort->given()) webhook.emplace(client, webhookOptions, peers.active());
  if (monitor) options.stopwatch = steadyNanoseconds;
  serve::Server server(client, options, election.get(), monitor.get(), std::move(destinations));
  desk.answerFrom([&] { return server.leadingController(); });
  peers.subscribe([&](control::Peers active) {
    server.setPeers(active);
    if (webhook) webhook->setPeers(active);
  });
  const auto heedOwners = [&] { server.standAsideFor(joined(owners.obstacles(), "; ")); };
  owners.onChange(heedOwners);
  heedOwners();
  server.standBy();
  if (webhook && election) webhook->registerAgain();
  std::optional<serve::KaiReservations> kaiReservations;
  if (std::ranges::count(options.schedulerNames, "kai-scheduler") > 0) {
    kaiReservations.emplace(client, server.writer(), [&] { return owners.obstacles().empty(); });
  }
  server.lead({flags.reservationImage, pullSecrets, &gpuRuntime});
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
  command.toggle("--dry-run", flags->dryRun, "Log what it would do on taking over, and write nothing");
  command.toggle("--leader-elect", flags->leaderElect, "Decide only while holding the lease; on unless set to false");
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
  command.option("--notify-allow", flags->notifyAllow, "Let jobs have notices posted to this URL, or beneath it")
      .commaSeparated()
      .valueName("URL");
  command.run([flags] { return runServe(*flags); });
}

const Registration kServe(20, addServe);

}  // namespace
}  // namespace muster::cli
