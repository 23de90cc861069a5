#include "launch/cloud/plan.h"

#include <poll.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "base/files.h"
#include "base/shell.h"
#include "base/signals.h"
#include "base/strings.h"
#include "launch/cloud/command_runner.h"
#include "manifest/yaml.h"
#include "report/table.h"

namespace muster::launch {
namespace {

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
    const Arguments apply{"kubectl", "apply", "--server-side", "--force-conflicts", "-f", "-"};
    printHereDocument(shellLine(aimed(apply, session)), joined(step.objects, "---\n", manifest::toYaml));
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
  if (!steps.front().command.empty()) runCommands(steps);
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
