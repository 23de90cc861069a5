#include "local/cluster.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "support/failures.h"
#include "support/paths.h"

// What needs no control plane. Shell scripts stand in for programs that fail, and for downloads.
namespace muster::local {
namespace {

using test::mentions;

struct LocalTest : testing::Test {
  void program(const std::string& name, const std::string& script) const {
    chmod(bin.write(name, "#!/bin/sh\n" + script).c_str(), 0700);
  }
  RunResult muster(std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin(), test::musterBinary());
    arguments.insert(arguments.end(), {"--dir", folder});
    return runProgram(arguments, {.environment = {"PATH=" + bin.path()}, .timeout = kMinute});
  }
  // The installer sees only the tools it needs, and a curl that serves files from the scratch folder.
  RunResult install() const {
    for (const std::string tool : {"bash", "dirname", "mkdir", "flock", "rm", "uname", "mktemp", "sha256sum", "awk",
                                   "tar", "gzip", "chmod", "mv", "cat"}) {
      std::ignore = symlink(findProgram(tool).c_str(), (bin.path() + "/" + tool).c_str());
    }
    program("curl", R"(out=/dev/stdout
        while [ $# -gt 1 ]; do [ "$1" = --output ] && out=$2; shift; done
        case $1 in
          *.sha256) cat "$SERVED/sum" ;;
          *SHA256SUMS) for arch in amd64 arm64; do
              echo "$(sha256sum <"$SERVED/etcd.tar.gz" | awk '{print $1}')  etcd-v3.6.4-linux-$arch.tar.gz"; done ;;
          *.tar.gz) cat "$SERVED/etcd.tar.gz" >"$out" ;;
          *) cat "$SERVED/program" >"$out" ;;
        esac)");
    return runProgram({test::sourcePath("scripts/install-control-plane")},
                      {.environment = {"PATH=" + bin.path(), "XDG_CACHE_HOME=" + folder, "SERVED=" + scratch.path()}});
  }

  test::ScratchFolder scratch;
  test::ScratchFolder bin;
  std::string folder = scratch.path() + "/my cluster";
};

TEST_F(LocalTest, UpNamesAMissingProgramAndLeavesNothing) {
  const RunResult result = muster({"up"});
  EXPECT_EQ(result.exitCode, 1);
  EXPECT_TRUE(mentions(result.errors, "etcd is not on PATH"));
  EXPECT_NE(access(folder.c_str(), F_OK), 0);
}

TEST_F(LocalTest, UpRefusesBadFlagsBeforeStartingAnything) {
  for (const char* nodes : {"many", "-1", "4:cpu=lots", "4:gpu", "2000000", "99999999999"}) {
    EXPECT_EQ(muster({"up", std::string("--nodes=") + nodes}).exitCode, 2) << nodes;
  }
  EXPECT_TRUE(mentions(muster({"up", "--nodes-per-controller", "5"}).errors, "needs --group"));
}

TEST_F(LocalTest, UpRefusesWhatRealNodesCannotHonour) {
  EXPECT_TRUE(mentions(muster({"up", "--real-nodes=2", "--node-cpu=64"}).errors, "--node-cpu is for fake nodes"));
  EXPECT_TRUE(mentions(muster({"up", "--real-nodes=2", "--nodes=2"}).errors, "either"));
  EXPECT_TRUE(mentions(muster({"up", "--shared=/srv"}).errors, "needs --real-nodes"));
  for (const char* count : {"0", "17"}) EXPECT_EQ(muster({"up", "--real-nodes", count}).exitCode, 2) << count;
}

TEST_F(LocalTest, RealNodesSayThatTheyNeedRoot) {
  std::vector<std::string> command{test::musterBinary(), "up", "--real-nodes=1", "--dir", folder};
  // In a user namespace that maps nobody, root has another id and keeps its files.
  if (geteuid() == 0) command.insert(command.begin(), {"unshare", "--user"});
  const RunResult result = runProgram(command);
  if (result.errors.starts_with("unshare:")) GTEST_SKIP() << result.errors;
  EXPECT_EQ(result.exitCode, 1);
  EXPECT_TRUE(mentions(result.errors, "real nodes need root"));
  EXPECT_NE(access(folder.c_str(), F_OK), 0);
}

