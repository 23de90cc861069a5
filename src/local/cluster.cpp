#include "local/cluster.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "base/error.h"
#include "base/files.h"
#include "local/real_nodes.h"
#include "local/startup.h"
#include "manifest/json.h"

namespace muster::local {
namespace {

namespace fs = std::filesystem;
using manifest::Value;

// Marks a folder as a cluster's, holds "ready" once it has started, and is the lock against a second `up`.
constexpr std::string_view kMarker = "muster-cluster";
constexpr std::array kOwnFolders{"etcd", "config", "processes", "logs"};
constexpr std::string_view kSharedFolder = "shared";

class FolderLock {
 public:
  explicit FolderLock(const std::string& folder)
      : descriptor_(open(fmt::format("{}/{}", folder, kMarker).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600)) {
    if (descriptor_ < 0) fail("cannot write in {}: {}", folder, std::strerror(errno));
    if (flock(descriptor_, LOCK_EX | LOCK_NB) == 0) return;
    close(descriptor_);
    fail("another muster is starting or stopping the cluster in {}", folder);
  }
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock() { close(descriptor_); }

  bool saysReady() const { return lseek(descriptor_, 0, SEEK_END) > 0; }
  void setReady(bool ready) const {
    if (ftruncate(descriptor_, 0) != 0 || (ready && pwrite(descriptor_, "ready\n", 6, 0) < 0)) {
      fail("cannot write the cluster's state: {}", std::strerror(errno));
    }
  }

