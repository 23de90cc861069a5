#include <map>
#include <set>

#include "manifest/yaml.h"
#include "real_nodes/workloads.h"

namespace muster::test {
namespace {

class Launcher : public WithWorkloads {
 protected:
  void SetUp() override {
    WithWorkloads::SetUp();
    if (IsSkipped()) return;
    std::filesystem::copy(sourcePath("tests/real_nodes/rank.py"), shared());
  }

  // Two ranks, which both write to NAME.log.
  RunResult createPair(const std::string& name, const std::string& flags, int exitCode = 1) const {
    return create(name, "--num-nodes 2 " + flags,
                  fmt::format("set -o pipefail && python3 rank.py {0} {1} | tee -a {0}.log", name, exitCode));
  }

  // Both ranks have met for the nth time.
  testing::AssertionResult meets(const std::string& name, int times) const {
    const auto met = [&] { return countIn(name + ".log", "of 2 met") == 2 * times; };
    soon([&] { return met() || hasEnded(name); });
    if (met()) return testing::AssertionSuccess();
    return testing::AssertionFailure() << name << ": " << manifest::toJson(jobSet(name)["status"]);
  }

  void touch(const std::string& file) const { writeFile(shared() + "/" + file, "", 0644); }

  static std::string memberFlags() { return " --kubeconfig " + shellQuoted(cluster().memberKubeconfig()); }

