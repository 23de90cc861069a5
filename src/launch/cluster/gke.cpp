#include "launch/cluster/gke.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/strings.h"
#include "launch/cloud/names.h"
#include "launch/cluster/template.h"
#include "manifest/yaml.h"

namespace muster::launch {
namespace {

using manifest::Value;

// What is still being made or deleted, or empty.
std::string unsettledPart(const Value& described) {
  if (described["status"].text() == "PROVISIONING") return "the cluster";
  for (const Value& pool : described["nodePools"].items()) {
    const std::string_view status = pool["status"].text();
    if (status == "PROVISIONING" || status == "STOPPING") return fmt::format("node pool {}", pool["name"].text());
  }
  return "";
}

void planAuthorizedNetworks(Session& session, const ClusterSpec& spec, const Value& described, Plan& plan) {
  const bool privateNodes = described["privateClusterConfig"]["enablePrivateNodes"].boolean() ||
                            described["networkConfig"]["defaultEnablePrivateNodes"].boolean();
  if (spec.isPrivate && !described.isNull() && !privateNodes) {
    fail("cluster {} exists and is public. Leave out --private and --authorized-networks, or delete it first",
         spec.name);
  }
  const std::set<std::string_view> wanted(spec.authorizedNetworks.begin(), spec.authorizedNetworks.end());
  std::set<std::string_view> present;
  for (const Value& block : described["masterAuthorizedNetworksConfig"]["cidrBlocks"].items()) {
    present.insert(block["cidrBlock"].text());
  }
  if (wanted.empty() || wanted == present) return;
  plan.add(
      {.title = "Authorize networks",
       .command = session.clusterCommand("update", {"--enable-master-authorized-networks",
                                                    "--master-authorized-networks=" + joined(wanted, ","), "--quiet"}),
       .destroys = std::ranges::includes(wanted, present) ? "" : "the authorized networks " + joined(present, ",")});
}

}  // namespace

std::string chooseGkeVersion(Session& session, const ClusterSpec& spec) {
  const bool chosen = !spec.gkeVersion.empty();
  const auto channelSetting = [&](std::string_view channel, std::string_view field, std::string_view pretended) {
    return session.ask(
        {"gcloud", "container", "get-server-config", "--project=" + session.project(), "--region=" + session.region(),
         "--flatten=channels", fmt::format("--filter=channels.channel={}", channel),
         fmt::format("--format=value(channels.{})", field)},
        pretended);
  };
  if (!chosen) {
    std::string version = channelSetting("RAPID", "defaultVersion", "DEFAULT-VERSION");
    if (version.empty()) fail("gcloud names no default GKE version for {}: give --gke-version", session.region());
    return version;
  }
  const std::string valid = channelSetting("REGULAR", "validVersions", spec.gkeVersion);
  if (!(";" + valid + ";").contains(";" + spec.gkeVersion + ";")) {
    refuse("GKE's regular channel has no version {} in {}. It has: {}", spec.gkeVersion, session.region(), valid);
  }
  return spec.gkeVersion;
}

Value settledCluster(Session& session) {
  if (session.findLocation().empty()) {
    session.assumeLocation(session.region());
    return {};
  }
  std::string awaited;
  for (Duration pause = kSecond;; pause = std::min(2 * pause, 15 * kSecond)) {
    Value described = describeGkeCluster(session);
    const std::string_view status = described["status"].text();
    if (status == "STOPPING") fail("cluster {} is being deleted. Run this again when it is gone", session.cluster());
    if (status == "ERROR") {
      fail(
          "GKE could not make cluster {}: {}\nRemove it with `muster cluster delete --cluster {}`, then run this again",
          session.cluster(), described["statusMessage"].text("it gives no reason"), session.cluster());
    }
    const std::string part = unsettledPart(described);
    if (part.empty()) return described;
    if (part != awaited) fmt::print(stderr, "Waiting for GKE to finish its work on {}\n", part);
    awaited = part;
    pauseFor(pause);
  }
}

Step createClusterStep(Session& session, const ClusterSpec& spec, const std::string& version) {
  Arguments command{"gcloud", "beta", "container", "clusters", "create", spec.name};
  appendTo(command,
           {"--project=" + session.project(), "--region=" + session.region(), "--node-locations=" + session.zone(),
            "--cluster-version=" + version, "--machine-type=" + spec.systemMachine, "--enable-autoscaling",
            "--total-min-nodes=1", "--total-max-nodes=1000", fmt::format("--num-nodes={}", spec.systemNodes),
            "--autoscaling-profile=optimize-utilization", "--labels=gke_product_type=muster",
            spec.gkeVersion.empty() ? "--release-channel=rapid" : "--release-channel=regular", "--enable-ip-alias",
            "--enable-dataplane-v2", "--enable-multi-networking", "--enable-dns-access"});
  if (!spec.gkeVersion.empty()) command.emplace_back("--no-enable-autoupgrade");
  if (spec.isPrivate) appendTo(command, {"--enable-master-authorized-networks", "--enable-private-nodes"});
  if (!spec.device.isGpu()) appendTo(command, {"--location-policy=BALANCED", "--scopes=storage-full,gke-default"});
  if (spec.features.needsIdentity())
    command.push_back(fmt::format("--workload-pool={}.svc.id.goog", session.project()));
  if (spec.features.legacyLustrePort) command.emplace_back("--enable-legacy-lustre-port");
  std::vector<std::string_view> addons;
  for (const CsiDriver& driver : csiDrivers()) {
    if (spec.features.hasDriver(driver.type)) addons.push_back(driver.addon);
  }
  if (!spec.rayVersion.empty()) addons.emplace_back("RayOperator");
  if (spec.checkpoints) addons.emplace_back("HighScaleCheckpointing");
  if (!addons.empty()) command.push_back("--addons=" + joined(addons, ","));
  appendTo(command, spec.clusterArguments);
  return {.title = "Create cluster " + spec.name, .command = command};
}

void planClusterUpdates(Session& session, const ClusterSpec& spec, const Value& described, Plan& plan) {
  if (!spec.device.blueprint) planAuthorizedNetworks(session, spec, described, plan);
  if (described.isNull()) return;
  planFeatures(session, described, spec.features, plan);
  const auto turnOn = [&](std::string_view addon, std::string_view setting) {
    if (described["addonsConfig"][setting]["enabled"].boolean()) return;
    plan.add(
        {.title = fmt::format("Turn on {}", addon),
         .command = session.clusterCommand("update", {fmt::format("--update-addons={}=ENABLED", addon), "--quiet"})});
  };
  if (!spec.rayVersion.empty()) turnOn("RayOperator", "rayOperatorConfig");
  if (spec.checkpoints) turnOn("HighScaleCheckpointing", "highScaleCheckpointingConfig");
}

void planAutoprovisioning(Session& session, const ClusterSpec& spec, const Value& described,
                          const std::vector<std::string>& pools, Plan& plan) {
  if (!spec.autoprovisioning) return;
  const Value limits = Value::object({{"zone", session.zone()},
                                      {"accelerator", spec.device.accelerator},
                                      {"minimum", spec.minimumChips},
                                      {"maximum", spec.chipQuota()}});
  const Value& autoscaling = described["autoscaling"];
  // The API writes 64-bit numbers as text, and leaves out a zero.
  const bool limited = std::ranges::any_of(autoscaling["resourceLimits"].items(), [&](const Value& limit) {
    return limit["resourceType"].text() == spec.device.accelerator &&
           limit["minimum"].text("0") == std::to_string(spec.minimumChips) &&
           limit["maximum"].text() == std::to_string(spec.chipQuota());
  });
  if (!limited || !autoscaling["enableNodeAutoprovisioning"].boolean()) {
    const std::string file = gkeFolder(session) + "/autoprovisioning.yaml";
    plan.add({.title = "Turn on node autoprovisioning",
              .files = {{file, manifest::toYaml(clusterTemplate("parts", "autoprovisioning", limits))}},
              .command = session.clusterCommand(
                  "update", {"--enable-autoprovisioning", "--autoprovisioning-config-file=" + file, "--quiet"})});
  }
  if (!described.isNull() && autoscaling["autoscalingProfile"].text() != "OPTIMIZE_UTILIZATION") {
    plan.add({.title = "Let the autoscaler remove idle nodes sooner",
              .command = session.clusterCommand("update", {"--autoscaling-profile=optimize-utilization", "--quiet"})});
  }
  std::vector<Step> updates;
  for (const std::string& name : pools) {
    const bool done = std::ranges::any_of(described["nodePools"].items(), [&](const Value& pool) {
      return pool["name"].text() == name && pool["autoscaling"]["autoprovisioned"].boolean();
    });
    if (done) continue;
    updates.push_back({.title = "Hand node pool " + name + " to the autoprovisioner",
                       .command = {"gcloud", "container", "node-pools", "update", name, "--cluster=" + spec.name,
                                   "--project=" + session.project(), "--location=" + session.location(),
                                   "--enable-autoprovisioning", "--enable-autoscaling"}});
  }
  plan.addTogether("Hand the node pools to the autoprovisioner", std::move(updates));
}

void planCloudExtras(Session& session, const ClusterSpec& spec, Plan& plan) {
  if (!spec.tensorboard.empty()) {
    const Arguments where{"--project=" + session.project(), "--region=" + spec.tensorboardRegion};
    Arguments list{"gcloud", "ai", "tensorboards", "list", "--format=value(displayName)"};
    Arguments create{"gcloud", "ai", "tensorboards", "create", "--display-name=" + spec.tensorboard};
    appendTo(list, where);
    appendTo(create, where);
    if (std::ranges::count(linesOf(session.ask(list)), spec.tensorboard) == 0) {
      plan.add({.title = "Create TensorBoard " + spec.tensorboard, .command = create});
    }
  }
  if (!spec.checkpoints) return;
  const std::string number = session.ask(
      {"gcloud", "projects", "describe", session.project(), "--format=value(projectNumber)"}, "PROJECT-NUMBER");
  const std::string member =
      memberFlag(session.project(), number, "gke-managed-checkpointing", "gke-checkpointing-multitier-node");
  plan.add({.title = "Let the checkpoint service write to bucket " + spec.checkpointBucket,
            .command = {"gcloud", "storage", "buckets", "add-iam-policy-binding", "gs://" + spec.checkpointBucket,
                        member, "--role=roles/storage.objectUser", "--project=" + session.project(), "--quiet"}});
}

std::string tcpxNetworkName(const Session& session, int number) {
  return fmt::format("{}-net-{}", session.cluster(), number);
}

std::string tcpxSubnetName(Session& session, int number) {
  return fmt::format("{}-{}-sub-{}", session.cluster(), session.region(), number);
}

std::vector<std::string> listComputeNames(Session& session, const Arguments& group) {
  Arguments command{"gcloud", "compute"};
  appendTo(command, group);
  appendTo(command, {"list", "--project=" + session.project(), fmt::format("--filter=name~^{}-", session.cluster()),
                     "--format=value(name)"});
  return linesOf(session.ask(command));
}

std::string gkeFolder(Session& session) {
  return fmt::format("{}/gke/{}/{}/{}", stateFolder(), session.project(), session.region(), session.cluster());
}

}  // namespace muster::launch
