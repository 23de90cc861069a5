#pragma once

#include <string>
#include <vector>

#include "install/changes.h"

// Puts muster into a cluster. The manifests are those of the Helm chart, deploy/chart.
namespace muster::install {

// Of the Deployment, its Service and its account.
inline constexpr std::string_view kNamespace = "kube-system";
inline constexpr std::string_view kName = "muster";

struct Options {
  std::string image;
  // More flags for serve.
  std::vector<std::string> serveArguments;
  // Any other values of the chart, merged over its defaults.
  manifest::Value values;
};

// Every object, CRDs first, in the order in which to apply them. Needs no cluster. Throws InputError.
std::vector<manifest::Value> manifests(const Options& options);

// With Kueue's Configuration, unless that is empty or the values give their own.
Options withConfiguration(Options options, const std::string& imported);

// Installs or upgrades, and returns once the CRDs are served. Another project's CRD is left as it is, and the
// Configuration that a take-over imported stays in force.
void apply(kube::Client& client, const Options& options, const Progress& progress = {});
// What that would apply to this cluster.
std::vector<manifest::Value> manifestsFor(kube::Client& client, const Options& options);
// The Deployment's pods, and any that an earlier one left.
std::vector<manifest::Value> musterPods(kube::Client& client);
// Throws Error, saying what the pods wait for, unless every replica is up to date and ready in time.
void awaitRollout(kube::Client& client, Duration timeout);

// Adds what muster's users need to the stock view, edit and admin roles.
void extendUserRoles(kube::Client& client);
// For a serve outside the cluster: applies all but the CRDs and what runs the pods. Returns a token of the account.
std::string grantAccess(kube::Client& client);

// Fills an existing folder with what a container builder needs: `Containerfile`, and this program as `muster`.
void writeImageContext(const std::string& folder);

}  // namespace muster::install
