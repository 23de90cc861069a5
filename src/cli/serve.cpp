#include <algorithm>

#include "base/log.h"
#include "base/signals.h"
#include "cli/cluster_flags.h"
#include "cli/engine_flags.h"
#include "serve/server.h"

namespace muster::cli {
namespace {

struct ServeFlags {
  ClusterFlags cluster;
  EngineFlags engine;
  std::vector<std::string> schedulerNames;
  bool leaderElect = false;
};

int runServe(const ServeFlags& flags) {
  control::Options options{.settings = flags.engine.settings(), .schedulerNames = {"muster"}, .live = true};
  for (const std::string& name : flags.schedulerNames) {
    if (std::ranges::count(options.schedulerNames, name) == 0) options.schedulerNames.push_back(name);
  }
  if (flags.leaderElect) log::warn("--leader-elect has no effect: muster holds no election, so run one replica");
  catchStopSignals();
  kube::EventLoop loop;
  kube::Client client(loop, flags.cluster.load());
  try {
    serve::Server server(client, options);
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
  command.run([flags] { return runServe(*flags); });
}

const Registration kServe(20, addServe);

}  // namespace
}  // namespace muster::cli
