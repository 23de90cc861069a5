#include "install/uninstall.h"

#include <algorithm>

#include "base/error.h"
#include "base/prompt.h"
#include "cli/cluster_flags.h"
#include "cli/printed_changes.h"
#include "report/table.h"

namespace muster::cli {
namespace {

struct UninstallFlags {
  ClusterFlags cluster;
  install::UninstallOptions options;
  bool dryRun = false;
  bool force = false;
  std::string helmRelease;
};

void confirmLiftingGates(const UninstallFlags& flags, const std::vector<install::GatedPod>& pods) {
  report::Table table({"NAMESPACE", "POD", "THEN"});
  for (const auto& [space, name, wouldStart] : pods) {
    table.add({space, name, wouldStart ? "starts without quota" : "has no scheduler"});
  }
  fmt::print(stderr, "These pods wait for quota, and lose their gates:\n{}", table.render());
  if (flags.force || flags.dryRun) return;
  if (flags.helmRelease.empty()) return confirmOrFail("Go ahead?");
  // Helm cannot ask.
  if (std::ranges::any_of(pods, &install::GatedPod::wouldStart)) {
    fail(
        "nothing was changed. Delete the pods that would start without quota, or let them start with "
        "`muster uninstall --force`. Then run `helm uninstall` again");
  }
}

int runUninstall(const UninstallFlags& flags) {
  if (flags.options.keepScheduler && flags.options.noRestore) {
    refuse("--keep-scheduler only restores, so it cannot go with --no-restore");
  }
  kube::EventLoop loop;
  kube::Client client(loop, flags.cluster.load());
  client.checkConnection();
  if (!flags.helmRelease.empty() && install::isInstalledOtherwise(client, flags.helmRelease)) {
    fmt::print("muster is not installed as the Helm release {}, so nothing was changed.\n", flags.helmRelease);
    return 0;
  }
  install::UninstallOptions options = flags.options;
  options.confirm = [&flags](const std::vector<install::GatedPod>& pods) { confirmLiftingGates(flags, pods); };
  const std::vector<install::Dependent> dependents = install::uninstall(printedChanges(client, flags.dryRun), options);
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
  command.toggle("--force", flags->force, "Lift the gates of pods that wait for quota, without asking");
  command.option("--helm-release", flags->helmRelease, "For the chart's hook: act only on this release, and never ask")
      .valueName("NAME");
  command.toggle("--dry-run", flags->dryRun, "Print what would change, and change nothing");
  command.run([flags] { return runUninstall(*flags); });
}

const Registration kUninstall(46, addUninstall);

}  // namespace
}  // namespace muster::cli
