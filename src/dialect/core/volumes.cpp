#include "dialect/core/volumes.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "base/error.h"
#include "dialect/core/constraints.h"
#include "dialect/core/fields.h"

namespace muster::dialect::volumes {
namespace {

using manifest::Value;
using Operator = model::Requirement::Operator;

constexpr std::string_view kSelectedNode = "volume.kubernetes.io/selected-node";

// Kubernetes hands the disks that it once attached itself to CSI drivers.
struct Migration {
  std::string_view source;
  std::string_view provisioner;
  std::string_view driver;
};
constexpr Migration kMigrations[] = {
    {"gcePersistentDisk", "kubernetes.io/gce-pd", "pd.csi.storage.gke.io"},
    {"awsElasticBlockStore", "kubernetes.io/aws-ebs", "ebs.csi.aws.com"},
    {"azureDisk", "kubernetes.io/azure-disk", "disk.csi.azure.com"},
    {"azureFile", "kubernetes.io/azure-file", "file.csi.azure.com"},
    {"cinder", "kubernetes.io/cinder", "cinder.csi.openstack.org"},
    {"vsphereVolume", "kubernetes.io/vsphere-volume", "csi.vsphere.vmware.com"},
    {"portworxVolume", "kubernetes.io/portworx-volume", "pxd.portworx.com"},
};

// Each with the label that replaced it.
constexpr std::pair<std::string_view, std::string_view> kZoneLabels[] = {
    {"topology.kubernetes.io/zone", ""},
    {"topology.kubernetes.io/region", ""},
    {"failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"},
    {"failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"},
};

int64_t decodeBytes(const Value& quantity) { return decodeResources(Value::object({{"storage", quantity}}))[0].value; }

uint8_t decodeAccessModes(const Value& modes) {
  constexpr std::array<std::string_view, 4> kNames{"ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany",
                                                   "ReadWriteOncePod"};
  uint8_t bits = 0;
  for (const Value& mode : modes.items()) {
    const auto* found = std::ranges::find(kNames, mode.text());
    if (found == kNames.end()) refuseAt(mode.line(), "accessModes: \"{:.60}\" is no access mode", mode.text());
    bits |= 1 << (found - kNames.begin());
  }
  return bits;
}

Terms decodeTerms(const Value& object, const Value& size) {
  const Value& spec = object["spec"];
  Terms terms{.bytes = decodeBytes(size),
              .accessModes = decodeAccessModes(spec["accessModes"]),
              .block = spec["volumeMode"].text() == "Block",
              .attributesClass = spec["volumeAttributesClassName"].text()};
  const Value& annotated = object["metadata"]["annotations"]["volume.beta.kubernetes.io/storage-class"];
  const Value& className = annotated.isNull() ? spec["storageClassName"] : annotated;
  if (!className.isNull()) terms.className = className.text();
  return terms;
}

// A node with no such label at all is taken to be in a cluster of one zone.
void addZones(Volume& volume) {
  model::NodeTerm unlabelled;
  for (const auto& [key, successor] : kZoneLabels) unlabelled.labels.push_back({key, Operator::DoesNotExist});
  for (const auto& [key, successor] : kZoneLabels) {
    std::vector<Symbol> zones;
    for (const auto zone : std::views::split(valueOf(volume.labels, key), std::string_view("__")))
      zones.emplace_back(std::string_view(zone.begin(), zone.end()));
    if (zones.empty() || std::ranges::any_of(zones, &Symbol::empty)) continue;
    std::vector<model::NodeTerm> terms{{.labels = {{key, Operator::In, zones}}}, unlabelled};
    if (!successor.empty())
      terms.push_back({.labels = {{key, Operator::DoesNotExist}, {successor, Operator::In, zones}}});
    narrow(volume.reach, terms);
  }
}

Value guardedPatch(const std::string& resourceVersion, std::string_view annotation, std::string_view value) {
  Value patch;
  patch.at("metadata").at("resourceVersion") = resourceVersion;
  patch.at("metadata").at("annotations").at(annotation) = value;
  return patch;
}

}  // namespace

std::string Claim::key() const {
  return fmt::format("volumes {} {} {} {} {}\n{}", terms.className.value_or(Symbol()).view(), terms.bytes,
                     terms.accessModes, terms.block, terms.attributesClass.view(),
                     model::keyOf(model::PodMatcher{.labels = selector}));
}

bool Volume::holds(const Claim& claim) const {
  return terms.bytes >= claim.terms.bytes && terms.block == claim.terms.block &&
         terms.attributesClass == claim.terms.attributesClass;
}

bool Volume::suits(const Claim& claim) const {
  return holds(claim) && terms.className.value_or(Symbol()) == claim.terms.className.value_or(Symbol()) &&
         (claim.terms.accessModes & ~terms.accessModes) == 0 && model::matches(claim.selector, labels);
}

Claim decodeClaim(const Value& object) {
  const Value& metadata = object["metadata"];
  const Value& spec = object["spec"];
  return {.uid = std::string(metadata["uid"].text()),
          .resourceVersion = std::string(metadata["resourceVersion"].text()),
          .owner = decodeController(metadata),
          .terms = decodeTerms(object, spec["resources"]["requests"]["storage"]),
          .selector = spec["selector"].isNull() ? model::Selector() : decodeLabelSelector(spec["selector"]),
          .volume = spec["volumeName"].text(),
          .bindCompleted = !metadata["annotations"]["pv.kubernetes.io/bind-completed"].isNull(),
          .lost = object["status"]["phase"].text() == "Lost",
          .deleting = !metadata["deletionTimestamp"].isNull(),
          .selectedNode = metadata["annotations"][kSelectedNode].text()};
}

Volume decodeVolume(const Value& object) {
  const Value& metadata = object["metadata"];
  const Value& spec = object["spec"];
  Volume volume{.uid = std::string(metadata["uid"].text()),
                .resourceVersion = std::string(metadata["resourceVersion"].text()),
                .labels = decodeLabels(metadata["labels"]),
                .terms = decodeTerms(object, spec["capacity"]["storage"]),
                .driver = spec["csi"]["driver"].text(),
                .claimNamespace = spec["claimRef"]["namespace"].text("default"),
                .claimName = spec["claimRef"]["name"].text(),
                .claimUid = std::string(spec["claimRef"]["uid"].text()),
                .available = spec["claimRef"].isNull() && metadata["deletionTimestamp"].isNull() &&
                             object["status"]["phase"].text("Available") == "Available"};
  if (const Value& required = spec["nodeAffinity"]["required"]; !required.isNull())
    volume.reach = decodeNodeSelector(required);
  addZones(volume);
  for (const Migration& migration : kMigrations) {
    if (!spec[migration.source].isNull()) volume.driver = migration.driver;
  }
  return volume;
}

StorageClass decodeStorageClass(const Value& object) {
  const Value& mode = object["volumeBindingMode"];
  const std::string_view provisioner = object["provisioner"].text();
  StorageClass decoded{
      .provisioner = provisioner == "kubernetes.io/no-provisioner" ? "" : provisioner,
      .driver = provisioner,
      .waitsForConsumer = mode.text() == "WaitForFirstConsumer",
      .isDefault = object["metadata"]["annotations"]["storageclass.kubernetes.io/is-default-class"].text() == "true"};
  if (!decoded.waitsForConsumer && mode.text("Immediate") != "Immediate")
    refuseAt(mode.line(), "volumeBindingMode must be Immediate or WaitForFirstConsumer, not \"{:.60}\"", mode.text());
  for (const Migration& migration : kMigrations) {
    if (provisioner == migration.provisioner) decoded.driver = migration.driver;
  }
  for (const Value& term : object["allowedTopologies"].items()) {
    model::Selector& selector = decoded.allowedTopologies.emplace_back().labels;
    for (const Value& expression : term["matchLabelExpressions"].items()) {
      selector.push_back({expression["key"].text()});
      for (const Value& value : expression["values"].items()) selector.back().values.emplace_back(value.text());
    }
  }
  return decoded;
}

Capacity decodeCapacity(const Value& object) {
  const Value& limit = object[object["maximumVolumeSize"].isNull() ? "capacity" : "maximumVolumeSize"];
  return {object["storageClassName"].text(), limit.isNull() ? -1 : decodeBytes(limit),
          decodeLabelSelector(object["nodeTopology"])};
}

NodeDrivers decodeCsiNode(const Value& object) {
  NodeDrivers decoded;
  for (const Value& driver : object["spec"]["drivers"].items()) {
    const Symbol name = driver["name"].text();
    if (const Value& count = driver["allocatable"]["count"]; !count.isNull())
      model::amountFor(decoded.attachLimits, name) = decodeCount(count, "allocatable.count", 0);
    for (const Value& key : driver["topologyKeys"].items()) decoded.topologyKeys.push_back({name, key.text()});
  }
  return decoded;
}

Value selectNodePatch(const Claim& claim, const Symbol& node) {
  return guardedPatch(claim.resourceVersion, kSelectedNode, node.view());
}

Value claimRefPatch(const Volume& volume, const Symbol& namespaceName, const Symbol& name, const Claim& claim) {
  Value patch = guardedPatch(volume.resourceVersion, "pv.kubernetes.io/bound-by-controller", "yes");
  patch.at("spec").at("claimRef") = Value::object({{"apiVersion", "v1"},
                                                   {"kind", "PersistentVolumeClaim"},
                                                   {"namespace", namespaceName.view()},
                                                   {"name", name.view()},
                                                   {"uid", claim.uid}});
  return patch;
}

void narrow(std::optional<std::vector<model::NodeTerm>>& terms, const std::vector<model::NodeTerm>& others) {
  const auto matchesNothing = [](const model::NodeTerm& term) { return term.labels.empty() && term.name.empty(); };
  if (!terms) {
    terms = others;
    return;
  }
  for (const model::NodeTerm& own : std::exchange(*terms, {})) {
    for (const model::NodeTerm& other : others) {
      if (matchesNothing(own) || matchesNothing(other)) continue;
      model::NodeTerm& both = terms->emplace_back(own);
      both.labels.insert(both.labels.end(), other.labels.begin(), other.labels.end());
      both.name.insert(both.name.end(), other.name.begin(), other.name.end());
    }
  }
}

std::vector<model::NodeTerm> termsFor(std::span<const model::Selector* const> selectors) {
  std::vector<model::NodeTerm> terms;
  std::map<Symbol, size_t> merged;
  for (const model::Selector* selector : selectors) {
    // An empty selector matches every node, and an empty term none.
    if (selector->empty()) return {{.name = {{.op = Operator::Exists}}}};
    if (selector->size() == 1 && selector->front().op == Operator::In) {
      const auto [entry, added] = merged.try_emplace(selector->front().key, terms.size());
      if (!added) {
        std::ranges::copy(selector->front().values, std::back_inserter(terms[entry->second].labels.front().values));
        continue;
      }
    }
    terms.push_back({*selector});
  }
  return terms;
}

}  // namespace muster::dialect::volumes
