#include <unistd.h>

#include <csignal>

#include "base/files.h"
#include "launch_workload/container.h"

namespace muster::test {
namespace {

TEST(Wrapper, ExitsWithTheCommandsCode) {
  const RunResult result = runProgram(asStarted({"--command", "exit 42"}));
  EXPECT_EQ(result.exitCode, 42);
  EXPECT_TRUE(result.output.starts_with("XPK Start: ") && result.output.ends_with("\nEXIT_CODE=42\n")) << result.output;
}

// It takes longer to save than the wrapper waits for a reader of a pipe.
constexpr std::string_view kSaver = R"(
import signal, sys, time
def save(*_):
    print("stopping", flush=True)
    time.sleep(1.5)
    print("saved", flush=True)
    sys.exit(7)
signal.signal(signal.SIGTERM, save)
print("ready", flush=True)
time.sleep(60)
)";

struct StopCase {
  std::string command;
  std::string printed = "ready\nstopping\nsaved\n";
  int exitCode = 7;
};

TEST(Wrapper, GivesTheProgramOneSigtermAndItsTimeHoweverItIsStarted) {
  const ScratchFolder folder;
  const std::string program = "python3 " + folder.write("saver.py", std::string(kSaver));
  const auto script = [&](const std::string& name, const std::string& text) {
    return folder.write(name, fmt::format(fmt::runtime(text), program));
  };
  const std::vector<StopCase> cases{
      {program},
      {program + " >>$LOG 2>&1"},
      {program + " | tee /dev/null"},
      {program + "; echo never"},
      {"bash " + script("run.sh", "set -e\n{}\necho never\n")},
      {"sh " + script("posix.sh", "{}\necho never\n") + " | cat | cat; echo never"},
      {"exec > >(tee /dev/null); " + program + "; echo never"},
      {"yes | " + program},
      {"sleep 60 & while :; do " + program + "; done"},
      {"bash " + script("forwards.sh", "trap 'kill $!; wait $!; exit $?' TERM\n{} &\nwait\n")},
      {"bash " + script("tidies.sh", "trap 'echo tidy' EXIT\n{}\necho never\n"), "ready\nstopping\nsaved\ntidy\n"},
      {"trap 'sleep 0.3; echo saved; exit 5' TERM; sleep 60 & echo ready; wait", "ready\nsaved\n", 5},
      {"echo ready; sleep 60; echo never", "ready\n", 143}};

  std::vector<std::string> logs;
  std::vector<Process> containers;
  for (const StopCase& each : cases) {
    logs.push_back(folder.write(fmt::format("log{}", logs.size()), ""));
    containers.push_back(Process::start(asStarted({"--command", each.command, "--env", "LOG=" + logs.back()}),
                                        logs.back(), Process::Lifetime::EndsWithParent));
  }
  for (size_t index = 0; index < cases.size(); ++index) {
    for (int tries = 0; tries < 1500 && !readFile(logs[index]).contains("ready"); ++tries) usleep(20000);
    containers[index].signal(SIGTERM);
  }
  for (size_t index = 0; index < cases.size(); ++index) {
    SCOPED_TRACE(cases[index].command);
    EXPECT_EQ(containers[index].wait(20 * kSecond), cases[index].exitCode);
    EXPECT_TRUE(mentions(readFile(logs[index]), "\n" + cases[index].printed + "XPK End"));
  }
}

TEST(Wrapper, UploadsDumpsToTheBucketAsTyped) {
  const StandInCloud cloud;
  const Words command = asStarted({"--command", "echo $XLA_FLAGS; exit 3", "--debug-dump-gcs", "gs://b/it's $(id)/"});
  Words environment = cloud.environment();
  environment.emplace_back("HOSTNAME=w-0");
  const auto start = [&] {
    Words withPath = command;
    withPath.insert(withPath.begin() + 1, environment.begin(), environment.end());
    return runProgram(withPath);
  };
  const RunResult result = start();
  EXPECT_EQ(result.exitCode, 3);
  EXPECT_TRUE(mentions(result.output, "--xla_dump_to=/tmp/xla_dump/"));
  EXPECT_EQ(
      cloud.calls(),
      (std::vector<Words>{{"gcloud", "storage", "cp", "--recursive", "/tmp/xla_dump/", "gs://b/it's $(id)/w-0"}}));
  cloud.removeProgram("gcloud");
  EXPECT_EQ(start().exitCode, 24);
}

}  // namespace
}  // namespace muster::test
