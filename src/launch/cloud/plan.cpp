#include "launch/cloud/plan.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <list>
#include <utility>

#include "base/files.h"
#include "base/process.h"
#include "base/shell.h"
#include "base/signals.h"
#include "base/text.h"
#include "manifest/yaml.h"
#include "report/table.h"

namespace muster::launch {
namespace {

constexpr size_t kAtOnce = 10;
// GKE refuses some operations while it runs another, such as the resize that follows a new pool.
constexpr int kTriesWhileBusy = 90;

Duration pauseAfter(int failures) { return std::min(kSecond << std::min(failures - 1, 4), 10 * kSecond); }

std::string elapsedSince(Time start) { return formatDuration((steadyClock() - start) / kSecond * kSecond); }

Arguments aimed(Arguments command, Session& session) {
  if (command.empty() || command.front() != "kubectl") return command;
  const Arguments flags = session.kubectlFlags();
  command.insert(std::ranges::find(command, "--"), flags.begin(), flags.end());
  return command;
}

void printHereDocument(const std::string& command, const std::string& content) {
  std::string end = "EOF";
  while (("\n" + content + "\n").contains("\n" + end + "\n")) end += "_";
  fmt::print("{} <<'{}'\n{}{}{}\n", command, end, content, content.ends_with('\n') ? "" : "\n", end);
}

void printStep(const Step& step, Session& session) {
  fmt::print("\n# {}\n", report::printable(step.title));
  for (const StepFile& file : step.files) {
    printHereDocument("install -D -m 644 /dev/stdin " + shellQuoted(file.path), file.content);
  }
  if (!step.command.empty()) fmt::print("{}\n", shellLine(aimed(step.command, session)));
  if (!step.objects.empty()) {
    std::string documents;
    for (const manifest::Value& object : step.objects) {
      documents += (documents.empty() ? "" : "---\n") + manifest::toYaml(object);
    }
    const Arguments apply{"kubectl", "apply", "--server-side", "--force-conflicts", "-f", "-"};
    printHereDocument(shellLine(aimed(apply, session)), documents);
  }
  if (!step.equivalent.empty()) fmt::print("{}\n", shellLine(aimed(step.equivalent, session)));
}

void applyObjects(kube::Client& client, const std::vector<manifest::Value>& objects) {
  for (const manifest::Value& object : objects) {
    client.apply(object);
    if (object["kind"].text() != "CustomResourceDefinition") continue;
    const manifest::Value& spec = object["spec"];
    const std::string version = fmt::format("{}/{}", spec["group"].text(), spec["versions"].items()[0]["name"].text());
    const Time deadline = steadyClock() + kMinute;
    while (!client.resourceFor(version, spec["names"]["kind"].text()) && steadyClock() < deadline) pauseFor(50);
  }
}

// Runs the commands of steps side by side. Their output goes to files, and is shown only after a failure.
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

void actWithRetries(const Step& step, Session& session) {
  for (int failures = 1;; ++failures) {
    try {
      if (step.action) return step.action();
      if (!step.objects.empty()) applyObjects(session.client(), step.objects);
      return;
    } catch (const InputError&) {
      throw;
    } catch (const Error& error) {
      if (failures >= step.tries || stopRequested()) throw;
      fmt::print(stderr, "    {}; trying again\n", error.what());
    }
    pauseFor(pauseAfter(failures));
  }
}

void takeSteps(std::vector<Step> steps, Session& session) {
  if (stopRequested()) throw Interrupted();
  for (Step& step : steps) {
    step.command = aimed(std::move(step.command), session);
    for (const StepFile& file : step.files) {
      std::error_code reportedByWrite;
      std::filesystem::create_directories(std::filesystem::path(file.path).parent_path(), reportedByWrite);
      writeFile(file.path, file.content);
    }
  }
  if (!steps.front().command.empty()) CommandRunner(steps).run();
  for (const Step& step : steps) actWithRetries(step, session);
}

}  // namespace

void pauseFor(Duration duration) {
  pollfd stop{stopDescriptor(), POLLIN, 0};
  poll(&stop, 1, static_cast<int>(duration));
  if (stopRequested()) throw Interrupted();
}

void Plan::add(Step step) { stages_.push_back({step.title, {std::move(step)}}); }

void Plan::addTogether(std::string title, std::vector<Step> steps) {
  if (steps.size() == 1) title = steps.front().title;
  if (!steps.empty()) stages_.push_back({std::move(title), std::move(steps)});
}

void Plan::carryOut(std::string_view toContinue) {
  const std::vector<Stage> stages = std::exchange(stages_, {});
  std::string losses;
  for (const Stage& stage : stages) {
    for (const Step& step : stage.steps) {
      if (session_.dryRun()) {
        printStep(step, session_);
      } else if (!step.command.empty()) {
        requireProgram(step.command.front());
      }
      if (!step.destroys.empty()) losses += fmt::format("  {}\n", report::printable(step.destroys));
    }
  }
  if (session_.dryRun()) return;
  if (!losses.empty()) session_.confirm(fmt::format("This deletes or replaces:\n{}Go ahead?", losses));

  catchStopSignals();
  for (size_t i = 0; i < stages.size(); ++i) {
    const std::string title = report::printable(stages[i].title);
    fmt::print(stderr, "[{}/{}] {}\n", i + 1, stages.size(), title);
    const auto account = [&](const Error& error) {
      if (!stopRequested()) return fmt::format("{}: {}\n{}", title, error.what(), toContinue);
      const Arguments& command = stages[i].steps.front().command;
      const bool remote = !command.empty() && command.front() == "gcloud";
      return fmt::format("interrupted at step {} of {}: {}.{}\n{}", i + 1, stages.size(), title,
                         remote ? " Google Cloud may still finish what was started." : "", toContinue);
    };
    try {
      takeSteps(stages[i].steps, session_);
    } catch (const InputError& error) {
      throw InputError(account(error));
    } catch (const Error& error) {
      throw Error(account(error));
    }
  }
}

}  // namespace muster::launch
