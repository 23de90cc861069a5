#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/own_program.h"
#include "base/process.h"
#include "fleet/spec.h"
#include "manifest/value.h"

namespace muster::local {

enum class Scheduler {
  // `muster serve`, answering to muster, default-scheduler, kai-scheduler and volcano.
  Muster,
  // With its rate limit lifted.
  KubeScheduler,
  None,
};

struct ClusterOptions {
  Scheduler scheduler = Scheduler::Muster;
  // After the usual ones. kube-scheduler ignores its --kubeconfig and rate flags when given --config.
  std::vector<std::string> schedulerArguments;
  // With ControllerKind::None there is no fake kubelet: pods stay Pending, and nodes stay as they are written.
  // Otherwise an ungrouped controller also serves hand-made nodes with the annotation kwok.x-k8s.io/node=fake.
  fleet::Spec fleet;
  // Without it nothing runs Jobs, watches over nodes or collects garbage.
  bool controllerManager = true;
  bool installCrds = true;
  std::vector<std::string> apiServerArguments;
  // Say what is starting, on standard error.
  bool showProgress = false;
  // CRDs to install in place of muster's own of the same name.
  std::vector<manifest::Value> definitions;
  // Whether `muster serve` runs its webhook, now and when it is started again.
  bool webhook = true;
  // `muster serve` runs as the account that `muster install` makes, and not as an administrator.
  bool schedulerAccount = false;
  // Above 0, that many nodes with real kubelets take the place of the fleet, whose GPUs, labels and racks they have.
  // muster then runs as pods, beside a kube-scheduler. It needs root.
  int realNodes = 0;
  // Every container on a real node sees this folder at the same path. Empty is `shared` in the cluster's folder.
  std::string sharedFolder;
};

// Real etcd, kube-apiserver and kube-controller-manager on loopback. All its state is in one private folder, so any
// process can pick it up from there. Programs come from PATH.
class Cluster {
 public:
  // Unless it is Detached, the processes that this object starts end with this thread, and the destructor stops the
  // cluster that it started.
  explicit Cluster(const std::string& folder, Process::Lifetime lifetime = Process::Lifetime::EndsWithParent,
                   std::string musterBinary = ownExecutable());
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  ~Cluster();

  // The folder must be absent, empty, or left by a cluster that no longer runs. On a failure, what was started is
  // stopped, and the error quotes the log that explains it.
  void start(const ClusterOptions& options);
  // Stops every process and removes the cluster's files, but not what pods wrote in the shared folder. False if the
  // folder holds no cluster.
  bool stop();

  bool exists() const;
  const std::string& folder() const { return folder_; }
  const std::string& musterBinary() const { return musterBinary_; }
  // An administrator's.
  std::string kubeconfig() const { return folder_ + "/kubeconfig"; }
  // Of a key or another file in the folder `config`.
  std::string configPath(std::string_view name) const;
  std::string sharedFolder(const ClusterOptions& options = {}) const;
  // What `muster serve` connects with.
  std::string schedulerKubeconfig() const;
  bool runsWebhook() const { return webhook_; }

  // Returns at once, so that a benchmark can watch it start. Its name is "scheduler"; one that runs is stopped first.
  Process startScheduler(Scheduler scheduler, const std::vector<std::string>& arguments = {});

  // Processes have names: etcd, kube-apiserver, kube-controller-manager, scheduler, fleet-<fleet>-<group>. Real
  // nodes add network, registry, coredns, kube-scheduler and node-<number>.
  Process startProcess(const std::string& name, const std::vector<std::string>& arguments);
  // Empty unless it is running.
  std::optional<Process> process(const std::string& name) const;
  // Of every process that was started and not stopped, whether or not it still runs.
  std::vector<std::string> processNames() const;
  // What it was started with, to start it again.
  std::vector<std::string> argumentsOf(const std::string& name) const;
  // Returns its exit code, as Process::stop does.
  int stopProcess(const std::string& name, Duration grace = 10 * kSecond);
  std::string logPath(const std::string& name) const;
  // The last lines of its log.
  std::string logTail(const std::string& name, int lines = 10) const;

 private:
  void claimFolder();
  void stopProcesses();

  std::string folder_;
  Process::Lifetime lifetime_;
  std::string musterBinary_;
  bool started_ = false;
  bool webhook_ = true;
};

// Loopback ports that were free a moment ago.
std::vector<int> freePorts(int count);

}  // namespace muster::local
