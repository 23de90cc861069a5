#include "local/startup.h"

#include <algorithm>

#include "base/certificates.h"
#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "fleet/pools.h"
#include "install/install.h"
#include "kube/client.h"
#include "local/fleet_host.h"
#include "local/kubeconfig.h"
#include "local/real_cluster.h"
#include "local/real_nodes.h"
#include "serve/webhook/definitions.h"

namespace muster::local {
namespace {

using manifest::Value;
using Arguments = std::vector<std::string>;

constexpr Duration kStartTimeout = 3 * kMinute;
// Those that act on objects alone. The others serve cloud resources, networks and certificates, which are not here.
constexpr std::string_view kControllers =
    "job,cronjob,deployment,replicaset,replicationcontroller,statefulset,daemonset,garbagecollector,namespace,"
    "serviceaccount,podgc,disruption,ttl-after-finished,resourcequota,clusterrole-aggregation,persistentvolume-"
    "binder,"
    "pvc-protection,pv-protection,ephemeral-volume,resourceclaim-controller";

void append(Arguments& arguments, const Arguments& more) {
  arguments.insert(arguments.end(), more.begin(), more.end());
}

class Startup {
 public:
  Startup(Cluster& cluster, const ClusterOptions& options) : cluster_(cluster), options_(options) {}

  void run() {
    writeCredentials();
    if (hasRealNodes()) {
      if (!RealNodes::rootIsInstalled()) say("Building the nodes' file system from Debian's packages, this once");
      realNodes_.prepare(options_, ports_[kApiPort]);
      realNodes_.startNetwork(ports_[kApiPort]);
    }
    say("Starting etcd and kube-apiserver");
    startEtcd();
    startApiServer();
    kube::Client client(loop_, kube::loadConfig(cluster_.kubeconfig()), {.parallelism = 32});
    waitFor("kube-apiserver", [&] { return answers(client, "/readyz"); });
    for (const std::string_view space : {fleet::kSystemNamespace, fleet::kNodeLeaseNamespace, {"default"}}) {
      waitFor("kube-apiserver", [&] { return answers(client, kube::resources::namespaces().path({}, space)); });
    }
    // Before the controller manager, whose garbage collector would take 30 s to notice them.
    if (options_.installCrds) installCrds(client);
    if (options_.controllerManager) startControllerManager();
    FleetHost::announce(client, cluster_);
    if (hasRealNodes()) {
      startRealNodes(client);
    } else {
      startFakeNodes(client);
    }
    if (options_.controllerManager) {
      waitFor("kube-controller-manager",
              [&] { return answers(client, "/api/v1/namespaces/default/serviceaccounts/default"); });
    }
  }

 private:
  bool hasRealNodes() const { return options_.realNodes > 0; }

  static bool answers(kube::Client& client, const std::string& path) {
    return client.call({.path = path, .timeout = 5 * kSecond}).ok();
  }

  void startFakeNodes(kube::Client& client) {
    if (options_.schedulerAccount) {
      writeKubeconfig(configPath(kSchedulerKubeconfig), url(kApiPort), readFile(configPath("ca.crt")),
                      userWith(install::grantAccess(client)));
    } else if (options_.installCrds && options_.scheduler == Scheduler::Muster) {
      install::extendUserRoles(client);
    }
    const fleet::Spec& spec = options_.fleet;
    say("Creating " + counted(fleet::fixedNodeCount(spec), "fake node"));
    FleetHost host(cluster_);
    fleet::createFleet(client, spec, &host, false, [this](const std::string& message) { say(message); });

    if (options_.scheduler != Scheduler::None) {
      say("Starting the scheduler");
      cluster_.startScheduler(options_.scheduler, options_.schedulerArguments);
    }
    if (options_.scheduler == Scheduler::Muster) {
      // The message starts so in every format of the log.
      waitFor("scheduler", [&] { return readFile(cluster_.logPath("scheduler")).contains("ready: "); });
    }
  }

  void startRealNodes(kube::Client& client) {
    say("Booting " + counted(options_.realNodes, "real node"));
    realNodes_.startServices();
    createRealNodes(client, options_);
    for (int number = 1; number <= options_.realNodes; ++number) realNodes_.boot(RealNodes::nameOf(number));
    // It also places muster's own pods.
    if (options_.scheduler != Scheduler::None) {
      Arguments command = schedulerCommand(cluster_, Scheduler::KubeScheduler);
      if (options_.scheduler == Scheduler::KubeScheduler) append(command, options_.schedulerArguments);
      startProgram(command);
    }
    for (int number = 1; number <= options_.realNodes; ++number) {
      const std::string node = RealNodes::nameOf(number);
      if (becomes([&] { return realNodeIsReady(client, node, options_.fleet.gpus); })) continue;
      failWithLog(node, fmt::format("was not ready after {}. Its kubelet's log is in {}", formatDuration(kStartTimeout),
                                    realNodes_.logFolder(node)));
    }
    if (options_.scheduler != Scheduler::Muster) return;
    say("Starting muster's pods");
    Arguments arguments{"--scheduler-name=muster", "--scheduler-name=kai-scheduler", "--scheduler-name=volcano"};
    append(arguments, options_.schedulerArguments);
    installMusterPods(client, arguments);
    if (!becomes([&] { return musterPodsAreReady(client); })) install::awaitRollout(client, 0);
  }

