#include <algorithm>

#include "base/log.h"
#include "base/signals.h"
#include "cli/cluster_flags.h"
#include "cli/engine_flags.h"
#include "serve/gpu_handover.h"
#include "serve/server.h"
#include "serve/webhook/webhook.h"

namespace muster::cli {
namespace {

struct ServeFlags {
  ClusterFlags cluster;
  EngineFlags engine;
  std::vector<std::string> schedulerNames;
  bool leaderElect = false;
  serve::WebhookOptions webhook;
  std::optional<Flag> webhookPort;
  std::string reservationImage = "muster:latest";
};

int runServe(const ServeFlags& flags) {
  control::Options options{.settings = flags.engine.settings(), .schedulerNames = {"muster"}, .live = true};
  for (const std::string& name : flags.schedulerNames) {
    if (std::ranges::count(options.schedulerNames, name) == 0) options.schedulerNames.push_back(name);
  }
  if (flags.leaderElect) log::warn("--leader-elect has no effect: muster holds no election, so run one replica");
  if (!flags.webhook.service.empty() && flags.webhook.port == 0) refuse("--webhook-service needs a --webhook-port");
  serve::WebhookOptions webhookOptions = flags.webhook;
  webhookOptions.schedulerNames = options.schedulerNames;
  catchStopSignals();
  kube::EventLoop loop;
  kube::Client client(loop, flags.cluster.load());
  try {
    std::optional<serve::Webhook> webhook;
    if (flags.webhookPort->given()) webhook.emplace(client, webhookOptions);
    serve::Server server(client, options);
    serve::GpuHandover handover(client, server.controller(), flags.reservationImage);
    server.setBindHook(handover);
    server.run();
  } catch (const Interrupted&) {
    log::info("stopped");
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
  command.toggle("--leader-elect", flags->leaderElect, "Accepted, but muster holds no election: run one replica");
  flags->engine.addTo(command);
  flags->webhookPort =
      command.option("--webhook-port", flags->webhook.port, "Serve the GPU sharing webhook; 0 for any port")
          .between(0, 65535);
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
