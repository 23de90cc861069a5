#include "launch/run/sky_task.h"

#include "base/process.h"
#include "support/failures.h"

namespace muster::test {
namespace {

launch::RunRequest requestOfTask(std::string_view text, std::vector<launch::Variable> flags = {}) {
  launch::RunRequest request;
  request.common.environment = std::move(flags);
  launch::readSkyTask(text, request);
  return request;
}

TEST(SkyTask, GivesEveryFieldAndKeepsValuesAsWritten) {
  const launch::RunRequest request = requestOfTask(R"yaml(name: My_Task
num_nodes: 4
workdir: ../code
resources: {accelerators: "H100:8", cpus: 4+, memory: 32+, image_id: "docker:ubuntu:22.04", infra: k8s}
envs: {LR: 1e-4, PYTHON: 3.10, N: no, SEED: 007, TOKEN: , SIZE: small}
setup: pip install x
run: |
  echo "$(hostname)"
)yaml",
                                                   {{"TOKEN", "t"}, {"SIZE", "big"}});
  EXPECT_EQ(request.common.name, "my-task");
  EXPECT_EQ(request.common.nodes, 4);
  EXPECT_EQ(request.workdir, "../code");
  EXPECT_EQ(request.gpus.model, "H100");
  EXPECT_EQ(request.gpus.count, 8);
  EXPECT_EQ(request.cpus, "4");
  EXPECT_EQ(request.memory, "32Gi");
  EXPECT_EQ(request.common.image.image, "ubuntu:22.04");
  EXPECT_EQ(request.common.environment,
            (std::vector<launch::Variable>{
                {"LR", "1e-4"}, {"PYTHON", "3.10"}, {"N", "no"}, {"SEED", "007"}, {"TOKEN", "t"}, {"SIZE", "big"}}));
  EXPECT_EQ(request.setup, "pip install x");
  EXPECT_EQ(request.common.command, "echo \"$(hostname)\"\n");
}

TEST(SkyTask, TakesEachSpellingOfOneAccelerator) {
  for (const char* spelling : {"L4:2", "{L4: 2}", "{'L4:2'}", "['L4:2']"}) {
    const launch::GpuRequest gpus = requestOfTask(fmt::format("resources:\n  accelerators: {}", spelling)).gpus;
    EXPECT_EQ(fmt::format("{} {}", gpus.model, gpus.count), "L4 2") << spelling;
  }
  EXPECT_EQ(requestOfTask("resources: {accelerators: L4}").gpus.count, 1);
}

TEST(SkyTask, RefusesWhatItCannotHonourByNameAndLine) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"run: x\nfile_mounts: {/a: b}\nservice: {}", "task:2: muster does not support file_mounts, service;"},
      {"resources:\n  use_spot: true", "task:2: muster does not support resources.use_spot;"},
      {"resources: {cloud: aws}", "resources.cloud can only be kubernetes"},
      {"resources: {accelerators: [L4, T4]}", "must name one model"},
      {"resources:\n  accelerators: L4:0.5", "task:2: resources.accelerators must be a whole number"},
      {"resources: {memory: 4x}", "resources.memory must be"},
      {"resources: {image_id: ami-1}", "must be docker:IMAGE"},
      {"envs:\n  TOKEN:", "envs.TOKEN has no value"},
      {"num_nodes: 0", "num_nodes must be"},
      {"workdir: {url: x}", "workdir must be one value"},
      {"run: a\n---\nrun: b", "expected one document"},
      {"apiVersion: v1\nkind: Pod", "not a SkyPilot task"},
      {"", "must be a mapping"},
  };
  for (const auto& [text, message] : cases) {
    const auto read = [&text] {
      try {
        requestOfTask(text);
      } catch (const InputError& error) {
        throw error.inFile("task");
      }
    };
    EXPECT_TRUE(mentions(messageOf<InputError>(read), message));
  }
}

TEST(SkyTask, AFailedSetupEndsTheTaskWithItsCode) {
  const auto run = [](std::string_view task) {
    return runProgram({"bash", "-c", launch::skyPilotCommand(requestOfTask(task))},
                      {.environment = {"NNODES=1", "NODE_RANK=0", "GPUS_PER_NODE=2", "MUSTER_POD_IP=10.0.0.1"}});
  };
  EXPECT_EQ(run("setup: echo \"it's $SKYPILOT_SETUP_NODE_IPS\"\nrun: echo $SKYPILOT_NUM_GPUS_PER_NODE").output,
            "it's 10.0.0.1\n2\n");
  const RunResult failed = run("setup: exit 3\nrun: echo ran");
  EXPECT_EQ(failed.exitCode, 3);
  EXPECT_EQ(failed.output, "");
}

}  // namespace
}  // namespace muster::test