  // A program of the control plane, which is named after it.
  void startProgram(const Arguments& command) {
    cluster_.startProcess(command.at(0), hasRealNodes() ? realNodes_.inNetwork(command) : command);
  }

  void say(const std::string& message) const {
    if (options_.showProgress) fmt::print(stderr, "{}\n", message);
  }

  std::string configPath(std::string_view name) const { return cluster_.configPath(name); }
  std::string url(size_t port) const { return fmt::format("https://127.0.0.1:{}", ports_[port]); }

  void waitFor(const std::string& name, const std::function<bool()>& isReady) {
    if (!becomes(isReady)) failWithLog(name, "was not ready after " + formatDuration(kStartTimeout));
  }

  // False if the time runs out. Throws if a process stops meanwhile.
  bool becomes(const std::function<bool()>& isReady) {
    const Time deadline = steadyClock() + kStartTimeout;
    while (!isReady()) {
      for (const std::string& started : cluster_.processNames()) {
        if (!cluster_.process(started)) failWithLog(started, "stopped");
      }
      if (steadyClock() > deadline) return false;
      loop_.runFor(40);
    }
    return true;
  }

  [[noreturn]] void failWithLog(const std::string& name, const std::string& what) const {
    fail("{} {}. The end of {}:\n{}", name, what, cluster_.logPath(name), cluster_.logTail(name, 5));
  }

  void writeCredentials() const {
    const Certificate authority = makeAuthority("muster-local-ca");
    Arguments hosts{"127.0.0.1", "localhost"};
    if (hasRealNodes()) {
      append(hosts, {std::string(kBridgeAddress), std::string(kApiServiceAddress), "kubernetes.default.svc",
                     "kubernetes.default.svc.cluster.local"});
    }
    const Certificate server = issueCertificate(authority, {"muster-local", "", hosts});
    const std::string token = randomHex(32);
    writeFile(configPath("ca.crt"), authority.certificate, 0600);
    writeFile(configPath("ca.key"), authority.key, 0600);
    writeFile(configPath("server.crt"), server.certificate, 0600);
    writeFile(configPath("server.key"), server.key, 0600);
    writeFile(configPath("service-account.key"), makePrivateKey(), 0600);
    writeFile(configPath("tokens.csv"), token + ",admin,admin,system:masters\n", 0600);
    writeKubeconfig(cluster_.kubeconfig(), url(kApiPort), authority.certificate, userWith(token));
  }

  void startEtcd() {
    Arguments arguments{"etcd", "--data-dir=" + cluster_.folder() + "/etcd", "--listen-client-urls=" + url(kEtcdPort),
                        "--advertise-client-urls=" + url(kEtcdPort), "--listen-peer-urls=" + url(kPeerPort),
                        "--initial-advertise-peer-urls=" + url(kPeerPort),
                        "--initial-cluster=default=" + url(kPeerPort), "--heartbeat-interval=20",
                        "--election-timeout=100", "--quota-backend-bytes=8000000000",
                        // The data does not outlive the process.
                        "--unsafe-no-fsync"};
    // Every user of this machine can reach loopback, so etcd asks for a certificate.
    for (const std::string side : {"--", "--peer-"}) {
      arguments.insert(arguments.end(),
                       {side + "cert-file=" + configPath("server.crt"), side + "key-file=" + configPath("server.key"),
                        side + "trusted-ca-file=" + configPath("ca.crt"), side + "client-cert-auth"});
    }
    startProgram(arguments);
  }

  void startApiServer() {
    Arguments arguments{"kube-apiserver",
                        "--etcd-servers=" + url(kEtcdPort),
                        "--etcd-cafile=" + configPath("ca.crt"),
                        "--etcd-certfile=" + configPath("server.crt"),
                        "--etcd-keyfile=" + configPath("server.key"),
                        fmt::format("--secure-port={}", ports_[kApiPort]),
                        "--tls-cert-file=" + configPath("server.crt"),
                        "--tls-private-key-file=" + configPath("server.key"),
                        "--client-ca-file=" + configPath("ca.crt"),
                        "--token-auth-file=" + configPath("tokens.csv"),
                        "--anonymous-auth=false",
                        "--service-account-issuer=https://127.0.0.1",
                        "--service-account-key-file=" + configPath("service-account.key"),
                        "--service-account-signing-key-file=" + configPath("service-account.key"),
                        "--service-cluster-ip-range=10.96.0.0/16",
                        "--allow-privileged"};
    if (hasRealNodes()) {
      append(arguments, realNodes_.apiServerFlags());
    } else {
      append(arguments, {"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
                         "--authorization-mode=RBAC",
                         // No container runs to use a token, and fake nodes are born Ready.
                         "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition"});
    }
    if (options_.fleet.exec) append(arguments, prepareExec(cluster_));
    append(arguments, options_.apiServerArguments);
    startProgram(arguments);
  }

