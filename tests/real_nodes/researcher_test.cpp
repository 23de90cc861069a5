#include <fcntl.h>

#include <csignal>

#include "base/spawn.h"
#include "base/strings.h"
#include "real_nodes/workloads.h"
#include "support/stock_user.h"

namespace muster::test {
namespace {

// A program on a terminal of its own.
class TerminalSession {
 public:
  explicit TerminalSession(const std::vector<std::string>& command)
      : master_(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK)) {
    unlockpt(master_.get());
    const OwnedDescriptor slave(open(ptsname(master_.get()), O_RDWR | O_NOCTTY | O_CLOEXEC));
    process_ = Process::find(spawn(command, {.streams = {slave.get(), slave.get(), slave.get()}, .ownSession = true}));
  }

  const Process& process() const { return process_.value(); }
  void type(std::string_view keys) const {
    EXPECT_EQ(write(master_.get(), keys.data(), keys.size()), std::ssize(keys));
  }
  void hangUp() { master_.reset(); }

  const std::string& screen() {
    std::array<char, 4096> chunk{};
    const ssize_t size = read(master_.get(), chunk.data(), chunk.size());
    if (size > 0) screen_.append(chunk.data(), size);
    return screen_;
  }

 private:
  OwnedDescriptor master_;
  std::optional<Process> process_;
  std::string screen_;
};

// Every command is typed by a user who has only the stock edit role, in a namespace whose one queue has 4 GPUs.
class Researcher : public WithWorkloads {
 protected:
  local::ClusterOptions options() const override { return {.fleet = {.gpus = 2}, .realNodes = 3}; }

  void SetUp() override {
    WithWorkloads::SetUp();
    if (IsSkipped()) return;
    addOnlyQueue(cluster(), 4);
    kubeconfig_ = kubeconfigWithRole(cluster(), "edit", home_);
  }

  void TearDown() override {
    if (!shared().empty()) kubectl("delete jobs --all");
    WithWorkloads::TearDown();
  }

  Words commandOf(const std::string& line) const {
    Words words{"env", "-C", code_.path(), "HOME=" + home_.path(), "KUBECONFIG=" + kubeconfig_, musterBinary()};
    for (const std::string& word : shellWords(line)) words.push_back(word);
    return words;
  }
  RunResult typed(const std::string& line) const { return runProgram(commandOf(line), {.timeout = kPatience}); }
  RunResult run(const std::string& line) const { return typed(run_ + line); }

  static bool shows(TerminalSession& terminal, std::string_view text) {
    return soon([&] { return terminal.screen().contains(text); });
  }
  static bool exists(const std::string& name) {
    return cluster().client().find(launch::jobSets().path("default", name)).has_value();
  }

