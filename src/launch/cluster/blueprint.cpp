#include "launch/cluster/blueprint.h"

#include <openssl/sha.h>
#include <unistd.h>

#include <array>

#include "base/error.h"
#include "base/files.h"
#include "launch/cluster/gke.h"
#include "launch/cluster/template.h"
#include "manifest/json.h"
#include "manifest/yaml.h"

namespace muster::launch {
namespace {

using manifest::Value;

constexpr std::string_view kClusterModule = "modules/scheduler/gke-cluster";
constexpr std::string_view kPoolModule = "modules/compute/gke-node-pool";

std::string blueprintPath(Session& session) { return gkeFolder(session) + "/blueprint.yaml"; }

std::string deploymentOf(Session& session) {
  return deploymentName(session.project(), session.region(), session.cluster());
}

// Where xpk keeps the same cluster's state.
std::string statePrefix(Session& session) {
  return fmt::format("xpk_terraform_state/{}-{}/{}/", session.project(), session.region(), session.cluster());
}

std::string blueprintUrl(Session& session, const std::string& bucket) {
  return fmt::format("gs://{}/{}blueprint.yaml", bucket, statePrefix(session));
}

// What the last run deployed, or null.
Value storedBlueprint(Session& session, const std::string& bucket) {
  const std::string path = blueprintPath(session);
  std::string text;
  if (!bucket.empty()) {
    text = session.askIfExists({"gcloud", "storage", "cat", blueprintUrl(session, bucket)}).value_or("");
  }
  if (text.empty() && access(path.c_str(), F_OK) == 0) text = readFile(path);
  try {
    return manifest::parseYaml(text);
  } catch (const InputError& error) {
    throw error.inFile(path);
  }
}

Value clusterSettingsIn(const Value& blueprint) {
  for (const Value& group : blueprint["deployment_groups"].items()) {
    for (const Value& module : group["modules"].items()) {
      if (module["source"].text() == kClusterModule) return module["settings"];
    }
  }
  return {};
}

Step expandStep(Session& session, const Value& blueprint) {
  return {.title = "Write the blueprint, and expand it",
          .files = {{blueprintPath(session), manifest::toYaml(blueprint)}},
          .command = {"gcluster", "create", blueprintPath(session), "--out=" + gkeFolder(session),
                      "--overwrite-deployment", "--force"}};
}

Arguments gclusterCommand(Session& session, const char* verb) {
  if (!session.dryRun()) requireProgram("terraform");
  return {"gcluster", verb, gkeFolder(session) + "/" + deploymentOf(session), "--auto-approve"};
}

Value placeholdersOf(Session& session, const ClusterSpec& spec) {
  const bool a4 = spec.device.machineType.starts_with("a4-");
  const std::string megaPool = spec.name + "-a3-megagpu-pool-0";
  Value values = Value::object({{"deployment", deploymentOf(session)},
                                {"project", session.project()},
                                {"region", session.region()},
                                {"zone", session.zone()},
                                {"cluster", spec.name},
                                {"systemMachine", spec.systemMachine},
                                {"systemNodes", spec.systemNodes},
                                {"machine", spec.device.machineType},
                                {"accelerator", spec.device.accelerator},
                                {"chips", spec.device.chipsPerVm},
                                {"megaPool", megaPool.size() <= 40 ? megaPool : nodePoolName(spec.name, 0)},
                                {"primaryMtu", a4 ? Value(8896) : Value()},
                                {"clusterModule", a4 ? "a4-cluster" : "a3-ultragpu-cluster"},
                                {"poolModule", a4 ? "a4-pool" : "a3u-pool"}});
  for (const std::string& network :
       spec.authorizedNetworks.empty() ? Arguments{"0.0.0.0/0"} : spec.authorizedNetworks) {
    values.at("authorized").push(Value::object({{"cidr_block", network}, {"display_name", "kubectl-access-network"}}));
  }
  if (!spec.stateBucket.empty()) {
    const Value where = Value::object({{"bucket", spec.stateBucket}, {"prefix", statePrefix(session)}});
    values.at("backend") = Value::object({{"type", "gcs"}, {"configuration", where}});
  }
  return values;
}

// A rerun keeps the version and the dates of the run before, so that it changes nothing by itself.
Value clusterSettings(Session& session, const ClusterSpec& spec, const Value& values, const Value& before) {
  Value settings = clusterTemplate("blueprints", "cluster", values);
  std::string version(before["min_master_version"].text());
  if (version.empty() || !spec.gkeVersion.empty()) version = chooseGkeVersion(session, spec);
  settings.at("min_master_version") = version;
  settings.at("version_prefix") = version.substr(0, version.find('.', version.find('.') + 1)) + ".";
  // A channel forces upgrades on, and flex start needs them off.
  settings.at("release_channel") = spec.flex() ? "UNSPECIFIED" : spec.gkeVersion.empty() ? "RAPID" : "REGULAR";
  if (!spec.flex() && spec.device.network == GpuNetwork::Rdma) {
    const Time now = wallClock();
    const Value exclusion = Value::object({{"name", "no-minor-or-node-upgrades"},
                                           {"start_time", formatTimestamp(now)},
                                           {"end_time", formatTimestamp(now + 90 * 24 * kHour)},
                                           {"exclusion_scope", "NO_MINOR_OR_NODE_UPGRADES"}});
    const Value& earlier = before["maintenance_exclusions"];
    settings.at("maintenance_exclusions") = earlier.isNull() ? Value::array({exclusion}) : earlier;
  }
  for (const auto& [driver, setting] : {std::pair{"gcpfilestore", "enable_filestore_csi"},
                                        {"parallelstore", "enable_parallelstore_csi"},
                                        {"pd", "enable_persistent_disk_csi"}}) {
    if (spec.features.hasDriver(driver) || before[setting].boolean()) settings.at(setting) = true;
  }
  return settings;
}

Value poolSettings(const ClusterSpec& spec, const Value& values, const Value& reservation) {
  Value settings = clusterTemplate("blueprints", "pool", values);
  const bool reserved = spec.capacity == Capacity::Reservation;
  settings.at("spot") = spec.capacity == Capacity::Spot;
  settings.at("auto_upgrade") = !spec.flex();
  Value& affinity = settings.at("reservation_affinity");
  affinity.at("consume_reservation_type") = reserved ? "SPECIFIC_RESERVATION" : "NO_RESERVATION";
  affinity.at("specific_reservations") = Value::array();
  if (reserved) affinity.at("specific_reservations").push(Value::object({{"name", spec.reservation}}));
  if (spec.flex()) {
    manifest::applyMergePatch(settings, clusterTemplate("blueprints", "flex", values));
    settings.at("enable_queued_provisioning") = spec.queuedProvisioning();
  } else {
    settings.at("static_node_count") = spec.gpuNodes;
  }
  if (spec.device.machineType.starts_with("a4-")) {
    settings.at("disk_type") = "hyperdisk-balanced";
    settings.at("local_ssd_count_ephemeral_storage") = 32;
  }
  if (spec.device.network != GpuNetwork::Tcpxo || spec.capacity == Capacity::Spot) return settings;
  settings.at("host_maintenance_interval") =
      reservation["specificReservation"]["instanceProperties"]["maintenanceInterval"].text("PERIODIC");
  if (const std::string_view policy = reservation["resourcePolicies"]["policy"].text(); !policy.empty()) {
    settings.at("placement_policy") =
        Value::object({{"type", "COMPACT"}, {"name", policy.substr(policy.rfind('/') + 1)}});
  }
  return settings;
}

Value blueprintOf(Session& session, const ClusterSpec& spec, const Value& reservation, const Value& stored) {
  const Value values = placeholdersOf(session, spec);
  const bool mega = spec.device.network == GpuNetwork::Tcpxo;
  Value modules;
  const Value listed = clusterTemplate("blueprints", mega ? "tcpxo" : "rdma", values);
  for (Value module : listed.items()) {
    if (module["source"].text() == kClusterModule) {
      manifest::applyMergePatch(module.at("settings"),
                                clusterSettings(session, spec, values, clusterSettingsIn(stored)));
    } else if (module["source"].text() == kPoolModule) {
      manifest::applyMergePatch(module.at("settings"), poolSettings(spec, values, reservation));
      if (mega && spec.capacity == Capacity::OnDemand) {
        module.at("use").push(modules.push(clusterTemplate("blueprints", "placement", values))["id"]);
      }
    }
    modules.push(std::move(module));
  }
  Value blueprint = clusterTemplate("blueprints", "blueprint", values);
  blueprint.at("deployment_groups").push(Value::object({{"group", "primary"}, {"modules", modules}}));
  return blueprint;
}

}  // namespace

void planBlueprint(Session& session, const ClusterSpec& spec, const Value& reservation, bool clusterExists,
                   Plan& plan) {
  const Value stored = storedBlueprint(session, spec.stateBucket);
  if (clusterExists && stored.isNull()) {
    fail(
        "cluster {} exists, but its blueprint is not on this machine{}. Give the --cluster-state-gcs-bucket that it "
        "was made with, or add the queues to it with `muster cluster adapt`",
        spec.name, spec.stateBucket.empty() ? "" : " or in the bucket");
  }
  const Value blueprint = blueprintOf(session, spec, reservation, stored);
  if (clusterExists && stored["terraform_backend_defaults"] != blueprint["terraform_backend_defaults"]) {
    refuse("cluster {} keeps Terraform's state elsewhere: give --cluster-state-gcs-bucket as when it was made",
           spec.name);
  }
  plan.add(expandStep(session, blueprint));
  if (!spec.stateBucket.empty()) {
    plan.add({.title = "Keep the blueprint in bucket " + spec.stateBucket,
              .command = {"gcloud", "storage", "cp", blueprintPath(session), blueprintUrl(session, spec.stateBucket)}});
  }
  const bool changed = clusterExists && stored != blueprint;
  plan.add({.title = "Deploy the networks, the cluster and its node pool",
            .command = gclusterCommand(session, "deploy"),
            .destroys = changed ? "whatever Terraform must remake for the changed blueprint, the node pool too" : ""});
}

bool planBlueprintRemoval(Session& session, const std::string& stateBucket, const std::string& destroys, Plan& plan) {
  const Value stored = storedBlueprint(session, stateBucket);
  if (stored.isNull()) return false;
  plan.add(expandStep(session, stored));
  plan.add({.title = "Destroy cluster " + session.cluster() + " and its networks",
            .command = gclusterCommand(session, "destroy"),
            .destroys = destroys});
  const std::string bucket(stored["terraform_backend_defaults"]["configuration"]["bucket"].text());
  if (!bucket.empty()) {
    plan.add({.title = "Remove the blueprint from bucket " + bucket,
              .command = {"gcloud", "storage", "rm", blueprintUrl(session, bucket)}});
  }
  plan.add({.title = "Forget the blueprint",
            .action = [path = blueprintPath(session)] { unlink(path.c_str()); },
            .equivalent = {"rm", blueprintPath(session)}});
  return true;
}

std::string deploymentName(std::string_view project, std::string_view region, std::string_view cluster) {
  const std::string text = fmt::format("{}-{}-{}", project, region, cluster);
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data());
  constexpr uint64_t kFiveDigits = 36ULL * 36 * 36 * 36 * 36;
  uint64_t rest = 0;
  for (const unsigned char byte : digest) rest = (rest * 256 + byte) % kFiveDigits;
  std::string digits;
  for (; digits.size() < 5; rest /= 36) digits.insert(0, 1, "0123456789abcdefghijklmnopqrstuvwxyz"[rest % 36]);
  return fmt::format("{}-{}", cluster, digits);
}

}  // namespace muster::launch
