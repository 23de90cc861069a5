#pragma once

#include <algorithm>
#include <filesystem>

#include "base/files.h"
#include "base/shell.h"
#include "launch/cloud/objects.h"
#include "manifest/json.h"
#include "real_nodes/support.h"

namespace muster::test {

// For tests that launch work with `muster workload create`.
class WithWorkloads : public OnRealNodes {
 protected:
  using Value = manifest::Value;
  using Words = std::vector<std::string>;
  static constexpr Duration kPatience = 3 * kMinute;

  void TearDown() override {
    const bool ran = !shared().empty();
    if (ran && HasFailure()) {
      fmt::print(stderr, "{}", kubectl("logs --prefix --tail=20 -l xpk.google.com/workload").output);
      fmt::print(stderr, "{}", runProgram({"bash", "-c", "tail -n 20 \"$0\"/*.log", shared()}).output);
    }
    OnRealNodes::TearDown();
    if (!ran) return;
    muster("fleet recover --all");
    kubectl("uncordon node-1 node-2 node-3");
    kubectl("delete jobsets --all");
    EXPECT_TRUE(soon([] { return cluster().pods().empty(); }));
  }

  static RunResult kubectl(const std::string& line) { return cluster().kubectl(shellWords(line)); }
  static RunResult muster(const std::string& line) { return cluster().muster(shellWords(line)); }
  static bool soon(const std::function<bool()>& condition) { return cluster().eventually(condition, kPatience); }

  static testing::AssertionResult succeeds(const RunResult& result) {
    return result.exitCode == 0 ? testing::AssertionSuccess()
                                : testing::AssertionFailure() << "exit " << result.exitCode << ": " << result.errors;
  }

  // The command starts in the shared folder.
  RunResult create(const std::string& name, const std::string& flags, const std::string& command) const {
    Words words =
        shellWords(fmt::format("workload create --workload {} --docker-image {} {}", name, imageNamed("job"), flags));
    words.insert(words.end(), {"--command", fmt::format("cd {} && {}", shellQuoted(shared()), command)});
    return cluster().muster(words);
  }

  // It gives the cluster its priority classes and its queue.
  static RunResult adapt() {
    return muster("cluster adapt --cluster real --device-type l4-1 --kubeconfig " +
                  shellQuoted(cluster().kubeconfig()));
  }

  // Empty if there is no such file in the shared folder.
  std::string textOf(const std::string& file) const {
    const std::string path = shared() + "/" + file;
    return std::filesystem::exists(path) ? readFile(path) : "";
  }
  int countIn(const std::string& file, std::string_view part) const {
    return static_cast<int>(timesIn(textOf(file), part));
  }

  static Value jobSet(const std::string& name) {
    return cluster().client().get(launch::jobSets().path("default", name));
  }
  static bool hasEnded(const std::string& name) { return !jobSet(name)["status"]["terminalState"].isNull(); }

  static testing::AssertionResult completes(const std::string& name, int restarts = 0) {
    soon([&] { return hasEnded(name); });
    const Value status = jobSet(name)["status"];
    if (status["terminalState"] == "Completed" && status["restarts"] == restarts) return testing::AssertionSuccess();
    return testing::AssertionFailure() << name << ": " << manifest::toJson(status);
  }

  static Value podOf(const std::string& name, int rank) {
    const Value pods = manifest::parseJson(muster("workload pods -o json " + name).output)["pods"];
    const auto found = std::ranges::find(pods.items(), rank, [](const Value& pod) { return pod["rank"].integer(); });
    return found == pods.items().end() ? Value() : cluster().pod((*found)["name"].text());
  }
  static std::string nodeOf(const std::string& name, int rank) {
    return std::string(podOf(name, rank)["spec"]["nodeName"].text());
  }

  // The node that the workload's record of that attempt names.
  static std::string nodeBlamedFor(const std::string& name, size_t attempt) {
    Value attempts;
    const bool recorded = soon([&] {
      attempts = manifest::parseJson(jobSet(name)["metadata"]["annotations"]["muster.dev/attempts"].text("[]"));
      return attempts.items().size() > attempt;
    });
    return recorded ? std::string(attempts.items()[attempt]["firstFailure"]["node"].text()) : "no record";
  }
};

}  // namespace muster::test
