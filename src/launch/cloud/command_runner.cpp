#include "launch/cloud/command_runner.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <list>

#include "base/error.h"
#include "base/files.h"
#include "base/process.h"
#include "base/shell.h"

namespace muster::launch {
namespace {

constexpr size_t kAtOnce = 10;
// GKE refuses some operations while it runs another, such as the resize that follows a new pool.
constexpr int kTriesWhileBusy = 90;

std::string elapsedSince(Time start) { return formatDuration((steadyClock() - start) / kSecond * kSecond); }

class CommandRunner {
 public:
  explicit CommandRunner(const std::vector<Step>& steps)
      : steps_(steps), logs_(std::filesystem::temp_directory_path() / "muster-XXXXXX") {
    if (mkdtemp(logs_.data()) == nullptr) fail("cannot create {}", logs_);
  }
  CommandRunner(const CommandRunner&) = delete;
  CommandRunner& operator=(const CommandRunner&) = delete;

  ~CommandRunner() {
    showStatus("");
    // Terraform needs time to save its state. A second Ctrl-C ends all at once.
    for (const Task& task : tasks_) {
      if (task.process && task.process->running()) kill(-task.process->pid(), SIGINT);
    }
    for (const Task& task : tasks_) {
      if (task.process && !task.process->wait(2 * kMinute)) kill(-task.process->pid(), SIGKILL);
    }
    std::error_code ignored;
    std::filesystem::remove_all(logs_, ignored);
  }

  void run() {
    size_t next = 0;
    do {
      for (; next < steps_.size() && tasks_.size() < kAtOnce && failures_ == 0; ++next) {
        tasks_.push_back({.step = &steps_[next], .log = fmt::format("{}/{}.log", logs_, next)});
      }
      tasks_.remove_if([&](Task& task) { return advance(task); });
      if (tasks_.empty()) continue;
      showProgress();
      pauseFor(steadyClock() - start_ < 5 * kSecond ? 10 : 200);
    } while (!tasks_.empty() || (next < steps_.size() && failures_ == 0));
    if (failures_ == 0) return;
    if (steps_.size() == 1) fail("{}", firstFailure_);
    fail("{} of {} done, {} failed. {}", done_, steps_.size(), failures_, firstFailure_);
  }

 private:
  struct Task {
    const Step* step;
    std::string log;
    std::optional<Process> process;
    int failures = 0;
    Time notBefore = 0;
  };

  // True once it is over.
  bool advance(Task& task) {
    if (!task.process) {
      if (steadyClock() < task.notBefore) return false;
      writeFile(task.log, "", 0600);
      task.process = Process::start(task.step->command, task.log, Process::Lifetime::EndsWithParent);
    }
    const std::optional<int> exitCode = task.process->wait(0);
    if (!exitCode) return false;
    task.process.reset();
    if (*exitCode == 0) {
      ++done_;
      if (steps_.size() > 1) say(fmt::format("{}: done ({} of {})", task.step->title, done_, steps_.size()));
      return true;
    }
    const std::string output = readFile(task.log);
    const bool busy = output.contains("incompatible operation");
    if (++task.failures < (busy ? kTriesWhileBusy : task.step->tries)) {
      task.notBefore = steadyClock() + pauseAfter(task.failures);
      say(fmt::format("{}: {}; trying again", task.step->title, busy ? "the cluster is busy" : "failed"));
      return false;
    }
    // The others may run for many minutes yet.
    const bool tellNow = failures_ == 0 && tasks_.size() > 1;
    if (steps_.size() > 1) say(task.step->title + ": failed" + (tellNow ? "\n" + explainFailure(output) : ""));
    if (failures_++ == 0) {
      firstFailure_ = fmt::format("This ended with code {}: {}\n{}", *exitCode, shellLine(task.step->command),
                                  explainFailure(output));
    }
    return true;
  }

  // Each second on a terminal, and each minute in a log.
  void showProgress() {
    if (steadyClock() - lastShown_ < (terminal_ ? kSecond : kMinute)) return;
    lastShown_ = steadyClock();
    const std::string status =
        steps_.size() == 1
            ? fmt::format("{}, output in {}", elapsedSince(start_), tasks_.front().log)
            : fmt::format("{}, {} of {} done, {} running", elapsedSince(start_), done_, steps_.size(), tasks_.size());
    terminal_ ? showStatus("    " + status) : say(status);
  }

  void showStatus(std::string_view status) const {
    if (terminal_) fmt::print(stderr, "\r\x1b[K{}", status);
  }

  void say(std::string_view line) const {
    showStatus("");
    fmt::print(stderr, "    {}\n", line);
  }

  const std::vector<Step>& steps_;
  std::string logs_;
  bool terminal_ = isatty(STDERR_FILENO) != 0;
  Time start_ = steadyClock();
  Time lastShown_ = start_;
  std::list<Task> tasks_;
  size_t done_ = 0;
  size_t failures_ = 0;
  std::string firstFailure_;
};

}  // namespace

void runCommands(const std::vector<Step>& steps) { CommandRunner(steps).run(); }

Duration pauseAfter(int failures) { return std::min(kSecond << std::min(failures - 1, 4), 10 * kSecond); }

}  // namespace muster::launch
