#include "launch/run/shell.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <termios.h>

#include <csignal>
#include <cstdio>

#include "base/error.h"
#include "base/signals.h"
#include "base/spawn.h"
#include "launch/cloud/plan.h"
#include "launch/ranks/follow.h"
#include "launch/run/create.h"
#include "launch/workload/job_parts.h"

namespace muster::launch {
namespace {

using manifest::Value;

// assets/launch/await-shell.sh makes this pipe once the workdir is unpacked, and ends the job when it falls silent.
constexpr std::string_view kAwaitPipe = "until [[ -p /dev/shm/muster-shell ]]; do sleep 0.1; done\n";
constexpr std::string_view kRelayHeartbeats = "{ cat; echo gone; } >/dev/shm/muster-shell\n";

// A terminal that dies may send several of these, and a second stop signal would end the process at once.
void onHangUp(int /*number*/) {
  if (!stopRequested()) std::raise(SIGTERM);
}

// A kubectl that ends with this object.
class KubectlChild {
 public:
  KubectlChild(const Arguments& command, const ChildSetup& setup) : pid_(spawn(command, setup)) {}
  KubectlChild(const KubectlChild&) = delete;
  KubectlChild& operator=(const KubectlChild&) = delete;
  ~KubectlChild() {
    if (exitCode()) return;
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

  // Empty while it runs.
  std::optional<int> exitCode() {
    int status = 0;
    if (!exitCode_ && waitpid(pid_, &status, WNOHANG) == pid_) exitCode_ = exitCodeOf(status);
    return exitCode_;
  }

 private:
  int pid_;
  std::optional<int> exitCode_;
};

// A kubectl that is killed leaves the terminal raw.
class SavedTerminal {
 public:
  SavedTerminal() : saved_(tcgetattr(STDIN_FILENO, &settings_) == 0) {}
  SavedTerminal(const SavedTerminal&) = delete;
  SavedTerminal& operator=(const SavedTerminal&) = delete;
  ~SavedTerminal() {
    if (saved_) tcsetattr(STDIN_FILENO, TCSANOW, &settings_);
  }

 private:
  termios settings_{};
  bool saved_;
};

}  // namespace

ShellJob::ShellJob(Session& session) : session_(session) {
  requireProgram("kubectl");
  catchStopSignals();
  std::signal(SIGHUP, onHangUp);
  std::signal(SIGPIPE, SIG_IGN);
}

ShellJob::~ShellJob() {
  if (job_.object.isNull()) return;
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) std::signal(number, SIG_IGN);
  clearStopRequest();
  // The terminal may be gone, and fmt::print would throw.
  try {
    deleteJob(session_.client(), job_);
    std::fputs(fmt::format("Ended {}.\n", job_.name()).c_str(), stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "muster: cannot delete the shell's job, so run muster cancel: %s\n", error.what());
  }
}

Value ShellJob::awaitFirstPod() {
  JobWatch watch(session_.client(), job_);
  StartReporter reporter;
  while (true) {
    if (!watch.advance(100)) continue;
    if (const std::optional<JobEnding>& ending = watch.ending()) fail("{} {}", job_.name(), ending->phrase);
    const RankedJob ranked = rankedJob(job_, watch.pods());
    if (whyNotRunning(ranked.pods.front()).empty()) return ranked.pods.front();
    reporter.report(ranked.pods);
  }
}

int ShellJob::run(const std::string& commandLine, bool wantsTerminal) {
  const Value pod = awaitFirstPod();
  Arguments kubectl{"kubectl", "--stdin"};
  appendTo(kubectl, session_.kubectlFlags());

  const Pipe heartbeats = makePipe();
  fcntl(heartbeats.writer.get(), F_SETFL, O_NONBLOCK);
  const OwnedDescriptor nowhere(open("/dev/null", O_WRONLY | O_CLOEXEC));
  const Arguments relayCommand =
      kubectlExec(kubectl, pod, "", {"bash", "-c", fmt::format("{}{}", kAwaitPipe, kRelayHeartbeats)});
  const KubectlChild relay(relayCommand,
                           {.streams = {heartbeats.reader.get(), nowhere.get(), nowhere.get()}, .ownSession = true});

  if (wantsTerminal && isatty(STDIN_FILENO) != 0) kubectl.emplace_back("--tty");
  const std::string script = fmt::format("{}{}exec bash -c -- \"$0\"", kAwaitPipe, kPythonPathSetUp);
  const SavedTerminal terminal;
  KubectlChild shell(kubectlExec(kubectl, pod, "", {"bash", "-c", script, commandLine}),
                     {.streams = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}});
  for (Time nextBeat = 0;; pauseFor(50)) {
    if (const std::optional<int> code = shell.exitCode()) {
      // Before the heartbeats stop, or the job would count as abandoned.
      deleteJob(session_.client(), job_);
      return *code;
    }
    if (steadyClock() >= nextBeat && write(heartbeats.writer.get(), "\n", 1) == 1)
      nextBeat = steadyClock() + 10 * kSecond;
  }
}

}  // namespace muster::launch
