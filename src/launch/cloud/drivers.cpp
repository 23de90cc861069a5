#include "launch/cloud/drivers.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "launch/cloud/names.h"
#include "manifest/json.h"

namespace muster::launch {
namespace {

constexpr std::array<CsiDriver, 5> kCsiDrivers{{
    {"gcsfuse", "GcsFuseCsiDriver", "gcsFuseCsiDriverConfig"},
    {"gcpfilestore", "GcpFilestoreCsiDriver", "gcpFilestoreCsiDriverConfig"},
    {"parallelstore", "ParallelstoreCsiDriver", "parallelstoreCsiDriverConfig"},
    {"pd", "GcePersistentDiskCsiDriver", "gcePersistentDiskCsiDriverConfig"},
    {"lustre", "LustreCsiDriver", "lustreCsiDriverConfig"},
}};

bool isUsable(const manifest::Value& pool) { return pool["status"].text() != "ERROR"; }

void planIdentity(Session& session, const manifest::Value& described, Plan& plan) {
  if (described["workloadIdentityConfig"]["workloadPool"].text().empty()) {
    plan.add({.title = "Turn on workload identity",
              .command = session.clusterCommand(
                  "update", {fmt::format("--workload-pool={}.svc.id.goog", session.project()), "--quiet"})});
  }
  for (const manifest::Value& pool : described["nodePools"].items()) {
    if (!isUsable(pool) || pool["config"]["workloadMetadataConfig"]["mode"].text() == "GKE_METADATA") continue;
    const std::string name(pool["name"].text());
    plan.add({.title = "Turn on workload identity in node pool " + name,
              .command = {"gcloud", "container", "node-pools", "update", name, "--cluster=" + session.cluster(),
                          "--location=" + session.location(), "--project=" + session.project(), "--quiet",
                          "--workload-metadata=GKE_METADATA"},
              .destroys = fmt::format("the nodes of pool {}, whose pods lose the node's service account", name)});
  }
}

// Lustre's kernel modules come only with new nodes. GKE does not tell which pools have them, so a file for each pool
// reminds a rerun of what is left. `turnOn` is null if the driver is on.
std::vector<Step> lustreNodeSteps(Session& session, const manifest::Value& described, Step* turnOn) {
  std::vector<Step> steps;
  for (const manifest::Value& pool : described["nodePools"].items()) {
    const std::string name(pool["name"].text());
    const std::string reminder = fmt::format("{}/gke/{}/{}/{}/needs-lustre-{}", stateFolder(), session.project(),
                                             session.location(), session.cluster(), name);
    if (!isUsable(pool) || (turnOn == nullptr && access(reminder.c_str(), F_OK) != 0)) continue;
    if (turnOn != nullptr) turnOn->files.push_back({reminder, ""});
    steps.push_back({.title = "Recreate the nodes of pool " + name,
                     .command = session.clusterCommand("upgrade", {"--node-pool=" + name, "--quiet"}),
                     .action = [reminder] { unlink(reminder.c_str()); },
                     .destroys = fmt::format("the nodes of pool {}, to give them the Lustre client", name)});
  }
  return steps;
}

}  // namespace

std::span<const CsiDriver> csiDrivers() { return kCsiDrivers; }

bool ClusterFeatures::hasDriver(std::string_view type) const { return std::ranges::count(drivers, type) > 0; }

manifest::Value describeGkeCluster(Session& session) {
  const std::string described = session.ask(session.clusterCommand("describe", {"--format=json"}), "null");
  try {
    return manifest::parseJson(described);
  } catch (const InputError& error) {
    fail("cannot read gcloud's description of cluster {}: {}", session.cluster(), error.what());
  }
}

void planFeatures(Session& session, const manifest::Value& described, const ClusterFeatures& features, Plan& plan) {
  if (features.needsIdentity()) planIdentity(session, described, plan);
  for (const CsiDriver& driver : kCsiDrivers) {
    if (!features.hasDriver(driver.type)) continue;
    const manifest::Value& setting = described["addonsConfig"][driver.setting];
    const bool legacyPort = driver.type == "lustre" && features.legacyLustrePort;
    const bool on = setting["enabled"].boolean() && (!legacyPort || setting["enableLegacyLustrePort"].boolean());
    const std::string flag =
        legacyPort ? "--enable-legacy-lustre-port" : fmt::format("--update-addons={}=ENABLED", driver.addon);
    Step turnOn{.title = fmt::format("Turn on {}", driver.addon),
                .command = session.clusterCommand("update", {flag, "--quiet"})};
    std::vector<Step> afterwards;
    if (driver.type == "lustre") afterwards = lustreNodeSteps(session, described, on ? nullptr : &turnOn);
    if (!on) plan.add(std::move(turnOn));
    for (Step& step : afterwards) plan.add(std::move(step));
  }
}

std::string memberFlag(std::string_view project, std::string_view projectNumber, std::string_view space,
                       std::string_view account) {
  return fmt::format(
      "--member=principal://iam.googleapis.com/projects/{}/locations/global/workloadIdentityPools/{}.svc.id.goog/"
      "subject/ns/{}/sa/{}",
      projectNumber, project, space, account);
}

std::string workloadPolicyName(const Device& device) {
  return fmt::format("{}-{}-placement-policy", device.canonicalName, device.topology);
}

void planWorkloadPolicy(Session& session, const Device& device, Plan& plan) {
  const std::string name = workloadPolicyName(device);
  const std::string project = "--project=" + session.project();
  const std::string region = "--region=" + session.region();
  if (session.askIfExists({"gcloud", "beta", "compute", "resource-policies", "describe", name, project, region}))
    return;
  plan.add({.title = "Create placement policy " + name,
            .command = {"gcloud", "beta", "compute", "resource-policies", "create", "workload-policy", name, project,
                        region, "--type=HIGH_THROUGHPUT", "--accelerator-topology=" + device.topology}});
}

}  // namespace muster::launch
