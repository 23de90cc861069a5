#include "install/install.h"

#include "base/error.h"
#include "base/files.h"
#include "cli/cluster_flags.h"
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

int runInstall(const InstallFlags& flags) {
  const install::Options options = installOptionsOf(flags);
  const std::vector<manifest::Value> objects = install::manifests(options);
  if (flags.dryRun) {
    for (const manifest::Value& object : objects) fmt::print("---\n{}", manifest::toYaml(object));
    return 0;
  }
  kube::EventLoop loop;
  kube::Client client(loop, flags.cluster.load());
  client.checkConnection();
  install::apply(client, options,
                 [](const std::string& object, std::string_view outcome) { fmt::print("{} {}\n", object, outcome); });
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
  command.toggle("--dry-run", flags->dryRun, "Print the manifests, and reach no cluster");
  command.option("SERVE_FLAGS", flags->options.serveArguments, "After --, more flags for serve");
  command.run([flags] { return runInstall(*flags); });
}

const Registration kInstall(45, addInstall);

}  // namespace
}  // namespace muster::cli
