#include "local/real_nodes.h"

#include <linux/magic.h>
#include <poll.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "base/assets.h"
#include "base/certificates.h"
#include "base/error.h"
#include "base/files.h"
#include "base/sha256.h"
#include "base/shell.h"
#include "base/strings.h"
#include "local/kubeconfig.h"

namespace muster::local {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kNodePrefix = "node-";
constexpr Duration kBootTimeout = 2 * kMinute;

// A changed recipe gets a folder of its own, since running clusters have the old one mounted.
std::string rootFolder() {
  const char* cache = std::getenv("XDG_CACHE_HOME");
  const char* home = std::getenv("HOME");
  const bool hasCache = cache != nullptr && *cache == '/';
  if (!hasCache && home == nullptr) refuse("neither HOME nor XDG_CACHE_HOME is set");
  return fmt::format("{}/muster/real-nodes/{}", hasCache ? cache : fmt::format("{}/.cache", home),
                     sha256Hex(asset("real-nodes/install-root")).substr(0, 12));
}

Certificate authorityOf(const Cluster& cluster) {
  return {readFile(cluster.configPath("ca.crt")), readFile(cluster.configPath("ca.key"))};
}

void runStep(std::string_view what, const std::vector<std::string>& command) {
  const RunResult result = runProgram(command);
  if (result.exitCode == 0) return;
  const std::string printed = result.output + result.errors;
  constexpr size_t kQuoted = 1000;
  fail("cannot {}:\n{}", what, trimmed(printed.substr(printed.size() - std::min(printed.size(), kQuoted))));
}

// A cgroup's files cannot be deleted: they go with their folder, once it has no process and no child.
bool removeCgroupTree(const fs::path& group) {
  std::error_code gone;
  for (const auto& entry : fs::directory_iterator(group, gone)) {
    if (entry.is_directory(gone)) removeCgroupTree(entry.path());
  }
  return rmdir(group.c_str()) == 0 || errno == ENOENT;
}

// Under cgroups v2, a kubelet has only the controllers that the host's root group hands down.
std::string obstacleInCgroups() {
  const std::string control = "/sys/fs/cgroup/cgroup.subtree_control";
  if (!fs::exists(control)) return "";
  const std::string text = readFile(control);
  const std::vector<std::string_view> handedDown = split(trimmed(text), ' ');
  for (const std::string_view controller : {"cpu", "cpuset", "memory", "pids"}) {
    if (std::ranges::count(handedDown, controller) > 0) continue;
    return fmt::format(
        "real nodes need the cgroup controller {}. This allows it until the next boot:\n"
        "  echo +cpu +cpuset +memory +pids | sudo tee {}",
        controller, control);
  }
  return "";
}

bool isOnOverlay(fs::path folder) {
  struct statfs system{};
  while (statfs(folder.c_str(), &system) != 0 && folder.has_relative_path()) folder = folder.parent_path();
  return system.f_type == OVERLAYFS_SUPER_MAGIC;
}

}  // namespace

std::string obstacleToRealNodes(const std::string& folder) {
  if (geteuid() != 0) return "real nodes need root, for their namespaces, mounts and cgroups. Fake ones do not.";
  for (const char* program : {"kubelet", "kube-proxy", "kube-scheduler", "coredns"}) {
    if (!findProgram(program).empty()) continue;
    return fmt::format(
        "{} is not on PATH. In muster's source folder, this installs what real nodes need:\n"
        "  export PATH=$(scripts/install-control-plane --real-nodes):$PATH",
        program);
  }
  for (const char* program : {"bash", "unshare", "nsenter", "ip", "python3", "jq", "debootstrap"}) {
    if (!findProgram(program).empty()) continue;
    return fmt::format("{} is not on PATH. On Debian: apt install util-linux iproute2 python3 jq debootstrap", program);
  }
  if (isOnOverlay(folder)) {
    return fmt::format("{} is on an overlay file system, which cannot hold a node's own: choose another folder",
                       folder);
  }
  const RunResult trial =
      runProgram({"unshare", "--net", "--mount", "--pid", "--cgroup", "--fork", "ip", "-batch", "-"},
                 {.input = "link add type bridge\nlink add type veth\n"});
  if (trial.exitCode == 0) return obstacleInCgroups();
  return fmt::format("real nodes need namespaces, bridges and veth links, and cannot have them here: {}",
                     trimmed(trial.errors));
}

