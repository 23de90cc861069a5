#include "bench/scenario.h"

#include <gtest/gtest.h>

#include "base/error.h"
#include "bench/workload.h"
#include "manifest/yaml.h"
#include "support/paths.h"

namespace muster::bench {
namespace {

constexpr std::string_view kJobTemplate = R"(apiVersion: batch/v1
kind: Job
metadata:
  name: {{.Name}}
  labels:
    group: {{ .Group }}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: job-{{.Index}}
          image: busybox
          resources:
            limits:
              nvidia.com/gpu: {{.JobGPU}}
)";

std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
  return std::string(text).replace(text.find(from), from.size(), to);
}

// The message, with the folder left out.
std::string refusalOf(std::string_view scenario, std::string_view jobTemplate = kJobTemplate) {
  const test::ScratchFolder folder;
  folder.write("job.yaml", jobTemplate);
  try {
    const Workload workload(loadScenario(folder.write("s.yaml", scenario)));
  } catch (const InputError& error) {
    std::string message = error.what();
    while (message.contains(folder.path())) message = replaced(message, folder.path() + "/", "");
    return message;
  }
  return "accepted";
}

TEST(Scenario, TelescopesParametersAreTheSameSettings) {
  const Scenario theirs = parseScenario(
      "CL2_NODES: 7\nCL2_JOBS: '20'\nCL2_LOAD_TEST_THROUGHPUT: -1\nCL2_NAMESPACES: 2\nCL2_OPERATION_TIMEOUT: 5m\n"
      "CL2_JOB_GPU: 8\nCL2_ENABLE_RESOURCE_CLAIMS: True\nCL2_PROMETHEUS_TOLERATE_MASTER: true\n",
      ".");
  const Scenario expected{.nodeCount = 7,
                          .jobCount = 20,
                          .jobThroughput = 0,
                          .namespaces = 2,
                          .jobGpu = 8,
                          .draEnabled = true,
                          .operationTimeout = 5 * kMinute};
  EXPECT_EQ(theirs, expected);
}

TEST(Scenario, ShippedOnesLoadAndSurviveBeingWrittenDown) {
  ASSERT_GE(shippedScenarios().size(), 9U);
  for (const std::string& name : shippedScenarios()) {
    const Workload workload(loadScenario(name));
    EXPECT_EQ(workload.scenario().name, name);
    EXPECT_EQ(parseScenario(manifest::toYaml(describe(workload.scenario())), "/"), workload.scenario()) << name;
  }
}

TEST(Scenario, FlagsOverrideAndAreChecked) {
  Scenario scenario = loadScenario("gangs");
  overrideSetting(scenario, "job_count", "3");
  overrideSetting(scenario, "name", "2024");
  overrideSetting(scenario, "run_for", "1.5s");
  EXPECT_EQ(scenario.name, "2024");
  EXPECT_EQ(scenario.runFor, 1500);
  EXPECT_EQ(Workload(scenario).podCount(), 24);
  for (const char* bad : {"0", "many", "", "1.5"}) {
    EXPECT_THROW(overrideSetting(scenario, "job_count", bad), InputError) << bad;
  }
}

TEST(Scenario, MistakesNameFileAndLine) {
  EXPECT_EQ(refusalOf("name: a\njob_count: -3\n"), "s.yaml:2: job_count: -3 is not between 1 and 10000000");
  EXPECT_EQ(refusalOf("job_count: 1\nCL2_JOBS: 2\n"), "s.yaml:2: CL2_JOBS: job_count is set twice");
  EXPECT_EQ(refusalOf("\noperation_timeout: 30\n"),
            "s.yaml:2: operation_timeout: \"30\" is not a duration such as 90s or 1h30m");
  EXPECT_EQ(refusalOf("job_template_path: gone.yaml\n"), "s.yaml:1: job_template_path: there is no file gone.yaml");
  EXPECT_EQ(refusalOf("# nothing\n"), "s.yaml: the scenario is empty");
  EXPECT_TRUE(refusalOf("name: a\njobcount: 3\n").starts_with("s.yaml:2: jobcount: no such setting"));
  EXPECT_TRUE(refusalOf("name: ../up\n").starts_with("s.yaml:1: name: "));
  EXPECT_TRUE(refusalOf("job_count: 10000000\ngang_size: 2\n").contains("past the limit"));
  EXPECT_TRUE(refusalOf("workload_type: pod\ngang_size: 2\n").contains("set pod_group"));
}