  ScratchFolder home_;
};

TEST_F(Launcher, WorkloadsShareANodeMeetByDnsAndAreReachedByRank) {
  ASSERT_TRUE(succeeds(kubectl("cordon node-2 node-3")));
  ASSERT_TRUE(succeeds(createPair("finished", "--device-type l4-1")));
  touch("finished.finish");
  ASSERT_TRUE(completes("finished"));

  ASSERT_TRUE(succeeds(createPair("first", "--device-type l4-1")));
  ASSERT_TRUE(succeeds(createPair("second", "--device-type l4-1" + memberFlags())));
  for (const char* name : {"first", "second"}) {
    ASSERT_TRUE(meets(name, 1));
    // `logs` and `exec` go by the pod's status, which the kubelet reports after the container has started.
    for (const int rank : {0, 1}) ASSERT_TRUE(soon([&] { return podOf(name, rank)["status"]["phase"] == "Running"; }));
    const std::string spec = manifest::toJson(podOf(name, 1)["spec"]);
    EXPECT_TRUE(mentions(spec, R"("nodeName":"node-1")"));
    for (const char* word : {"privileged", "hostNetwork", "cloud.google.com"})
      EXPECT_FALSE(spec.contains(word)) << word;
  }

  const std::string logs = muster("workload logs first").output;
  EXPECT_TRUE(mentions(logs, "[0] first rank 0 of 2 met"));
  EXPECT_TRUE(mentions(logs, "[1] first rank 1 of 2 met"));
  EXPECT_TRUE(mentions(muster("workload logs finished --rank 1").output, "EXIT_CODE=0"));
  EXPECT_EQ(muster("workload exec second --rank 1 -- printenv HOSTNAME").output, "[1] second-slice-job-0-1\n");
  ASSERT_TRUE(succeeds(muster("workload ssh-config first --ssh-dir " + shellQuoted(home_.path()))));
  for (const auto& [alias, rank] : {std::pair{"first", "0\n"}, {"first-worker1", "1\n"}}) {
    const RunResult reached = runProgram({"ssh", "-F", home_.path() + "/config", alias, "printenv NODE_RANK"},
                                         {.environment = {"SSH_AUTH_SOCK="}, .timeout = kMinute});
    EXPECT_EQ(reached.output, rank) << reached.errors;
  }

  for (const std::string name : {"first", "second"}) touch(name + ".finish");
  for (const std::string name : {"first", "second"}) EXPECT_TRUE(completes(name));
}

TEST_F(Launcher, EachFormOfCommandGetsSigtermAndItsGracePeriod) {
  writeFile(shared() + "/run.sh", "python3 rank.py script 7 5 >script.log\necho never\n", 0644);
  const std::map<std::string, std::string> forms{{"redirected", "python3 rank.py redirected 7 5 >redirected.log 2>&1"},
                                                 {"piped", "python3 rank.py piped 7 5 | tee piped.log"},
                                                 {"listed", "python3 rank.py listed 7 5 >listed.log; echo x"},
                                                 {"script", "bash run.sh"}};
  for (const auto& [name, command] : forms) ASSERT_TRUE(succeeds(create(name, "--device-type l4-1 -tgps 20", command)));
  for (const auto& [name, command] : forms) ASSERT_TRUE(soon([&] { return textOf(name + ".log").contains("met"); }));

  // A finalizer keeps each pod, and so its exit code, in sight.
  const auto setFinalizers = [](const Value& finalizers) {
    const Value patch = Value::object({{"metadata", Value::object({{"finalizers", finalizers}})}});
    for (const Value& pod : cluster().pods()) {
      const std::string path = kube::resources::pods().path("default", launch::objectName(pod));
      cluster().client().call(kube::Request::patch(path, patch)).check();
    }
  };
  setFinalizers(Value::array({"example.com/keep"}));
  for (const auto& [name, command] : forms) EXPECT_TRUE(succeeds(muster("workload stop " + name)));
  const auto hasFailed = [](const Value& pod) { return pod["status"]["phase"] == "Failed"; };
  EXPECT_TRUE(soon([&] { return std::ranges::count_if(cluster().pods(), hasFailed) == 4; }));
  EXPECT_EQ(kubectl("get pods -o jsonpath={..state.terminated.exitCode}").output, "7 7 7 7");
  setFinalizers({});
  for (const auto& [name, command] : forms) EXPECT_TRUE(mentions(textOf(name + ".log"), "saved"));
}

TEST_F(Launcher, ACrashAndARebootEachSpendARestartAndBlameTheirNode) {
  ASSERT_TRUE(succeeds(createPair("train", "--device-type l4-8 --max-restarts 2")));
  ASSERT_TRUE(meets("train", 1));
  const std::string crashed = nodeOf("train", 1);
  touch("train.crash1");
  ASSERT_TRUE(meets("train", 2));
  EXPECT_EQ(nodeBlamedFor("train", 0), crashed);
  EXPECT_NE(nodeOf("train", 0), crashed);
  EXPECT_NE(nodeOf("train", 1), crashed);
  const std::string explained = muster("explain jobset/train").output;
  EXPECT_TRUE(mentions(explained, "The last lines of rank 1"));
  EXPECT_TRUE(mentions(explained, "out of memory"));
  EXPECT_FALSE(explained.contains('\x1b'));
  EXPECT_FALSE(manifest::toJson(jobSet("train")).contains("out of memory"));
  ASSERT_TRUE(succeeds(kubectl("create rolebinding viewer --clusterrole view --user viewer")));
  EXPECT_TRUE(succeeds(kubectl("get failurelog jobset-train --as viewer")));
  EXPECT_FALSE(succeeds(kubectl("get failurelog jobset-train --as stranger")));

  // The survivor fails first, as far as anybody can tell until the node is back.
  const std::string survivor = nodeOf("train", 0);
  const std::string rebooted = nodeOf("train", 1);
  ASSERT_TRUE(succeeds(muster("fleet fail " + rebooted)));
  ASSERT_TRUE(
      soon([] { return kubectl("get jobs -o jsonpath={..conditions..type}").output.contains("FailureTarget"); }));
  ASSERT_TRUE(succeeds(muster("fleet recover " + rebooted)));
  ASSERT_TRUE(meets("train", 3));
  EXPECT_EQ(nodeBlamedFor("train", 1), rebooted);
  EXPECT_EQ((std::set{nodeOf("train", 0), nodeOf("train", 1)}), (std::set{survivor, crashed}));

  touch("train.finish");
  EXPECT_TRUE(completes("train", 2));
}

TEST_F(Launcher, AfterAdaptNeitherADrainNorAPreemptionFailsAWorkloadOrSpendsARestart) {
  ASSERT_TRUE(succeeds(adapt()));
  for (const std::string ending : {"-queued", "-unqueued"}) {
    const std::string queue = ending == "-queued" ? "" : " --queue ''";
    const std::string flags = "--device-type l4-1" + queue;
    const Words names{"one" + ending, "three" + ending, "stored" + ending};
    ASSERT_TRUE(succeeds(createPair(names[0], flags + " --scheduler muster" + memberFlags())));
    // From a pod that nobody had stopped, this code would fail the workload at once.
    ASSERT_TRUE(succeeds(createPair(names[1], flags + " --max-restarts 1", 3)));

    // A policy like the one that the first release gave its workloads.
    const std::string file = home_.path() + "/manifest";
    ASSERT_TRUE(succeeds(createPair(names[2], flags + " --dry-run --output-manifest-file " + shellQuoted(file))));
    Value stored = manifest::parseYaml(readFile(file));
    stored.at("spec").at("replicatedJobs").editItems()[0].at("template").at("spec").at("podFailurePolicy") =
        manifest::parseYaml("rules: [{action: FailJob, onExitCodes: {operator: NotIn, values: [42, 137, 143]}}]");
    cluster().apply(manifest::toYaml(stored));
    for (const std::string& name : names) ASSERT_TRUE(meets(name, 1));

    ASSERT_TRUE(succeeds(muster("drain node-1 node-2 node-3 --timeout 2m")));
    ASSERT_TRUE(succeeds(kubectl("uncordon node-1 node-2 node-3")));
    for (const std::string& name : names) ASSERT_TRUE(meets(name, 2));

    ASSERT_TRUE(
        succeeds(create("urgent" + ending, "--device-type l4-8 --num-nodes 3 --priority very-high" + queue, "true")));
    ASSERT_TRUE(completes("urgent" + ending));
    for (const std::string& name : names) ASSERT_TRUE(meets(name, 3));

    for (const std::string& name : names) touch(name + ".finish");
    for (const std::string& name : names) {
      EXPECT_TRUE(completes(name));
      EXPECT_EQ(countIn(name + ".log", "saved"), 4) << name;
    }
  }
}

}  // namespace
}  // namespace muster::test