std::string RealNodes::nameOf(int number) { return fmt::format("{}{}", kNodePrefix, number); }

bool RealNodes::rootIsInstalled() { return fs::exists(rootFolder()); }

std::string RealNodes::path(std::string_view name) const {
  return fmt::format("{}/{}/{}", cluster_.folder(), kRealNodesFolder, name);
}

void RealNodes::prepare(const ClusterOptions& options, int apiPort) const {
  writeScripts();
  runStep("build the nodes' file system", {"bash", path("assets/real-nodes/install-root"), rootFolder()});
  writeImages();
  const std::string shared = cluster_.sharedFolder(options);
  // Pods run as any user.
  if (fs::create_directories(shared)) fs::permissions(shared, fs::perms::all | fs::perms::sticky_bit);
  for (int number = 1; number <= options.realNodes; ++number) writeNode(options, number, apiPort);
}

void RealNodes::writeScripts() const {
  for (const Asset& file : assets()) {
    if (!file.name.starts_with("real-nodes/") && !file.name.starts_with("image/")) continue;
    const fs::path target = path(fmt::format("assets/{}", file.name));
    fs::create_directories(target.parent_path());
    writeFile(target, file.content);
    // Containers of any user run one of them, whatever the caller's mask.
    fs::permissions(target, fs::perms{0755});
  }
}

void RealNodes::writeImages() const {
  const auto write = [&](const std::string& name, const std::string& config) {
    runStep("write the image " + name, {"bash", path("assets/image/write-image"), path("images"), name + ":latest",
                                        config, fmt::format("{}/{}.tar", rootFolder(), name)});
  };
  write("pause", R"({"Entrypoint": ["/catatonit", "-P"], "User": "65535:65535"})");
  write("job", R"({"Cmd": ["bash"], "Env": ["PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"]})");
  runStep("write muster's image",
          {"bash", path("assets/image/write-muster-image"), path("images"), "muster:latest", cluster_.musterBinary()});
}

void RealNodes::writeNode(const ClusterOptions& options, int number, int apiPort) const {
  const std::string name = nameOf(number);
  const std::string config = path(name + "/config");
  fs::create_directories(config);

  const Certificate authority = authorityOf(cluster_);
  const std::string address = fmt::format("10.77.0.{}", 10 + number);
  const Certificate kubelet = issueCertificate(authority, {"system:node:" + name, "system:nodes", {name, address}});
  const Certificate proxy = issueCertificate(authority, {"system:kube-proxy"});
  const std::string server = fmt::format("https://{}:{}", kBridgeAddress, apiPort);
  writeFile(config + "/ca.crt", authority.certificate);
  writeFile(config + "/node.crt", kubelet.certificate);
  writeFile(config + "/node.key", kubelet.key, 0600);
  writeKubeconfig(config + "/node.kubeconfig", server, authority.certificate, userWith(kubelet));
  writeKubeconfig(config + "/kube-proxy.kubeconfig", server, authority.certificate, userWith(proxy));

  std::string settings;
  const auto set = [&](std::string_view key, std::string_view value) {
    settings += fmt::format("{}={}\n", key, shellQuoted(value));
  };
  set("NODE_NAME", name);
  set("NODE_NUMBER", std::to_string(number));
  set("NODE_COUNT", std::to_string(options.realNodes));
  set("NODE_GPUS", std::to_string(options.fleet.gpus));
  set("NODE_ROOT", rootFolder() + "/root");
  set("CGROUP_NAME", fmt::format("muster-{}-{}", sha256Hex(cluster_.folder()).substr(0, 8), name));
  set("KUBELET", fs::absolute(findProgram("kubelet")).string());
  set("KUBE_PROXY", fs::absolute(findProgram("kube-proxy")).string());
  set("SHARED_FOLDER", cluster_.sharedFolder(options));
  set("REGISTRY", kRegistry);
  writeFile(config + "/settings", settings);
}

void RealNodes::startNetwork(int apiPort) {
  cluster_.startProcess("network", {"python3", path("assets/real-nodes/network.py"), std::to_string(apiPort)});
  awaitLog("network", 0, "ready");
}

