#include "local/fleet_host.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>

#include "base/certificates.h"
#include "base/error.h"
#include "base/files.h"
#include "fleet/deployment.h"

namespace muster::local {
namespace {

constexpr std::string_view kAnnouncement = "muster-local-cluster";
constexpr std::string_view kGraceFlag = "--node-monitor-grace-period=";

std::string processNameOf(const std::string& fleet, int group) { return fmt::format("fleet-{}-{}", fleet, group); }

std::string kubeletClientPath(const Cluster& cluster, std::string_view suffix) {
  return cluster.configPath(fmt::format("kubelet-client.{}", suffix));
}

Duration graceIn(std::string_view flag) { return parseDuration(flag.substr(kGraceFlag.size())).value_or(0); }

}  // namespace

void FleetHost::announce(kube::Client& client, const Cluster& cluster) {
  manifest::Value configMap;
  configMap.at("metadata").add("name", kAnnouncement);
  configMap.at("data").add("folder", cluster.folder());
  client.call(kube::Request::post(kube::resources::configMaps().path(fleet::kSystemNamespace), configMap)).check();
}

std::optional<std::string> FleetHost::folderOf(kube::Client& client) {
  const auto configMap = client.find(kube::resources::configMaps().path(fleet::kSystemNamespace, kAnnouncement));
  if (!configMap || (*configMap)["data"]["folder"].text().empty()) return std::nullopt;
  const Cluster cluster{std::string((*configMap)["data"]["folder"].text())};
  if (!cluster.process("kube-apiserver")) return std::nullopt;
  // The ConfigMap is only a hint: the folder must hold this very cluster.
  if (kube::loadConfig(cluster.kubeconfig()).server != client.config().server) return std::nullopt;
  return cluster.folder();
}

// One machine's API server takes about 100 renewals a second without slowing the rest.
int FleetHost::leaseSecondsFor(int nodeCount) const { return 40 * std::max((nodeCount + 999) / 1000, 1); }

void FleetHost::converge(const fleet::Spec& spec, bool restart) {
  const int count = spec.controller == fleet::ControllerKind::None ? 0 : fleet::groupCount(spec);
  std::vector<std::string> program{cluster_.musterBinary()};
  if (spec.controller == fleet::ControllerKind::Kwok) {
    if (findProgram("kwok").empty()) fail("on a local cluster, --controller kwok needs the kwok program on PATH");
    const std::string config = cluster_.configPath(fmt::format("kwok-{}.yaml", spec.name));
    writeFile(config, fleet::kwokConfig(spec.settings), 0600);
    program = {findProgram("kwok"), "--config=" + config};
  }
  const std::string kubeletClient = kubeletClientPath(cluster_, "crt");
  if (spec.exec && access(kubeletClient.c_str(), F_OK) != 0) fail("--exec needs a cluster from `muster up --exec`");
  stopFrom(spec.name, restart ? 0 : count);
  lengthenNodeGrace(spec.settings.leaseSecondsOrDefault());
  for (int group = 0; group < count; ++group) {
    std::vector<std::string> command = program;
    std::ranges::move(fleet::controllerArguments(spec, group), std::back_inserter(command));
    command.push_back("--kubeconfig=" + cluster_.kubeconfig());
    if (spec.exec) command.push_back("--exec-client-certificate=" + kubeletClient);
    const std::string name = processNameOf(spec.name, group);
    if (!cluster_.process(name) || cluster_.argumentsOf(name) != command) cluster_.startProcess(name, command);
  }
}

void FleetHost::stopAll(const std::string& fleet) { stopFrom(fleet, 0); }

void FleetHost::stopFrom(const std::string& fleet, int firstGroup) {
  for (const std::string& name : cluster_.processNames()) {
    int group = -1;
    std::from_chars(name.data() + (name.rfind('-') + 1), name.data() + name.size(), group);
    if (group >= firstGroup && name == processNameOf(fleet, group)) cluster_.stopProcess(name);
  }
}

std::string FleetHost::problemOf(const fleet::Spec& spec, int group) const {
  const std::string name = processNameOf(spec.name, group);
  if (cluster_.process(name)) return "";
  return cluster_.argumentsOf(name).empty() ? "no process" : "its process has ended, see " + cluster_.logPath(name);
}

void FleetHost::lengthenNodeGrace(int leaseSeconds) {
  const std::string manager = "kube-controller-manager";
  const std::string wanted = nodeGraceFlag(leaseSeconds);
  std::vector<std::string> command = cluster_.argumentsOf(manager);
  const auto flag = std::ranges::find_if(command, [](const std::string& text) { return text.starts_with(kGraceFlag); });
  if (flag == command.end() || graceIn(*flag) >= graceIn(wanted)) return;
  *flag = wanted;
  cluster_.startProcess(manager, command);
}

std::vector<std::string> prepareExec(const Cluster& cluster) {
  const Certificate client = issueCertificate(makeAuthority("muster-kubelet-client-ca"), {"kube-apiserver"});
  writeFile(kubeletClientPath(cluster, "crt"), client.certificate, 0600);
  writeFile(kubeletClientPath(cluster, "key"), client.key, 0600);
  // Otherwise it would turn kubectl's WebSocket into SPDY, which the fleet does not speak.
  return {"--feature-gates=TranslateStreamCloseWebsocketRequests=false",
          "--kubelet-client-certificate=" + kubeletClientPath(cluster, "crt"),
          "--kubelet-client-key=" + kubeletClientPath(cluster, "key")};
}

std::string nodeGraceFlag(int leaseSeconds) {
  return fmt::format("{}{}s", kGraceFlag, int64_t{leaseSeconds} + std::max(leaseSeconds / 4, 2));
}

}  // namespace muster::local
