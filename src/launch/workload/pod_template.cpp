#include "launch/workload/pod_template.h"

#include <algorithm>

#include "base/assets.h"
#include "base/error.h"
#include "base/strings.h"
#include "manifest/json.h"
#include "manifest/yaml.h"

namespace muster::launch {
namespace {

using manifest::Value;

void layOver(Value& target, const Value& extra) {
  if (extra.isObject()) {
    for (const manifest::Member& member : extra.members()) layOver(target.at(member.key), member.value);
  } else if (extra.isArray()) {
    for (const Value& item : extra.items()) target.push(item);
  } else if (!extra.isNull()) {
    target = extra;
  }
}

// The device files that GKE lets into a network daemon.
std::string daemonDevices(GpuNetwork network) {
  std::string list;
  for (int gpu = 0; gpu < 8; ++gpu) list += fmt::format("- path: /dev/nvidia{}\n", gpu);
  list += "- path: /dev/nvidiactl\n- path: /dev/nvidia-uvm\n";
  return network == GpuNetwork::Tcpxo ? list + "- path: /dev/dmabuf_import_helper\n" : list;
}

}  // namespace

std::string unexpandable(std::string_view text) {
  std::string escaped;
  for (size_t index = 0; index < text.size(); ++index) {
    escaped += text[index];
    if (text[index] != '$' || index + 1 == text.size()) continue;
    // After a lone $, the kubelet also garbles a character of several bytes.
    const auto next = static_cast<unsigned char>(text[index + 1]);
    if (next == '$' || next == '(' || next > 127) escaped += '$';
  }
  return escaped;
}

const Value& workloadPart(std::string_view name) {
  static const Value parts = manifest::parseYaml(asset("launch/workload-parts.yaml"));
  return parts[name];
}

void PodTemplate::addPart(std::string_view name) {
  layOver(value_, workloadPart(name)["pod"]);
  layOver(container(), workloadPart(name)["container"]);
}

void PodTemplate::label(std::string_view key, std::string_view text) {
  value_.at("metadata").at("labels").at(key) = text;
}

void PodTemplate::annotate(std::string_view key, std::string_view text) {
  value_.at("metadata").at("annotations").at(key) = text;
}

void PodTemplate::setVariable(std::string_view name, std::string_view text) {
  Value variable = Value::object({{"name", name}, {"value", unexpandable(text)}});
  Value& all = container().at("env");
  const auto earlier = std::ranges::find(all.items(), name, [](const Value& other) { return other["name"].text(); });
  if (earlier == all.items().end()) {
    all.push(std::move(variable));
  } else {
    all.editItems()[earlier - all.items().begin()] = std::move(variable);
  }
}

void PodTemplate::mount(Value volume, std::string_view path, bool readOnly) {
  for (const Value& other : container()["volumeMounts"].items()) {
    if (other["mountPath"].text() == path)
      refuse("both {} and {} would be mounted at {}", other["name"].text(), volume["name"].text(), path);
  }
  container()
      .at("volumeMounts")
      .push(Value::object({{"name", volume["name"]}, {"mountPath", path}, {"readOnly", readOnly}}));
  spec().at("volumes").push(std::move(volume));
}

void PodTemplate::mountStorage(const std::vector<Storage>& storages) {
  for (size_t index = 0; index < storages.size(); ++index) {
    const Storage& storage = storages[index];
    // A volume's name is stricter than a PersistentVolume's.
    const bool usable = !storage.volume.empty() && storage.volume.size() <= 63 && !storage.volume.contains('.');
    const Value claim = Value::object({{"claimName", storage.claim}, {"readOnly", storage.readOnly}});
    mount(Value::object(
              {{"name", usable ? storage.volume : fmt::format("storage-{}", index)}, {"persistentVolumeClaim", claim}}),
          storage.mountPoint, storage.readOnly);
    if (storage.type == "gcsfuse" || storage.type == "parallelstore") addPart(storage.type);
    spec().at("serviceAccountName") = kWorkloadAccount;
  }
}

void PodTemplate::addFastNetwork(GpuNetwork network, const std::vector<std::string>& networks) {
  addPart("fast-network");
  addPart(gpuDirectName(network));
  Value interfaces = Value::array();
  for (size_t index = 0; index < networks.size(); ++index) {
    interfaces.push(Value::object({{"interfaceName", fmt::format("eth{}", index)}, {"network", networks[index]}}));
  }
  annotate("networking.gke.io/interfaces", manifest::toJson(interfaces));
  if (network != GpuNetwork::Rdma)
    annotate(fmt::format("devices.gke.io/container.{}-daemon", gpuDirectName(network)), daemonDevices(network));
  spec().at("serviceAccountName") = kWorkloadAccount;
}

std::string_view gpuDirectName(GpuNetwork network) {
  if (network == GpuNetwork::Tcpx) return "tcpx";
  if (network == GpuNetwork::Tcpxo) return "tcpxo";
  return network == GpuNetwork::Rdma ? "rdma" : "fastrak";
}

std::string withoutComments(std::string_view script) {
  std::string kept;
  for (const std::string_view line : split(script, '\n')) {
    if (!trimmed(line).empty() && !trimmed(line).starts_with('#')) kept.append(line).append("\n");
  }
  return kept;
}

Value underWrapper(std::string_view setUp, std::string_view command, std::string_view cleanUp) {
  const std::string script =
      fmt::format("{}{}{}exit $code\n", setUp, withoutComments(asset("launch/wrapper.sh")), cleanUp);
  return Value::array({"bash", "-c", unexpandable(script), "bash", unexpandable(command)});
}

Value wrappedCommand(const WorkloadRequest& request, std::string_view setUp) {
  const bool dumps = !request.dumpBucket.empty();
  std::string before = "echo \"XPK Start: `date`\"\n";
  if (dumps)
    before += "command -v gcloud >/dev/null || { echo '--debug-dump-gcs needs gcloud in the image' >&2; exit 24; }\n";
  before += setUp;
  std::string after = dumps ? "gcloud storage cp --recursive /tmp/xla_dump/ \"${2%/}/$HOSTNAME\"\n" : "";
  after += "echo \"XPK End: `date`\"\necho \"EXIT_CODE=$code\"\n";
  Value command = underWrapper(before, request.command, after);
  if (dumps) command.push(unexpandable(request.dumpBucket));
  return command;
}

}  // namespace muster::launch