  const std::string run_ = "run --image " + imageNamed("job") + " ";
  ScratchFolder home_;
  ScratchFolder code_;
  std::string kubeconfig_;
};

TEST_F(Researcher, TextArrivesUnchangedAndARerunHasTheCodeThatWasSent) {
  code_.write("show.py",
              "import os, sys\nprint(*sys.argv[1:], os.environ['A'], sorted(os.listdir()), sep='|')\nsys.exit(7)\n");
  code_.write(".env", "KEY=1");
  // This takes three Secrets.
  ASSERT_TRUE(succeeds(runProgram({"sh", "-c", "head -c 2500000 /dev/urandom >\"$0/weights\"", code_.path()})));
  const RunResult first = run(
      R"sh(--name show --workdir . --follow --env 'A=$(NNODES) $$ "é"' -- python3 show.py '$(id)' "it's \"so\"" '$(NNODES)' '$$' '' '[a,b]' '*')sh");
  const std::string expected = R"sh($(id)|it's "so"|$(NNODES)|$$||[a,b]|*|$(NNODES) $$ "é"|['show.py', 'weights'])sh"
                               "\n";
  EXPECT_EQ(first.output, expected) << first.errors;
  EXPECT_EQ(first.exitCode, 7);

  code_.write("show.py", "print('edited since')");
  const RunResult again = typed("rerun show --follow");
  EXPECT_EQ(again.output, expected) << again.errors;
  EXPECT_EQ(again.exitCode, 7);
  EXPECT_EQ(typed("logs show-2").output, expected);
}

TEST_F(Researcher, AnEvaluationWaitsForTrainingAndASweepRunsInWhatIsLeft) {
  const std::string inShared = "cd " + shared() + " && ";
  ASSERT_TRUE(succeeds(
      run("--name train --gpus 2 -- '" + inShared + "until [ -e finish ]; do sleep 0.2; done; echo 0.9 >model'")));
  ASSERT_TRUE(succeeds(run("--name eval --gpus 2 --after train -- cat " + shared() + "/model")));

  const RunResult sweep =
      run("--gpus 1 --array 1-4,9%3 --follow -- 'echo task $MUSTER_ARRAY_INDEX has $(nvidia-smi); ((MUSTER_ARRAY_INDEX "
          "!= 2))'");
  for (const int index : {1, 2, 3, 4, 9})
    EXPECT_EQ(timesIn(sweep.output, fmt::format("[{0}] task {0} has GPU-", index)), 1U) << sweep.output;
  EXPECT_TRUE(mentions(sweep.errors, "failed: rank 2: exit code 1"));
  EXPECT_EQ(sweep.exitCode, 1);

  EXPECT_TRUE(cluster().pods("jobset.sigs.k8s.io/jobset-name=eval").empty());
  writeFile(shared() + "/finish", "");
  EXPECT_EQ(typed("logs -f eval").output, "0.9\n");
}

TEST_F(Researcher, AShellWaitsForItsGpusAndFreesThemHoweverItEnds) {
  code_.write("notes", "sent along");
  ASSERT_TRUE(succeeds(run("--name hog --nodes 2 --gpus 2 -- sleep 600")));
  const auto shell = [&](const std::string& name) {
    return commandOf(run_ + "-it --gpus 1 --workdir . --name " + name);
  };

  TerminalSession impatient(shell("impatient"));
  ASSERT_TRUE(shows(impatient, "in line"));
  impatient.type("\x03");
  EXPECT_EQ(impatient.process().wait(kMinute), 130);
  EXPECT_FALSE(exists("impatient"));

  TerminalSession left(shell("left"));
  TerminalSession closed(shell("closed"));
  TerminalSession killed(shell("killed"));
  ASSERT_TRUE(shows(left, "in line"));
  ASSERT_TRUE(succeeds(typed("cancel hog")));
  for (TerminalSession* terminal : {&left, &closed, &killed})
    ASSERT_TRUE(shows(*terminal, ":/workdir#")) << terminal->screen();
  left.type("echo $(cat notes) to $(nvidia-smi); exit 5\n");
  EXPECT_TRUE(shows(left, "sent along to GPU-"));
  EXPECT_EQ(left.process().wait(kMinute), 5);
  EXPECT_FALSE(exists("left"));

  closed.hangUp();
  killed.process().signal(SIGKILL);
  EXPECT_TRUE(soon([] { return !exists("closed"); }));
  EXPECT_TRUE(cluster().eventually([] { return hasEnded("killed"); }));
}

TEST_F(Researcher, ASkyPilotTaskSetsUpEverywhereBeforeItRunsAnywhere) {
  code_.write("task.yaml", fmt::format(R"(name: sky
num_nodes: 3
workdir: .
resources: {{image_id: "docker:{}", cpus: 0.1+}}
envs: {{MARKS: {}}}
setup: |
  sleep $SKYPILOT_SETUP_NODE_RANK
  touch "$MARKS/set-up-$SKYPILOT_SETUP_NODE_RANK"
run: |
  echo $SKYPILOT_NODE_RANK of $SKYPILOT_NUM_NODES sees $(ls $MARKS) $(ls ~/sky_workdir/) $SKYPILOT_NODE_IPS.
  until [ -e "$MARKS/finish" ]; do sleep 0.2; done
)",
                                       imageNamed("job"), shared()));
  ASSERT_TRUE(succeeds(typed("run -f task.yaml")));
  ASSERT_TRUE(soon([&] { return timesIn(typed("logs sky").output, " sees ") == 3; }));
  const std::string addresses = joined(
      std::vector{0, 1, 2}, " ", [](int rank) { return std::string(podOf("sky", rank)["status"]["podIP"].text()); });
  const std::string logs = typed("logs sky").output;
  for (const int rank : {0, 1, 2})
    EXPECT_TRUE(
        mentions(logs, fmt::format("[{0}] {0} of 3 sees set-up-0 set-up-1 set-up-2 task.yaml {1}.", rank, addresses)));
  const RunResult reached =
      runProgram({"ssh", "-F", home_.path() + "/.ssh/config", "sky-worker2", "echo $SKYPILOT_NODE_RANK"});
  EXPECT_EQ(reached.output, "2\n") << reached.errors;
  writeFile(shared() + "/finish", "");
  EXPECT_TRUE(completes("sky"));
}

}  // namespace
}  // namespace muster::test
