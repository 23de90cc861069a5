#include "install/install.h"

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "cli/cluster_flags.h"
#include "cli/printed_changes.h"
#include "install/crds.h"
#include "install/take_over.h"
#include "manifest/reader.h"
#include "manifest/yaml.h"

namespace muster::cli {
namespace {

struct InstallFlags {
  ClusterFlags cluster;
  install::Options options;
  std::string valuesFile;
  Duration wait = 0;
  bool dryRun = false;
  bool crdsOnly = false;
  bool takeOver = false;
  std::vector<std::string> whileRunning;
};

install::Options installOptionsOf(const InstallFlags& flags) {
  install::Options options = flags.options;
  if (flags.valuesFile.empty()) return options;
  const std::string text = readFile(flags.valuesFile);
  try {
    options.values = manifest::parseYaml(text);
    install::manifests(options);
  } catch (const InputError& error) {
    throw error.line() > 0 ? error.inFile(manifest::displayName(flags.valuesFile)) : error;
  }
  return options;
}

void checkTakeOverFlags(const InstallFlags& flags, const install::Options& options) {
  if (flags.whileRunning.empty()) return;
  if (!flags.takeOver) refuse("--while-running needs --take-over");
  std::vector<std::string> arguments = options.serveArguments;
  for (const manifest::Value& argument : options.values["args"].items()) arguments.emplace_back(argument.text());
  const auto confines = [](const std::string& argument) {
    return argument.starts_with("--namespace-selector") || argument.starts_with("--node-selector");
  };
  if (std::ranges::any_of(arguments, confines)) {
    refuse("a serve that is confined to part of the cluster cannot stand in for a running peer: drop --while-running");
  }
}

int printManifests(const std::vector<manifest::Value>& objects) {
  for (const manifest::Value& object : objects) fmt::print("---\n{}", manifest::toYaml(object));
  return 0;
}

// A dry run needs no cluster. With one, its output is safe to apply there.
std::vector<manifest::Value> plannedManifests(const InstallFlags& flags, const install::Options& options) {
  try {
    kube::EventLoop loop;
    kube::Client client(loop, flags.cluster.load());
    client.checkConnection();
    return install::manifestsFor(client, options);
  } catch (const Error& error) {
    fmt::print(stderr, "note: every CRD is printed, also any that another project has installed: {}\n", error.what());
    return install::manifests(options);
  }
}

int runInstallCrds(const InstallFlags& flags) {
  const install::Options& options = flags.options;
  if (flags.takeOver || flags.wait > 0 || !flags.valuesFile.empty() || !flags.whileRunning.empty() ||
      !options.image.empty() || !options.serveArguments.empty()) {
    refuse("--crds-only installs no pods, and goes only with --dry-run, --kubeconfig and --context");
  }
  kube::EventLoop loop;
  kube::Client client(loop, flags.cluster.load());
  client.checkConnection();
  if (flags.dryRun) return printManifests(install::crdManifestsFor(client));
  install::installCrds(client, printedChanges(client, false).progress);
  return 0;
}

int runInstall(const InstallFlags& flags) {
  if (flags.crdsOnly) return runInstallCrds(flags);
  const install::Options options = installOptionsOf(flags);
  install::manifests(options);
  checkTakeOverFlags(flags, options);
  if (flags.dryRun && !flags.takeOver) return printManifests(plannedManifests(flags, options));
  kube::EventLoop loop;
  kube::Client client(loop, flags.cluster.load());
  client.checkConnection();
  // As comments in a dry run, whose output is YAML.
  const install::Changes changes = printedChanges(client, flags.dryRun, flags.dryRun ? "# " : "");
  // First, since a stopped Kueue's webhook may refuse muster's own Deployment.
  if (flags.takeOver) {
    const std::string imported = install::takeOver(changes, flags.whileRunning);
    if (!imported.empty()) {
      changes.progress("Kueue's Configuration",
                       options.values["config"].isNull() ? "imported" : "overridden by --values");
    }
    if (flags.dryRun)
      return printManifests(install::manifestsFor(client, install::withConfiguration(options, imported)));
  }
  install::apply(client, options, changes.progress);
  if (flags.wait == 0) return 0;
  std::fflush(stdout);
  fmt::print(stderr, "Waiting for muster's pods\n");
  install::awaitRollout(client, flags.wait);
  fmt::print("muster is ready\n");
  return 0;
}

void addInstall(Command root) {
  const auto flags = std::make_shared<InstallFlags>();
  Command command = root.subcommand("install", "Put muster into a cluster, or upgrade it");
  flags->cluster.addTo(command);
  command.option("--image", flags->options.image, "An image of muster that the cluster can pull").valueName("IMAGE");
  command.option("--values", flags->valuesFile, "Values of the Helm chart, such as replicas and resources")
      .valueName("FILE");
  command.duration("--wait", flags->wait, "Wait this long for the pods to be ready");
  command.toggle("--take-over", flags->takeOver,
                 "Save and replace the webhooks of a stopped Kueue or JobSet, and import Kueue's Configuration");
  command.option("--while-running", flags->whileRunning, "Take these over before they stop, so that no job is refused")
      .commaSeparated()
      .oneOf({"kueue", "jobset"});
  command.toggle("--crds-only", flags->crdsOnly, "Only create the missing CRDs, and update muster's own");
  command.toggle("--dry-run", flags->dryRun, "Print the manifests, and change nothing");
  command.option("SERVE_FLAGS", flags->options.serveArguments, "After --, more flags for serve");
  command.run([flags] { return runInstall(*flags); });
}

const Registration kInstall(45, addInstall);

}  // namespace
}  // namespace muster::cli