TEST(Workload, TemplateMistakesNameFileAndLine) {
  const auto with = [](std::string_view from, std::string_view to) {
    return refusalOf("job_template_path: job.yaml\n", replaced(kJobTemplate, from, to));
  };
  EXPECT_EQ(with("busybox", "alpine"), "accepted");
  EXPECT_TRUE(with(".Index", ".Idx").starts_with("job.yaml:12: {{.Idx}} is not a placeholder"));
  EXPECT_TRUE(with("{{.JobGPU}}", "{{.JobGPU").starts_with("job.yaml:16: {{.JobGPU is not"));
  EXPECT_TRUE(with("{{.JobGPU}}", "lots").starts_with("job.yaml:16: "));
  EXPECT_TRUE(with("kind: Job", "kind: CronJob").starts_with("job.yaml:2: expected a batch/v1 Job"));
  EXPECT_TRUE(with("restartPolicy: Never", "nodeName: a").starts_with("job.yaml:10: a pod with a nodeName"));
  EXPECT_EQ(refusalOf("workload_type: pod\njob_template_path: job.yaml\n"),
            "job.yaml:2: this is a Job, but workload_type is pod");
}

TEST(Workload, FindsTheLineOfAFieldThatTheServerNames) {
  const test::ScratchFolder folder;
  const manifest::Value job = ObjectTemplate(folder.write("job.yaml", kJobTemplate)).fill({.name = "a"});
  EXPECT_EQ(lineOfField(job, "spec.template.spec.containers[0].image"), 13);
  EXPECT_EQ(lineOfField(job, "spec.template.spec.containers[0].resources.limits[nvidia.com/gpu]"), 16);
  EXPECT_EQ(lineOfField(job, "spec.template.spec.containers[0].absent.deeper"), 12);
}

TEST(Workload, MakesGangsOfJobsAndOfBarePods) {
  const Workload jobs({.gangSize = 4, .runFor = 2500, .schedulerName = "volcano"});
  const manifest::Value job = jobs.objectsOf(7, "r", "space").at(0);
  EXPECT_EQ(job["metadata"]["name"].text(), "test-7");
  EXPECT_EQ(job["spec"]["completionMode"].text(), "Indexed");
  EXPECT_EQ(job["spec"]["parallelism"].integer(), 4);
  EXPECT_EQ(job["spec"]["completions"].integer(), 4);
  const manifest::Value& pod = job["spec"]["template"];
  EXPECT_EQ(pod["spec"]["schedulerName"].text(), "volcano");
  EXPECT_EQ(pod["metadata"]["labels"][kRunLabel].text(), "r");
  EXPECT_EQ(pod["metadata"]["annotations"]["muster.dev/run-for"].text(), "2.5s");

  const auto objects = Workload({.workloadType = "pod", .gangSize = 2, .podGroup = "kai"}).objectsOf(7, "r", "space");
  ASSERT_EQ(objects.size(), 3U);
  EXPECT_EQ(objects[0]["spec"]["minMember"].integer(), 2);
  EXPECT_EQ(objects[2]["metadata"]["annotations"]["pod-group-name"], objects[0]["metadata"]["name"]);
  EXPECT_EQ(objects[2]["metadata"]["name"].text(), "test-7-1");
  EXPECT_EQ(jobOfName("test-7-1"), 7);
}

TEST(Workload, TelescopesTemplatesWorkUnchanged) {
  const std::string folder = test::sharedPath("upstream/telescope/job-scheduling");
  if (folder.empty()) GTEST_SKIP() << "the shared material is absent";
  for (const char* kind : {"base", "gpu", "dra"}) {
    const Workload workload(
        parseScenario(fmt::format("CL2_JOB_TEMPLATE_PATH: {}/job_template.yaml\nCL2_ENABLE_RESOURCE_CLAIMS: true\n"
                                  "CL2_RESOURCE_CLAIM_TEMPLATE_PATH: dra/resource-claim-template.yaml\n",
                                  kind),
                      folder));
    const manifest::Value job = workload.objectsOf(3, "r", "space").at(0);
    EXPECT_EQ(job["metadata"]["labels"]["group"].text(), "job-scheduling");
    EXPECT_EQ(job["spec"]["template"]["spec"]["containers"].items()[0]["name"].text(), "test-3");
    EXPECT_EQ(workload.claimTemplate("r", "space")["metadata"]["name"].text(), "gpu-0");
  }
}

}  // namespace
}  // namespace muster::bench
