#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kube/client.h"
#include "launch/cloud/programs.h"

namespace muster::launch {

// What the flags of a launcher command say. Any may be empty.
struct Target {
  std::string project;
  std::string zone;
  std::string cluster;
  std::string kubeconfig;
  std::string context;
  bool dryRun = false;
  // Ask before nothing.
  bool force = false;
};

// One command's way to Google Cloud and to its cluster. Nothing is looked up until it is needed, and a dry run never
// starts gcloud.
class Session {
 public:
  explicit Session(Target target);

  bool dryRun() const { return target_.dryRun; }
  bool force() const { return target_.force; }
  const std::string& cluster() const { return target_.cluster; }

  // The flag, else gcloud's own setting, else InputError. A dry run falls back on PROJECT and REGION-ID-ZONE.
  const std::string& project();
  const std::string& zone();
  std::string region();
  // Where the cluster is: a region or a zone. Throws if it is nowhere. A dry run takes the region.
  const std::string& location();
  // The same, but empty if the project has no such cluster in the region.
  std::string findLocation();
  void assumeLocation(std::string location) { location_ = std::move(location); }

  // Runs a command that changes nothing, and returns its output without the last newline. Throws Error with what it
  // said. A dry run prints the command and returns `pretended`.
  std::string ask(const Arguments& command, std::string_view pretended = "");
  // The same for a `describe`: empty if gcloud says that the thing does not exist, and in a dry run.
  std::optional<std::string> askIfExists(const Arguments& command);
  // gcloud container clusters VERB NAME --project --location, then the rest.
  Arguments clusterCommand(std::string_view verb, const Arguments& rest = {});

  // Whether the cluster is reached through gcloud. It is not when --cluster is absent, when --kubeconfig or --context
  // is given, or when a local cluster or a context of the kubeconfig has that name.
  bool isGke();
  // Whether `cluster create --local` made it.
  bool isLocal() const;
  // For a command that makes or deletes a GKE cluster, whatever else has its name.
  void assumeGke() { gke_ = true; }
  // Connects on first use; on GKE through credentialsCommand(). A dry run on GKE must not call it.
  kube::Client& client();
  // The client, for reading. Null in a dry run when the cluster is on GKE, or does not answer.
  kube::Client* reader();
  Arguments credentialsCommand();
  // What points kubectl at the same cluster: --kubeconfig and --context, where needed. Connects, except in a dry run.
  Arguments kubectlFlags();

  // Returns if the user says yes, with --force, and in a dry run. Otherwise throws Error, naming --force.
  void confirm(std::string_view question) const;

 private:
  std::string gcloudSetting(const std::string& key, std::string_view flag, std::string_view pretended);
  void findKubeconfig();

  Target target_;
  std::string location_;
  std::optional<bool> gke_;
  bool unreachable_ = false;
  std::unique_ptr<kube::EventLoop> loop_;
  std::unique_ptr<kube::Client> client_;
};

}  // namespace muster::launch
