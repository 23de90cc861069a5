#include "launch/cluster/spec.h"

#include <arpa/inet.h>
#include <re2/re2.h>

#include <array>

#include "base/error.h"
#include "base/quantity.h"
#include "launch/cluster/template.h"
#include "report/table.h"

namespace muster::launch {
namespace {

using manifest::Value;

void checkForm(std::string_view flag, const std::string& text, const char* pattern, std::string_view expected) {
  if (!text.empty() && !RE2::FullMatch(text, pattern)) {
    refuse("{} \"{}\" is not {}", flag, report::printable(text), expected);
  }
}

void checkNetwork(const std::string& network) {
  std::string address;
  int bits = 0;
  in_addr parsed{};
  if (!RE2::FullMatch(network, R"((.*)/(\d\d?))", &address, &bits) || bits > 32 ||
      inet_pton(AF_INET, address.c_str(), &parsed) != 1) {
    refuse("--authorized-networks \"{}\" is not a range such as 203.0.113.0/24", report::printable(network));
  }
}

// Blueprints read $(...) in any string, so these must be plain.
void checkForms(const ClusterSpec& spec) {
  checkForm("--reservation", spec.reservation, "[a-z0-9][-a-z0-9/.:A-Z]*", "one reservation's name or path");
  checkForm("--gke-version", spec.gkeVersion, R"(\d+\.\d+[-.a-z0-9]*)", "a version such as 1.33.5-gke.100");
  checkForm("--default-pool-cpu-machine-type", spec.systemMachine, "[a-z][-a-z0-9]*", "a machine type");
  checkForm("--pathways-gce-machine-type", spec.pathwaysMachine, "[a-z][-a-z0-9]*", "a machine type");
  checkForm("--ray-version", spec.rayVersion, R"(\w[-.\w]*)", "a version such as 2.39.0");
  checkForm("--tensorboard-name", spec.tensorboard, R"(\w[-.\w ]*)", "a name of letters, digits, dashes and spaces");
  checkForm("--tensorboard-region", spec.tensorboardRegion, "[a-z]+-[a-z0-9]+", "a region such as us-central1");
  checkBucketName("--cluster-state-gcs-bucket", spec.stateBucket);
  checkBucketName("--mtc-gcs-bucket", spec.checkpointBucket);
  checkImageName("--muster-image", spec.musterImage);
  for (const std::string& network : spec.authorizedNetworks) checkNetwork(network);
  if (spec.kueueMinorVersion() < 12) refuse("--kueue-version must be v0.12.2 or later, written like that");
}

void checkAutoprovisioning(const ClusterSpec& spec) {
  if (!spec.autoprovisioning) {
    if (spec.minimumChips > 0 || spec.maximumChips > 0) refuse("a number of chips needs --enable-autoprovisioning");
  } else if (spec.device.kind == DeviceKind::Cpu) {
    refuse("--enable-autoprovisioning is for TPUs and GPUs");
  } else if (spec.minimumChips >= spec.chipQuota()) {
    refuse("--autoprovisioning-min-chips must be below the maximum, which is {}", spec.chipQuota());
  }
}

Value resourceGroup(std::string_view flavor, const Value& quotas) {
  Value covered;
  Value resources;
  for (const auto& [name, quota] : quotas.members()) {
    covered.push(name);
    resources.push(Value::object({{"name", name}, {"nominalQuota", quota}}));
  }
  return Value::object({{"coveredResources", covered},
                        {"flavors", Value::array({Value::object({{"name", flavor}, {"resources", resources}})})}});
}

std::vector<Value> priorityClasses() {
  struct Priority {
    const char* name;
    int value;
    const char* description;
  };
  static constexpr std::array<Priority, 5> kPriorities{{{"very-low", 100, "Very Low"},
                                                        {"low", 250, "Low"},
                                                        {"medium", 500, "Medium"},
                                                        {"high", 750, "High"},
                                                        {"very-high", 1000, "Very High"}}};
  std::vector<Value> classes(kPriorities.size());
  for (size_t i = 0; i < classes.size(); ++i) {
    const auto& [name, value, description] = kPriorities[i];
    classes[i] = Value::object({{"apiVersion", "scheduling.k8s.io/v1"},
                                {"kind", "PriorityClass"},
                                {"metadata", Value::object({{"name", name}})},
                                {"value", value},
                                {"globalDefault", false},
                                {"description", description}});
  }
  return classes;
}

}  // namespace

int ClusterSpec::kueueMinorVersion() const {
  int minor = 0;
  return RE2::FullMatch(kueueVersion, R"(v0\.(\d+)\.\d+)", &minor) ? minor : 0;
}

void checkBucketName(std::string_view flag, const std::string& bucket) {
  checkForm(flag, bucket, "[a-z0-9][-_.a-z0-9]*", "a bucket's name");
}

void checkImageName(std::string_view flag, const std::string& image) {
  checkForm(flag, image, R"(\w[-.\w:/@]*)", "an image's name");
}

void checkClusterSpec(const ClusterSpec& spec) {
  checkForms(spec);
  checkAutoprovisioning(spec);
  if (!spec.rayVersion.empty() && !spec.device.isTpu()) refuse("create-ray needs a TPU type");
  if (spec.pathways && !spec.device.isTpu()) refuse("Pathways needs a TPU type");
  if (spec.kueue && !spec.musterImage.empty()) refuse("--muster-image has no use with --queue-controller kueue");
  if (spec.checkpoints && (spec.checkpointBucket.empty() || parseQuantity(spec.checkpointRamdisk).value_or(0) <= 0)) {
    refuse("--enable-mtc needs --mtc-gcs-bucket, and --mtc-ramdisk-size such as 32Gi");
  }
  if (!spec.checkpoints && !(spec.checkpointBucket + spec.checkpointRamdisk).empty()) {
    refuse("--mtc-gcs-bucket and --mtc-ramdisk-size need --enable-mtc");
  }
  if (spec.features.legacyLustrePort && !spec.features.hasDriver("lustre")) {
    refuse("--enable-legacy-lustre-port needs --enable-lustre-csi-driver");
  }
}

ClusterRecord recordOf(const ClusterSpec& spec) {
  ClusterRecord record{.cluster = spec.name,
                       .capacity = spec.capacity,
                       .reservation = spec.reservation,
                       .blueprint = spec.device.blueprint,
                       .outsideGke = spec.outsideGke,
                       .deviceType = spec.device.name,
                       .tensorboard = spec.tensorboard,
                       .tensorboardRegion = spec.tensorboardRegion};
  if (spec.autoprovisioning) {
    record.autoprovisioned = spec.device.accelerator;
    record.minimumChips = spec.minimumChips;
    record.maximumChips = spec.chipQuota();
  } else {
    record.nodes[spec.device.canonicalName] = spec.nodes();
  }
  return record;
}

std::vector<Value> queueObjects(const ClusterSpec& spec) {
  const Device& device = spec.device;
  const std::string flavor = fmt::format("{}x{}", spec.slices, device.canonicalName);
  std::vector<Value> objects = priorityClasses();
  Value quotas = Value::object({{std::string(device.resourceName()), spec.chipQuota()}});
  // Their workloads have sidecars, which may ask for these.
  if (device.blueprint) {
    quotas.at("cpu") = 10000;
    quotas.at("memory") = "10000Gi";
  }
  Value values = Value::object({{"flavor", flavor},
                                {"nodeLabels", spec.outsideGke ? Value::object() : device.nodeLabels()},
                                {"resource", device.resourceName()},
                                {"clusterQueue", kClusterQueue},
                                {"localQueue", kLocalQueue},
                                {"pool", kPathwaysPool},
                                {"version", spec.kueue && spec.kueueMinorVersion() < 14 ? "v1alpha1" : "v1beta1"},
                                {"resourceGroups", Value::array({resourceGroup(flavor, quotas)})}});
  if (spec.autoprovisioning) values.at("nodeLabels").erase(kTpuTopologyLabel);
  if (spec.autoprovisioning || spec.flex()) values.at("flavorAnnotations").at("muster.dev/autoscaled") = "true";
  if (spec.queuedProvisioning()) values.at("checks").push("dws-prov");
  if (!spec.outsideGke && hasGpuTopology(device, spec.capacity)) {
    objects.push_back(clusterTemplate("parts", "topology", values));
    values.at("topology") = objects.back()["metadata"]["name"];
  }
  if (spec.pathways) {
    objects.push_back(clusterTemplate("parts", "pathwaysFlavor", values));
    values.at("resourceGroups").push(resourceGroup("cpu-user", Value::object({{"cpu", 480}, {"memory", "2000G"}})));
  }
  const Value queues = clusterTemplate("queues", "", values);
  objects.insert(objects.end(), queues.items().begin(), queues.items().end());
  return objects;
}

}  // namespace muster::launch