std::vector<std::string> RealNodes::inNetwork(const std::vector<std::string>& command) const {
  const auto network = cluster_.process("network");
  if (!network) fail("the network of the cluster in {} has stopped: start it anew with `muster up`", cluster_.folder());
  std::vector<std::string> entering{"nsenter", fmt::format("--net=/proc/{}/ns/net", network->pid()), "--",
                                    // No proxy can be reached from there.
                                    "env", "NO_PROXY=*", "no_proxy=*"};
  entering.insert(entering.end(), command.begin(), command.end());
  return entering;
}

std::vector<std::string> RealNodes::apiServerFlags() const {
  const Certificate client =
      issueCertificate(authorityOf(cluster_), {"kube-apiserver-kubelet-client", "system:masters"});
  writeFile(path("kubelet-client.crt"), client.certificate, 0600);
  writeFile(path("kubelet-client.key"), client.key, 0600);
  return {// Every address of the cluster's own network, which the host cannot reach.
          "--bind-address=0.0.0.0", fmt::format("--advertise-address={}", kBridgeAddress),
          "--authorization-mode=Node,RBAC", "--enable-admission-plugins=NodeRestriction",
          "--kubelet-client-certificate=" + path("kubelet-client.crt"),
          "--kubelet-client-key=" + path("kubelet-client.key"),
          "--kubelet-certificate-authority=" + cluster_.configPath("ca.crt"),
          "--kubelet-preferred-address-types=InternalIP",
          // It then calls a webhook's pods and not their Service, and so needs no kube-proxy.
          "--enable-aggregator-routing"};
}

void RealNodes::startServices() {
  cluster_.startProcess("registry", inNetwork({"python3", path("assets/real-nodes/registry.py"),
                                               std::string(kBridgeAddress), path("images")}));
  cluster_.startProcess("coredns", inNetwork({"KUBECONFIG=" + cluster_.kubeconfig(), "coredns", "-conf",
                                              path("assets/real-nodes/Corefile")}));
}

void RealNodes::boot(const std::string& node) {
  cluster_.startProcess(node, inNetwork({"bash", path("assets/real-nodes/node"), path(node)}));
}

bool RealNodes::controls(const std::string& node) const {
  return node.starts_with(kNodePrefix) && fs::exists(path(node + "/config/settings"));
}

void RealNodes::switchOn(const std::string& node) {
  // A node that died by itself has left its cgroups, and perhaps its link.
  switchOff(node);
  const size_t logged = readFile(cluster_.logPath(node)).size();
  boot(node);
  awaitLog(node, logged, "has booted");
}

void RealNodes::switchOff(const std::string& node) {
  // The link goes first, so that no peer gets a reset, as in a real power cut. It may be gone already.
  runProgram(inNetwork({"ip", "link", "delete", node}));
  cluster_.stopProcess(node, 0);
  removeCgroupsOf(node);
}

void RealNodes::awaitLog(const std::string& process, size_t from, std::string_view text) const {
  const Time deadline = steadyClock() + kBootTimeout;
  while (readFile(cluster_.logPath(process)).find(text, from) == std::string::npos) {
    if (!cluster_.process(process) || steadyClock() > deadline) {
      fail("{} did not start. The end of {}:\n{}", process, cluster_.logPath(process), cluster_.logTail(process, 5));
    }
    poll(nullptr, 0, 20);
  }
}

void RealNodes::removeCgroups() const {
  for (int number = 1; number <= kMostRealNodes; ++number) removeCgroupsOf(nameOf(number));
}

void RealNodes::removeCgroupsOf(const std::string& node) const {
  const std::string record = path(node + "/cgroups");
  if (!fs::exists(record)) return;
  const std::string groups = readFile(record);
  // The kernel takes a moment to end the node's processes.
  const Time deadline = steadyClock() + kMinute;
  for (const std::string_view group : split(trimmed(groups), '\n')) {
    while (!group.empty() && !removeCgroupTree(group)) {
      if (steadyClock() > deadline) fail("cannot remove the cgroup {}: {}", group, std::strerror(errno));
      poll(nullptr, 0, 20);
    }
  }
  fs::remove(record);
}

}  // namespace muster::local