  void installCrds(kube::Client& client) {
    std::vector<Value> definitions = options_.definitions;
    const auto nameOf = [](const Value& definition) { return definition["metadata"]["name"].text(); };
    for (Value& own : serve::ownDefinitions()) {
      if (std::ranges::count(definitions, nameOf(own), nameOf) == 0) definitions.push_back(std::move(own));
    }
    client.sendAll(definitions.size(),
                   [&](size_t i) { return kube::Request::post(serve::definitionResource().path(), definitions[i]); });
    for (const Value& definition : definitions) {
      const Value& spec = definition["spec"];
      const std::string apiVersion =
          fmt::format("{}/{}", spec["group"].text(), spec["versions"].items()[0]["name"].text());
      waitFor("kube-apiserver",
              [&] { return client.resourceFor(apiVersion, spec["names"]["kind"].text()).has_value(); });
    }
  }

  void startControllerManager() {
    const bool nodesHaveKubelets = options_.fleet.controller != fleet::ControllerKind::None;
    const int stated = options_.fleet.settings.leaseSeconds;
    const int leaseSeconds = stated > 0 ? stated : FleetHost(cluster_).leaseSecondsFor(options_.fleet.nodeCount);
    Arguments arguments{"kube-controller-manager",   "--kubeconfig=" + cluster_.kubeconfig(),
                        "--leader-elect=false",      "--secure-port=0",
                        "--kube-api-qps=10000",      "--kube-api-burst=10000",
                        "--concurrent-job-syncs=20", "--node-eviction-rate=100",
                        nodeGraceFlag(leaseSeconds)};
    if (hasRealNodes()) {
      // It would otherwise make the plugins' folder under the host's /usr.
      append(arguments,
             {"--flex-volume-plugin-dir=" + configPath("volume-plugins"), "--root-ca-file=" + configPath("ca.crt"),
              "--service-account-private-key-file=" + configPath("service-account.key")});
    } else {
      arguments.push_back(fmt::format("--controllers={}{}", kControllers,
                                      nodesHaveKubelets ? ",nodelifecycle,taint-eviction-controller" : ""));
    }
    startProgram(arguments);
  }

  static constexpr size_t kApiPort = 0;
  static constexpr size_t kEtcdPort = 1;
  static constexpr size_t kPeerPort = 2;

  Cluster& cluster_;
  const ClusterOptions& options_;
  const std::vector<int> ports_ = freePorts(3);
  kube::EventLoop loop_;
  RealNodes realNodes_{cluster_};
};

}  // namespace

void checkOptions(const Cluster& cluster, const ClusterOptions& options) {
  fleet::checkSpec(options.fleet);
  if (options.realNodes > 0) {
    if (const std::string obstacle = obstacleToRealNodes(cluster.folder()); !obstacle.empty()) fail("{}", obstacle);
  }
  Arguments needed{"etcd", "kube-apiserver"};
  if (options.controllerManager) needed.emplace_back("kube-controller-manager");
  if (options.scheduler == Scheduler::KubeScheduler) needed.emplace_back("kube-scheduler");
  for (const std::string& program : needed) {
    if (!findProgram(program).empty()) continue;
    fail(
        "{} is not on PATH. In muster's source folder, this installs the control plane:\n"
        "  export PATH=$(scripts/install-control-plane):$PATH",
        program);
  }
}

void startEverything(Cluster& cluster, const ClusterOptions& options) { Startup(cluster, options).run(); }

Arguments schedulerCommand(const Cluster& cluster, Scheduler scheduler) {
  if (scheduler == Scheduler::KubeScheduler) {
    return {"kube-scheduler",        "--kubeconfig=" + cluster.kubeconfig(),
            "--leader-elect=false",  "--bind-address=127.0.0.1",
            "--secure-port=0",       "--kube-api-qps=10000",
            "--kube-api-burst=10000"};
  }
  if (scheduler == Scheduler::None) throw std::logic_error("there is no scheduler to start");
  Arguments command{cluster.musterBinary(), "serve", "--kubeconfig", cluster.schedulerKubeconfig(),
                    "--leader-elect=false"};
  if (cluster.runsWebhook()) command.emplace_back("--webhook-port=0");
  for (const char* name : {"muster", "default-scheduler", "kai-scheduler", "volcano"}) {
    command.insert(command.end(), {"--scheduler-name", name});
  }
  return command;
}

}  // namespace muster::local