 private:
  int descriptor_;
};

std::string recordPath(const std::string& folder, const std::string& name) {
  return fmt::format("{}/processes/{}", folder, name);
}

// Null if it is missing or damaged.
Value readRecord(const std::string& path) {
  try {
    const Value record = manifest::parseJson(readFile(path));
    return record["pid"].isInteger() && record["birth"].isText() ? record : Value();
  } catch (const InputError&) {
    return {};
  }
}

Process processIn(const Value& record) {
  return {static_cast<int>(record["pid"].integer()), std::string(record["birth"].text())};
}

void removeOwnFiles(const std::string& folder) {
  for (const char* name : kOwnFolders) fs::remove_all(fs::path(folder) / name);
  fs::remove_all(fs::path(folder) / kRealNodesFolder);
  fs::remove(fs::path(folder) / "kubeconfig");
  // It stays unless it is empty, since it may hold checkpoints.
  rmdir((fs::path(folder) / kSharedFolder).c_str());
}

}  // namespace

Cluster::Cluster(const std::string& folder, Process::Lifetime lifetime, std::string musterBinary)
    : folder_(fs::absolute(folder).lexically_normal()), lifetime_(lifetime), musterBinary_(std::move(musterBinary)) {
  if (folder_.size() > 1 && folder_.ends_with('/')) folder_.pop_back();
}

Cluster::~Cluster() {
  if (!started_ || lifetime_ == Process::Lifetime::Detached) return;
  try {
    stop();
  } catch (const std::exception& error) {
    fmt::print(stderr, "muster: cannot clean up {}: {}\n", folder_, error.what());
  }
}

bool Cluster::exists() const { return access(fmt::format("{}/{}", folder_, kMarker).c_str(), F_OK) == 0; }

std::string Cluster::configPath(std::string_view name) const { return fmt::format("{}/config/{}", folder_, name); }

std::string Cluster::sharedFolder(const ClusterOptions& options) const {
  if (options.sharedFolder.empty()) return fs::path(folder_) / kSharedFolder;
  return fs::weakly_canonical(fs::absolute(options.sharedFolder));
}

std::string Cluster::schedulerKubeconfig() const {
  const std::string own = configPath(kSchedulerKubeconfig);
  return fs::exists(own) ? own : kubeconfig();
}

void Cluster::claimFolder() {
  if (folder_.contains(':')) refuse("{} has a colon, where KUBECONFIG would be split: choose another folder", folder_);
  std::error_code error;
  fs::create_directories(folder_, error);
  if (error) refuse("cannot make the folder {}: {}", folder_, error.message());
  for (const auto& entry : fs::directory_iterator(folder_)) {
    if (!exists() && entry.path().filename() != kSharedFolder) {
      refuse("{} holds other files: choose an empty or new folder", folder_);
    }
  }
  fs::permissions(folder_, fs::perms::owner_all, error);
  if (error) refuse("cannot make {} private: {}", folder_, error.message());
}

void Cluster::start(const ClusterOptions& options) {
  checkOptions(*this, options);
  claimFolder();
  const FolderLock lock(folder_);
  if (lock.saysReady() && process("etcd") && process("kube-apiserver")) {
    fail("a cluster is already running in {}: use its kubeconfig, or stop it with `muster down`", folder_);
  }
  lock.setReady(false);
  stopProcesses();
  removeOwnFiles(folder_);
  for (const char* name : kOwnFolders) {
    fs::create_directory(fs::path(folder_) / name);
    fs::permissions(fs::path(folder_) / name, fs::perms::owner_all);
  }
  started_ = true;
  webhook_ = options.webhook;
  try {
    startEverything(*this, options);
  } catch (...) {
    // The logs stay until the next start or stop.
    stopProcesses();
    throw;
  }
  lock.setReady(true);
}

bool Cluster::stop() {
  if (!exists()) return false;
  const FolderLock lock(folder_);
  stopProcesses();
  removeOwnFiles(folder_);
  fs::remove(fs::path(folder_) / kMarker);
  // This fails, as it should, if the user has put files there.
  rmdir(folder_.c_str());
  started_ = false;
  return true;
}

void Cluster::stopProcesses() {
  // Their state is thrown away, so there is nothing to wait for. Clients go first, and log no errors.
  std::vector<std::string> names = processNames();
  std::ranges::partition(names, [](const std::string& name) { return name != "etcd" && name != "kube-apiserver"; });
  for (const std::string& name : names) stopProcess(name, 0);
  RealNodes(*this).removeCgroups();
}

Process Cluster::startScheduler(Scheduler scheduler, const std::vector<std::string>& arguments) {
  std::vector<std::string> command = schedulerCommand(*this, scheduler);
  command.insert(command.end(), arguments.begin(), arguments.end());
  return startProcess("scheduler", command);
}

Process Cluster::startProcess(const std::string& name, const std::vector<std::string>& arguments) {
  stopProcess(name);
  // The full path lets a later command start it again, whatever its own PATH.
  std::vector<std::string> command = arguments;
  if (const std::string path = findProgram(command.at(0)); !path.empty()) command[0] = fs::absolute(path);
  Process started = Process::start(command, logPath(name), lifetime_);
  Value record = Value::object({{"pid", started.pid()}, {"birth", started.birth()}});
  for (const std::string& argument : command) record.at("arguments").push(argument);
  try {
    writeFile(recordPath(folder_, name), manifest::toPrettyJson(record), 0600);
  } catch (const Error&) {
    started.stop(0);
    throw;
  }
  return started;
}

std::optional<Process> Cluster::process(const std::string& name) const {
  const Value record = readRecord(recordPath(folder_, name));
  return !record.isNull() && processIn(record).running() ? std::optional(processIn(record)) : std::nullopt;
}

std::vector<std::string> Cluster::processNames() const {
  std::vector<std::string> names;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(recordPath(folder_, ""), absent)) {
    names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

std::vector<std::string> Cluster::argumentsOf(const std::string& name) const {
  const Value record = readRecord(recordPath(folder_, name));
  std::vector<std::string> arguments;
  for (const Value& argument : record["arguments"].items()) arguments.emplace_back(argument.text());
  return arguments;
}

int Cluster::stopProcess(const std::string& name, Duration grace) {
  const Value record = readRecord(recordPath(folder_, name));
  const int exitCode = record.isNull() ? -1 : processIn(record).stop(grace);
  unlink(recordPath(folder_, name).c_str());
  return exitCode;
}

std::string Cluster::logPath(const std::string& name) const { return fmt::format("{}/logs/{}.log", folder_, name); }

std::string Cluster::logTail(const std::string& name, int lines) const {
  if (!fs::exists(logPath(name))) return "";
  std::string log = readFile(logPath(name));
  while (log.ends_with('\n')) log.pop_back();
  size_t start = log.size();
  while (start > 0 && (log[start - 1] != '\n' || --lines > 0)) --start;
  return log.substr(start);
}

std::vector<int> freePorts(int count) {
  // All are held until the end, so that they differ.
  std::vector<int> sockets;
  std::vector<int> ports;
  for (int i = 0; i < count; ++i) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    const int held = sockets.emplace_back(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (bind(held, generic, size) == 0 && getsockname(held, generic, &size) == 0)
      ports.push_back(ntohs(address.sin_port));
  }
  for (const int held : sockets) close(held);
  if (std::ssize(ports) < count) fail("cannot find a free port on loopback");
  return ports;
}

}  // namespace muster::local
