#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "support/failures.h"
#include "support/live_cluster.h"

namespace muster::test {
namespace {

struct LiveUp : testing::Test {
  RunResult muster(std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin(), musterBinary());
    return runProgram(arguments, {.environment = {"XDG_STATE_HOME=" + state}, .timeout = 4 * kMinute});
  }
  void TearDown() override { muster({"down"}); }

  ScratchFolder scratch;
  std::string state = scratch.path() + "/it's mine";
  local::Cluster cluster{state + "/muster/cluster"};
};

TEST_F(LiveUp, StartsPrivatelySurvivesRerunsAndLeavesNothing) {
  const RunResult up =
      muster({"up", "--nodes", "3:cpu=8,example.com/tpu=4", "--", "--policy", "spread", "--log-format", "json"});
  ASSERT_EQ(up.exitCode, 0) << up.errors;
  const RunResult nodes = runProgram(
      {"sh", "-c", up.output + R"(kubectl --cache-dir="$0" get nodes -o jsonpath='{..allocatable.example\.com/tpu}')",
       scratch.path()});
  EXPECT_EQ(nodes.output, "4 4 4") << nodes.errors;
  EXPECT_TRUE(cluster.process("scheduler"));
  EXPECT_TRUE(std::ranges::count(cluster.argumentsOf("scheduler"), "spread") == 1);
  struct stat folder{};
  stat(cluster.folder().c_str(), &folder);
  EXPECT_EQ(folder.st_mode & 0777, 0700U);

  const Process etcd = cluster.process("etcd").value();
  const RunResult again = muster({"up"});
  EXPECT_EQ(again.exitCode, 1);
  EXPECT_TRUE(mentions(again.errors, "already running"));
  EXPECT_EQ(muster({"down", "--dry-run"}).exitCode, 0);
  EXPECT_TRUE(etcd.running());

  cluster.process("kube-apiserver")->stop(0);
  const RunResult afterCrash = muster({"up", "--scheduler", "none"});
  ASSERT_EQ(afterCrash.exitCode, 0) << afterCrash.errors;
  EXPECT_FALSE(etcd.running());

  std::vector<Process> processes;
  for (const std::string& name : cluster.processNames()) processes.push_back(cluster.process(name).value());
  EXPECT_EQ(processes.size(), 4U);
  EXPECT_EQ(muster({"down"}).exitCode, 0);
  for (const Process& process : processes) EXPECT_FALSE(process.running());
  EXPECT_NE(access(cluster.folder().c_str(), F_OK), 0);
}

TEST_F(LiveUp, StopsWhatItStartedWhenInterrupted) {
  const Process up = Process::start({musterBinary(), "up", "--dir", cluster.folder()}, scratch.path() + "/log",
                                    Process::Lifetime::EndsWithParent);
  while (!cluster.process("kube-apiserver")) ASSERT_FALSE(up.wait(10));
  const Process apiServer = cluster.process("kube-apiserver").value();
  EXPECT_TRUE(mentions(muster({"up"}).errors, "another muster is starting"));
  up.signal(SIGINT);
  EXPECT_EQ(up.wait(kMinute), 1);
  EXPECT_FALSE(apiServer.running());
  EXPECT_TRUE(cluster.processNames().empty());
}

TEST(LiveDemo, ShowsOneGangRunningAndWhyTheOtherWaits) {
  const RunResult demo = runProgram({sourcePath("scripts/demo")}, {.environment = {"MUSTER=" + musterBinary()}});
  ASSERT_EQ(demo.exitCode, 0) << demo.output << demo.errors;
  EXPECT_EQ(timesIn(demo.output, "Running   kwok-node-"), 3U) << demo.output;
  EXPECT_EQ(timesIn(demo.output, "Pending   <none>"), 3U) << demo.output;
  EXPECT_TRUE(mentions(demo.output.substr(demo.output.find("Why it waits")), "nvidia.com/gpu"));
  EXPECT_TRUE(mentions(demo.output, "Stopped and removed"));
}

}  // namespace
}  // namespace muster::test