TEST_F(LocalTest, UpRefusesAFolderThatKubeconfigCannotName) {
  for (const char* name : {"etcd", "kube-apiserver", "kube-controller-manager"}) program(name, "");
  folder += ": 2";
  EXPECT_TRUE(mentions(muster({"up"}).errors, "has a colon"));
}

TEST_F(LocalTest, AFailureHalfWayQuotesTheLogAndStopsTheRest) {
  program("etcd", fmt::format("echo $$ >\"$0.pid\"; exec {} 60", findProgram("sleep")));
  program("kube-apiserver", R"(until [ -s "${0%/*}/etcd.pid" ]; do :; done; echo unknown flag; exit 1)");
  program("kube-controller-manager", "");
  const RunResult result = muster({"up"});
  EXPECT_EQ(result.exitCode, 1);
  EXPECT_TRUE(mentions(result.errors, "kube-apiserver stopped"));
  EXPECT_TRUE(mentions(result.errors, "unknown flag"));
  const auto etcd = Process::find(std::stoi(readFile(bin.path() + "/etcd.pid")));
  EXPECT_FALSE(etcd && etcd->running());
  EXPECT_EQ(muster({"down"}).exitCode, 0);
  EXPECT_NE(access(folder.c_str(), F_OK), 0);
}

TEST_F(LocalTest, NeitherCommandTouchesAFolderOfOtherFiles) {
  for (const char* name : {"etcd", "kube-apiserver", "kube-controller-manager"}) program(name, "");
  folder = scratch.path();
  const std::string mine = scratch.write("kubeconfig", "mine");
  const RunResult result = muster({"up"});
  EXPECT_EQ(result.exitCode, 2);
  EXPECT_TRUE(mentions(result.errors, "holds other files"));
  EXPECT_TRUE(mentions(muster({"down"}).output, "There is no cluster"));
  EXPECT_EQ(readFile(mine), "mine");
}

TEST_F(LocalTest, DownSparesAProcessThatTookAStaleId) {
  folder = scratch.path();
  const Process bystander = Process::start({"sleep", "60"}, bin.path() + "/log", Process::Lifetime::EndsWithParent);
  scratch.write("muster-cluster", "ready\n");
  mkdir((folder + "/processes").c_str(), 0700);
  scratch.write("processes/etcd", fmt::format(R"({{"pid": {}, "birth": "before a restart"}})", bystander.pid()));
  scratch.write("processes/scheduler", "damaged");
  const std::string notes = scratch.write("notes.txt", "mine");
  EXPECT_EQ(muster({"down"}).exitCode, 0);
  EXPECT_TRUE(bystander.running());
  EXPECT_EQ(readFile(notes), "mine");
  EXPECT_FALSE(Cluster(folder).exists());
  bystander.stop();
}

TEST_F(LocalTest, TheInstallerPrefersPath) {
  for (const char* name : {"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"}) {
    program(name, "");
  }
  EXPECT_EQ(install().output, bin.path() + "\n");
}

TEST_F(LocalTest, TheInstallerKeepsOnlyDownloadsThatMatchTheirChecksums) {
  program("micromamba", "exit 1");
  scratch.write("program", "a release");
  scratch.write("sum", std::string(64, '0'));
  const RunResult refused = install();
  EXPECT_EQ(refused.exitCode, 1);
  EXPECT_TRUE(mentions(refused.errors, "does not match its checksum"));
  const std::string installed = folder + "/muster/control-plane/bin";
  EXPECT_NE(access(installed.c_str(), F_OK), 0);

  const char* publish = R"(cd "$0"; printf %s $(sha256sum <program | cut -c-64) >sum
      for arch in amd64 arm64; do mkdir etcd-v3.6.4-linux-$arch; cp program etcd-v3.6.4-linux-$arch/etcd; done
      tar czf etcd.tar.gz etcd-v*)";
  ASSERT_EQ(runProgram({"sh", "-ec", publish, scratch.path()}).exitCode, 0);
  const RunResult accepted = install();
  EXPECT_EQ(accepted.output, installed + "\n") << accepted.errors;
  EXPECT_EQ(readFile(installed + "/etcd"), "a release");
  EXPECT_EQ(install().errors, "");
}

}  // namespace
}  // namespace muster::local
