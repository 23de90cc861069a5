#include <set>

#include "launch/cloud/objects.h"
#include "launch/storage/storage.h"
#include "live_workload/support.h"

namespace muster::test {
namespace {

using manifest::Value;

testing::AssertionResult serverAccepts(kube::Client& client, const Value& object) {
  const kube::Response response =
      client.call(kube::Request::apply(client.pathOf(object) + "?dryRun=All&fieldValidation=Strict", object));
  if (response.ok()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << object["kind"].text() << ": " << response.message;
}

// The JobSet, and the Jobs and pods that would be made from it.
void expectAllAccepted(kube::Client& client, const Value& object) {
  EXPECT_TRUE(serverAccepts(client, object));
  for (const Value& replicated : object["spec"]["replicatedJobs"].items()) {
    for (const auto& [version, kind] : {std::pair{"batch/v1", "Job"}, {"v1", "Pod"}}) {
      Value child =
          std::string_view(kind) == "Job" ? replicated["template"] : replicated["template"]["spec"]["template"];
      child.at("apiVersion") = version;
      child.at("kind") = kind;
      child.at("metadata").at("name") = "child";
      EXPECT_TRUE(serverAccepts(client, child));
    }
  }
}

TEST(LaunchManifests, TheApiServerAcceptsThemAll) {
  LiveCluster cluster(apiServerOnly({.definitions = upstreamDefinitions()}));
  cluster.apply(
      "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: medium}, value: 500}\n---\n"
      "{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}\n---\n"
      "{apiVersion: v1, kind: ServiceAccount, metadata: {name: xpk-sa}}\n---\n"
      "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: pod-reader}}");
  LaunchingUser user(cluster);
  const std::string attach = "storage attach data --mount-point /data --readonly true --auto-mount false ";
  ASSERT_TRUE(user.gets(
      "storage attach first --type gcsfuse --size 1 --mount-point /first --readonly true --auto-mount false", 0));
  user.goThroughGcloud();

  Words lines{attach + "--type gcsfuse --size 1", attach + "--type gcpfilestore --mount-options hard",
              attach + "--type lustre --manifest " + sourcePath("examples/storage/lustre.yaml")};
  const std::string common =
      " --workload w --command 'echo \"$(id)\"' --env A=1 --storage data --docker-image-pull-secret key ";
  const std::string extras =
      " --ramdisk-directory ram --debug-dump-gcs gs://b --enable-debug-logs --use-vertex-tensorboard ";
  for (const char* device : {"v4-8", "v5litepod-16", "v6e-1", "tpu7x-128", "n2-standard-32-2", "l4-1", "a100-40gb-8",
                             "h100-80gb-8", "h100-mega-80gb-8", "h200-141gb-8", "b200-8", "gb200-4"}) {
    lines.push_back(fmt::format("workload create --device-type {}{}--reservation r", device, common));
    lines.push_back(
        fmt::format("workload create --device-type {}{}{}--queue '' --time-limit 1h --deploy-stacktrace-sidecar "
                    "--restart-on-exit-codes 1-255",
                    device, common, extras));
  }
  lines.push_back("workload create --device-type l4-1 --scheduler gke.io/topology-aware-auto" + common);
  lines.push_back("workload create --tpu-type v5p-16 --use-pathways" + common + extras);
  lines.push_back("workload create-pathways --tpu-type v5p-16 --colocated-python-sidecar-image side --flex" + common);
  lines.emplace_back(
      "workload create-pathways --tpu-type v5p-16 --workload w --headless --num-slices 2 --elastic-slices 1");
  for (const std::string& line : lines) {
    SCOPED_TRACE(line);
    const RunResult result = user.run(line + " --dry-run --project p --zone us-central1-a");
    ASSERT_EQ(result.exitCode, 0) << result.errors;
    const DryRun run(result.output);
    ASSERT_GE(run.objects.size(), 4);
    for (const Value& object : run.objects) expectAllAccepted(cluster.client(), object);
  }
}

constexpr std::string_view kInstances = R"([
{"name": "projects/test-project/locations/us-central1/instances/share", "tier": "REGIONAL",
 "fileShares": [{"name": "vol", "capacityGb": "1024"}], "networks": [{"network": "default", "ipAddresses": ["10.0.0.2"]}]},
{"name": "projects/test-project/locations/us-central1-a/instances/share2", "tier": "BASIC_HDD",
 "fileShares": [{"name": "vol", "capacityGb": "2048"}], "networks": [{"network": "default", "ipAddresses": ["10.0.0.3"]}]}])";

TEST(LaunchOnGke, BuildsGrantsAndDeletesThroughGcloudAndDocker) {
  LiveCluster cluster(apiServerOnly({.definitions = upstreamDefinitions()}));
  LaunchingUser user(cluster);
  StandInCloud& cloud = user.cloud;
  user.goThroughGcloud();
  const std::string mount = " --readonly true --auto-mount false --mount-point /m";

  ASSERT_TRUE(user.gets("storage attach bucket --type gcsfuse --size 1 --bucket my-bucket" + mount, 0));
  ASSERT_TRUE(user.gets("storage attach bucket --type gcsfuse --size 1 --bucket my-bucket" + mount, 0));
  EXPECT_EQ(cloud.calls("GcsFuseCsiDriver=ENABLED").size(), 1);
  EXPECT_TRUE(user.gets("storage attach bucket --type gcsfuse --size 1" + mount + "2", 1, "attached already"));

  // Nothing is submitted until its image is there.
  const std::string create =
      "workload create --workload w --command x --tpu-type v4-8 --storage bucket --skip-validation";
  cloud.failOn("docker buildx", "denied: no push");
  EXPECT_TRUE(user.gets(create, 1, "denied: no push"));
  cloud.clearRules();
  cloud.removeProgram("docker");
  EXPECT_TRUE(user.gets(create, 1, "docker is not on PATH"));
  cloud.failOn("images describe", "ERROR: image not found");
  EXPECT_TRUE(user.gets(create + " --docker-image gcr.io/p/typo", 1, "image not found"));
  EXPECT_TRUE(user.row("w").isNull());
  cloud.addProgram("docker");
  cloud.answer("projects describe", "42");
  ASSERT_TRUE(user.gets(create, 0, "/kubernetes/service/us-central1/c/default/w/details?project=test-project"));
  const Value pod = cluster.client()
                        .get(launch::jobSets().path("default", "w"))["spec"]["replicatedJobs"]
                        .items()[0]["template"]["spec"]["template"]["spec"];
  EXPECT_EQ(cloud.calls(fmt::format("--tag={} --push", pod["containers"].items()[0]["image"].text())).size(), 1);
  EXPECT_EQ(pod["schedulerName"], "default-scheduler");
  EXPECT_TRUE(pod["priorityClassName"].isNull());
  EXPECT_EQ(cloud
                .calls("add-iam-policy-binding gs://my-bucket "
                       "--member=principal://iam.googleapis.com/projects/42/locations/global/"
                       "workloadIdentityPools/test-project.svc.id.goog/subject/ns/default/sa/xpk-sa "
                       "--role=roles/storage.objectViewer")
                .size(),
            1);

  const std::string make = "storage create share --type gcpfilestore --size 1024 --vol vol" + mount;
  cloud.failOn("instances create");
  EXPECT_TRUE(user.gets(make, 1, "Run the same command again"));
  cloud.clearRules();
  cloud.answer("instances describe", manifest::toJson(manifest::parseJson(kInstances).items()[0]));
  ASSERT_TRUE(user.gets(make, 0));
  cloud.answer("instances list", kInstances);
  EXPECT_TRUE(user.gets(make, 1, "exists already"));
  ASSERT_TRUE(user.gets("storage attach again --type gcpfilestore --instance share" + mount, 0));
  ASSERT_TRUE(user.gets("storage attach share2 --type gcpfilestore" + mount, 0));
  EXPECT_EQ(
      cluster.client().get(launch::persistentVolumes().path("", "share2-pv"))["spec"]["csi"]["volumeAttributes"]["ip"],
      "10.0.0.3");

  EXPECT_TRUE(user.gets("storage delete bucket --force", 1, "only Filestore can be deleted"));
  EXPECT_TRUE(user.gets("storage delete share", 1, "and all its data", "n\n"));
  EXPECT_EQ(launch::listStorages(cluster.client()).size(), 4);
  EXPECT_TRUE(cloud.calls("instances delete").empty());
  EXPECT_TRUE(user.gets("storage delete again", 0, "", "y\n"));
  EXPECT_EQ(cloud.calls("instances delete share --project=test-project --location=us-central1 --quiet").size(), 1);
  std::set<std::string> left;
  for (const launch::Storage& storage : launch::listStorages(cluster.client())) left.insert(storage.name);
  EXPECT_EQ(left, (std::set<std::string>{"bucket", "share2"}));
  EXPECT_EQ(cluster.client().list("/apis/storage.k8s.io/v1/storageclasses").size(), 1);

  cloud.removeProgram("gcloud");
  EXPECT_TRUE(user.gets("workload list", 1, "gcloud is not on PATH"));
}

}  // namespace
}  // namespace muster::test
