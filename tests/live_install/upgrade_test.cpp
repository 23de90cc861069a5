#include <algorithm>
#include <filesystem>
#include <map>

#include "base/files.h"
#include "manifest/yaml.h"
#include "serve/webhook/definitions.h"
#include "support/failures.h"
#include "support/live_cluster.h"
#include "support/queue_texts.h"

namespace muster::test {
namespace {

using manifest::Value;

constexpr std::string_view kReplacedCrd = "queues.scheduling.volcano.sh";

// Two of them are changed, so that the upgrade has work to do and to leave whatever the CRDs have gained since.
std::vector<Value> releasedDefinitions() {
  std::vector<Value> definitions;
  const std::string folder = sourcePath("tests/live_install/released_chart/definitions");
  for (const auto& file : std::filesystem::directory_iterator(folder)) {
    manifest::forEachYamlObject(readFile(file.path()), [&](const Value& object) { definitions.push_back(object); });
  }
  for (Value& definition : definitions) {
    const std::string name(definition["metadata"]["name"].text());
    if (name != "clusterqueues.kueue.x-k8s.io" && name != kReplacedCrd) continue;
    for (Value& version : definition.at("spec").at("versions").editItems()) {
      version.erase("additionalPrinterColumns");
      version.at("schema").at("openAPIV3Schema").at("properties").at("spec").at("properties").erase("fairSharing");
    }
    // As when Volcano's own has been applied over muster's, which leaves the label.
    if (name == kReplacedCrd) {
      definition.at("metadata").at("annotations").at("controller-gen.kubebuilder.io/version") = "v0.18.0";
    }
  }
  return definitions;
}

// By name. Any write to a pod changes its resourceVersion.
std::map<std::string, std::string> versionsOfRunningPods(LiveCluster& cluster) {
  std::map<std::string, std::string> versions;
  for (const Value& pod : cluster.pods()) {
    const Value& metadata = pod["metadata"];
    if (pod["status"]["phase"] == "Running")
      versions.emplace(metadata["name"].text(), metadata["resourceVersion"].text());
  }
  return versions;
}

TEST(LiveUpgrade, FromTheReleasedCrdsWhileJobsRunAndWait) {
  LiveCluster cluster(
      {.fleet = {.nodeCount = 2, .settings = {.jobRunFor = kHour}}, .definitions = releasedDefinitions()});
  kube::Client& client = cluster.client();
  const auto crd = [&](std::string_view name) { return client.get(serve::definitionResource().path({}, name)); };
  const std::string team = "/apis/kueue.x-k8s.io/v1beta2/clusterqueues/team";
  cluster.apply(flavorAndClassesText() + clusterQueueText("team", 4, "cohortName: lab"));
  cluster.apply(QueuedJobText{.name = "job", .pods = 2}.text());
  cluster.apply(fmt::format(R"({{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet,
    metadata: {{name: set, labels: {{kueue.x-k8s.io/queue-name: team}}}},
    spec: {{suspend: true, replicatedJobs: [{{name: ranks, replicas: 2, template: {{spec: {{template: {}}}}}}}]}}}})",
                            QueuedJobText().podTemplate()));
  ASSERT_TRUE(cluster.eventually([&] { return versionsOfRunningPods(cluster).size() == 4; }));
  cluster.apply(QueuedJobText{.name = "waiting", .pods = 2}.text());
  ASSERT_TRUE(cluster.eventually([&] { return client.get(team)["status"]["pendingWorkloads"] == 1; }));
  const auto running = versionsOfRunningPods(cluster);
  const Value queuesBefore = crd("clusterqueues.kueue.x-k8s.io");
  const Value replacedBefore = crd(kReplacedCrd);
  ASSERT_TRUE(serve::convertsByWebhook(queuesBefore));

  const RunResult upgraded = cluster.muster({"install", "--image=muster:next"});
  EXPECT_EQ(upgraded.exitCode, 0) << upgraded.errors;
  EXPECT_TRUE(mentions(upgraded.output, "clusterqueues.kueue.x-k8s.io updated"));
  for (const Value& own : serve::ownDefinitions()) {
    const std::string_view name = own["metadata"]["name"].text();
    if (name != kReplacedCrd) {
      EXPECT_TRUE(crd(name)["spec"]["versions"] == own["spec"]["versions"]) << name;
    }
  }
  EXPECT_EQ(crd(kReplacedCrd), replacedBefore);
  EXPECT_EQ(crd("clusterqueues.kueue.x-k8s.io")["metadata"]["uid"], queuesBefore["metadata"]["uid"]);
  EXPECT_EQ(crd("clusterqueues.kueue.x-k8s.io")["spec"]["conversion"], queuesBefore["spec"]["conversion"]);
  EXPECT_FALSE(cluster.muster({"install", "--crds-only"}).output.contains("updated"));

  // The new pod takes over. Once it has admitted the job that waited, it has seen all that runs.
  cluster.processes().startScheduler(local::Scheduler::Muster);
  const Value weighted = manifest::parseYaml("spec: {fairSharing: {weight: 3}}");
  EXPECT_TRUE(cluster.eventually([&] {
    const kube::Response response = client.call(kube::Request::patch(team, weighted));
    return response.ok() && response.value()["spec"]["fairSharing"]["weight"] == 3;
  }));
  EXPECT_EQ(versionsOfRunningPods(cluster), running);
  cluster.apply(clusterQueueText("team", 6, "cohortName: lab"));
  ASSERT_TRUE(cluster.eventually([&] { return versionsOfRunningPods(cluster).size() == 6; }));
  EXPECT_TRUE(std::ranges::includes(versionsOfRunningPods(cluster), running));
  EXPECT_TRUE(cluster.eventually([&] { return client.get(team)["status"]["admittedWorkloads"] == 3; }));
}

}  // namespace
}  // namespace muster::test
