#include <sys/wait.h>

#include <csignal>
#include <cstdlib>

#include "base/log.h"
#include "base/process.h"
#include "base/signals.h"
#include "base/spawn.h"
#include "cli/cluster_flags.h"
#include "dialect/core/fields.h"
#include "dialect/jobset/in_place.h"
#include "dialect/jobset/job_set.h"
#include "kube/watch.h"
#include "serve/http/http_server.h"

namespace muster::cli {
namespace {

namespace jobset = dialect::jobset;

// These come from the variables that JobSet's own agent reads.
struct AgentSettings {
  std::string jobSet;
  std::string pod;
  int restartCode = 1;
  // Without a command, the agent is a sidecar whose startup probe holds the worker back.
  std::string command;
  std::string probePath = "/barrier-is-down";
  int probePort = 8081;
};

std::string variableOf(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

int numberIn(const char* name, int fallback, int most) {
  const std::string text = variableOf(name);
  const int number = text.empty() ? fallback : dialect::parseInteger(text).value_or(0);
  if (number < 1 || number > most) refuse("{} is \"{:.60}\", and must be a number from 1 to {}", name, text, most);
  return number;
}

AgentSettings readAgentSettings() {
  AgentSettings settings{
      .jobSet = variableOf("JOBSET_NAME"), .pod = variableOf("POD_NAME"), .command = variableOf("WORKER_COMMAND")};
  if (settings.jobSet.empty() || settings.pod.empty()) refuse("the variables JOBSET_NAME and POD_NAME must be set");
  const std::string path = variableOf("STARTUP_PROBE_PATH");
  if (!settings.command.empty() && !(path + variableOf("STARTUP_PROBE_PORT")).empty())
    refuse("WORKER_COMMAND cannot be set with STARTUP_PROBE_PATH or STARTUP_PROBE_PORT");
  if (!path.empty()) settings.probePath = path;
  settings.probePort = numberIn("STARTUP_PROBE_PORT", settings.probePort, 65535);
  settings.restartCode = numberIn("IN_PLACE_RESTART_EXIT_CODE", settings.restartCode, 255);
  return settings;
}

class RestartAgent {
 public:
  RestartAgent(AgentSettings settings, kube::Config config)
      : settings_(std::move(settings)), client_(loop_, std::move(config), {.parallelism = 1}) {}

  int run() {
    const kube::Watch watch(
        client_,
        {.resource = {std::string(jobset::kApiVersion), "JobSet", "jobsets"},
         .space = client_.config().defaultNamespace,
         .fieldSelector = "metadata.name=" + settings_.jobSet},
        {.onChanged = [this](const manifest::Value& object) { follow(jobset::barrierOf(object)); }});
    loop_.run();
    if (exitCode_) {
      signalWorker(SIGKILL);
      return *exitCode_;
    }
    // The worker has the pod's grace period to save its work.
    signalWorker(stopSignal());
    if (worker_ != 0) waitpid(worker_, nullptr, 0);
    return 128 + stopSignal();
  }

 private:
  void follow(const jobset::Barrier& barrier) {
    if (!attempt_) {
      attempt_ = barrier.nextAttempt();
      if (barrier.applies) announce();
    }
    if (barrier.ends(*attempt_)) {
      log::info("attempt {} is over, so this pod restarts", *attempt_);
      finish(settings_.restartCode);
    } else if (barrier.lets(*attempt_) && !std::exchange(started_, true)) {
      log::info("attempt {} starts", *attempt_);
      settings_.command.empty() ? answerProbe() : startWorker();
    }
  }

  void announce() {
    manifest::Value patch;
    patch.at("metadata").at("annotations").at(dialect::kInPlaceAttemptAnnotation) = std::to_string(*attempt_);
    const std::string path = kube::resources::pods().path(client_.config().defaultNamespace, settings_.pod);
    client_.send(kube::Request::patch(path, patch), [this](const kube::Response& response) {
      if (response.ok()) return;
      log::warn("cannot announce attempt {}, and will try again: {}", *attempt_, response.message);
      loop_.after(2 * kSecond, [this] { announce(); });
    });
  }

  void answerProbe() {
    using serve::HttpServer;
    probe_.emplace(HttpServer::Endpoint{.port = settings_.probePort}, HttpServer::Security::None,
                   [path = settings_.probePath](const HttpServer::Request& request) {
                     return HttpServer::Reply{.status = request.path == path ? 200U : 404U};
                   });
  }

  void startWorker() {
    const std::string bash = findProgram("bash");
    worker_ = spawn({bash.empty() ? "sh" : bash, "-c", settings_.command},
                    {.streams = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}, .ownSession = true});
    awaitWorker();
  }

  // As a container's first process, the agent must reap orphans too.
  void awaitWorker() {
    int status = 0;
    for (int child = 0; (child = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (child == worker_) return finish(exitCodeOf(status));
    }
    loop_.after(100, [this] { awaitWorker(); });
  }

  void signalWorker(int number) const {
    if (worker_ != 0) kill(-worker_, number);
  }

  void finish(int code) {
    if (!exitCode_) exitCode_ = code;
    loop_.stop();
  }

  AgentSettings settings_;
  kube::EventLoop loop_;
  kube::Client client_;
  std::optional<int> attempt_;
  std::optional<int> exitCode_;
  std::optional<serve::HttpServer> probe_;
  bool started_ = false;
  int worker_ = 0;
};

void addRestartAgent(Command root) {
  static ClusterFlags cluster;
  Command command = root.subcommand("restart-agent", "What each pod of a JobSet that restarts in place runs");
  cluster.addTo(command);
  command.run([] {
    AgentSettings settings = readAgentSettings();
    catchStopSignals();
    return RestartAgent(std::move(settings), cluster.load()).run();
  });
}

const Registration kRestartAgentRegistration(901, addRestartAgent);

}  // namespace
}  // namespace muster::cli
