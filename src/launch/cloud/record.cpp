#include "launch/cloud/record.h"

#include <array>
#include <cstdlib>

#include "base/text.h"

namespace muster::launch {
namespace {

using manifest::Value;

constexpr std::string_view kResourcesSuffix = "-resources-configmap";
constexpr std::string_view kMetadataSuffix = "-metadata-configmap";
constexpr std::string_view kAutoprovision = "AUTOPROVISION";
constexpr std::array<std::string_view, 5> kCapacityNames{"UNKNOWN", "ON_DEMAND", "RESERVATION", "SPOT", "FLEX_START"};

Value recordConfigMap(const std::string& cluster, std::string_view suffix, Value data) {
  return Value::object(
      {{"apiVersion", "v1"},
       {"kind", "ConfigMap"},
       {"metadata", Value::object({{"name", cluster + std::string(suffix)}, {"namespace", "default"}})},
       {"data", std::move(data)}});
}

// Null also for a user who may not read it: the record only spares mistakes.
Value readIfAllowed(kube::Client& client, const std::string& name) {
  const kube::Response response = client.call(kube::Request::get(kube::resources::configMaps().path("default", name)));
  return response.notFound() || response.status == 403 ? Value() : response.value();
}

std::string onlyRecordedCluster(kube::Client& client) {
  std::vector<std::string> clusters;
  const Value list = readIfAllowed(client, "");
  for (const Value& configMap : list["items"].items()) {
    const std::string_view name = configMap["metadata"]["name"].text();
    if (name.ends_with(kResourcesSuffix)) clusters.emplace_back(name.substr(0, name.size() - kResourcesSuffix.size()));
  }
  return clusters.size() == 1 ? clusters.front() : "";
}

}  // namespace

std::vector<Value> configMapsOf(const ClusterRecord& record) {
  Value resources = Value::object();
  for (const auto& [device, count] : record.nodes) resources.at(device) = std::to_string(count);
  if (!record.autoprovisioned.empty()) {
    resources.at(record.autoprovisioned) = kAutoprovision;
    resources.at("minimum_chips") = std::to_string(record.minimumChips);
    resources.at("maximum_chips") = std::to_string(record.maximumChips);
  }
  const std::string_view capacity = nameOf(record.capacity);
  Value metadata = Value::object({{"capacity_type", record.blueprint ? lowerCase(capacity) : std::string(capacity)}});
  if (!record.reservation.empty()) metadata.at("reservation_id") = record.reservation;
  if (record.blueprint) metadata.at("provisioner") = "gcluster";
  if (record.outsideGke) metadata.at("outside_gke") = "true";
  if (!record.deviceType.empty()) metadata.at("device_type") = record.deviceType;
  if (!record.tensorboard.empty()) {
    metadata.at("tensorboard_name") = record.tensorboard;
    metadata.at("tensorboard_region") = record.tensorboardRegion;
  }
  return {recordConfigMap(record.cluster, kResourcesSuffix, resources),
          recordConfigMap(record.cluster, kMetadataSuffix, metadata)};
}

std::optional<ClusterRecord> readClusterRecord(kube::Client& client, std::string cluster) {
  if (cluster.empty()) cluster = onlyRecordedCluster(client);
  if (cluster.empty()) return std::nullopt;
  const Value resources = readIfAllowed(client, cluster + std::string(kResourcesSuffix));
  if (resources.isNull()) return std::nullopt;
  ClusterRecord record{.cluster = cluster};
  for (const auto& [key, value] : resources["data"].members()) {
    const int64_t count = std::strtoll(std::string(value.text()).c_str(), nullptr, 10);
    if (value.text() == kAutoprovision) {
      record.autoprovisioned = key;
    } else if (key == "minimum_chips" || key == "maximum_chips") {
      (key == "minimum_chips" ? record.minimumChips : record.maximumChips) = count;
    } else {
      record.nodes[key] = count;
    }
  }
  const Value metadata = readIfAllowed(client, cluster + std::string(kMetadataSuffix))["data"];
  for (size_t i = 0; i < kCapacityNames.size(); ++i) {
    if (lowerCase(kCapacityNames[i]) == lowerCase(metadata["capacity_type"].text())) {
      record.capacity = static_cast<Capacity>(i);
    }
  }
  if (record.capacity == Capacity::Reservation) record.reservation = metadata["reservation_id"].text();
  record.blueprint = metadata["provisioner"].text() == "gcluster";
  record.outsideGke = metadata["outside_gke"].text() == "true";
  record.deviceType = metadata["device_type"].text();
  record.tensorboard = metadata["tensorboard_name"].text();
  record.tensorboardRegion = metadata["tensorboard_region"].text();
  return record;
}

std::string_view nameOf(Capacity capacity) { return kCapacityNames.at(static_cast<size_t>(capacity)); }

Value capacityLabels(Capacity capacity, std::string_view reservation) {
  Value labels = Value::object();
  if (capacity == Capacity::Spot) labels.at("cloud.google.com/gke-spot") = "true";
  if (capacity == Capacity::Flex) labels.at("cloud.google.com/gke-queued") = "true";
  if (capacity == Capacity::Reservation) {
    // projects/PROJECT/reservations/NAME is shared by another project.
    constexpr std::string_view kProjects = "projects/";
    constexpr std::string_view kReservations = "/reservations/";
    const size_t shared = reservation.find(kReservations);
    if (reservation.starts_with(kProjects) && shared != reservation.npos && shared > kProjects.size()) {
      labels.at("cloud.google.com/reservation-project") =
          reservation.substr(kProjects.size(), shared - kProjects.size());
      reservation.remove_prefix(shared + kReservations.size());
    }
    labels.at("cloud.google.com/reservation-name") = reservation.substr(0, reservation.find('/'));
  }
  return labels;
}

std::string nodePoolName(std::string_view cluster, int index) {
  constexpr size_t kLongestPoolName = 40;
  const std::string suffix = "-np-" + std::to_string(index);
  return std::string(cluster.substr(0, kLongestPoolName - suffix.size())) + suffix;
}

bool hasGpuTopology(const Device& device, Capacity capacity) {
  // Only these nodes carry the labels of their block and host.
  if (device.network == GpuNetwork::None || capacity == Capacity::Flex) return false;
  return device.network == GpuNetwork::Rdma || capacity == Capacity::Reservation;
}

}  // namespace muster::launch
