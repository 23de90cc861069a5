#include "install/uninstall.h"

#include "base/error.h"
#include "cli/cluster_flags.h"
#include "cli/printed_changes.h"
#include "report/table.h"

namespace muster::cli {
namespace {

struct UninstallFlags {
  ClusterFlags cluster;
  install::UninstallOptions options;
  bool dryRun = false;
};

int runUninstall(const UninstallFlags& flags) {
  if (flags.options.keepScheduler && flags.options.noRestore) {
    refuse("--keep-scheduler only restores, so it cannot go with --no-restore");
  }
  kube::EventLoop loop;
  kube::Client client(loop, flags.cluster.load());
  client.checkConnection();
  const std::vector<install::Dependent> dependents =
      install::uninstall(printedChanges(client, flags.dryRun), flags.options);
  if (dependents.empty()) {
    fmt::print("\nNothing names muster as its scheduler.\n");
    return 0;
  }
  report::Table table({"NAMESPACE", "NAME", "STATE"});
  for (const auto& [space, name, state] : dependents) table.add({space, name, state});
  fmt::print(
      "\nThese still name muster as their scheduler. Without it, what runs carries on, but no new pod starts:\n{}",
      table.render());
  return 0;
}

void addUninstall(Command root) {
  const auto flags = std::make_shared<UninstallFlags>();
  Command command = root.subcommand("uninstall", "Take muster out of a cluster, and restore what it took over");
  flags->cluster.addTo(command);
  command.toggle("--keep-scheduler", flags->options.keepScheduler,
                 "Only restore Kueue's and JobSet's webhooks; muster stays for the pods that name it");
  command.toggle("--no-restore", flags->options.noRestore, "Kueue and JobSet are not coming back: drop what was saved");
  command.duration("--timeout", flags->options.timeout, "How long to wait for muster's pods to end");
  command.toggle("--dry-run", flags->dryRun, "Print what would change, and change nothing");
  command.run([flags] { return runUninstall(*flags); });
}

const Registration kUninstall(46, addUninstall);

}  // namespace
}  // namespace muster::cli
