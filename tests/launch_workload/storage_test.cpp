#include "launch/storage/filestore.h"
#include "launch_workload/support.h"
#include "manifest/yaml.h"

namespace muster::test {
namespace {

using manifest::parseYaml;

constexpr std::string_view kAttach = "storage attach data --mount-point /data --readonly false --auto-mount true ";

TEST(StoragePlans, ABucketNeedsIdentityItsDriverAndAVolume) {
  const DryRun run = dry(std::string(kAttach) +
                         "--type gcsfuse --size 5 --bucket gs://my_bucket --mount-options 'a, b=1' "
                         "--no-prefetch-metadata --readonly True");
  EXPECT_EQ(run.commandsWith("--workload-pool=p.svc.id.goog").size(), 1);
  EXPECT_EQ(run.commandsWith("--update-addons=GcsFuseCsiDriver=ENABLED").size(), 1);
  EXPECT_EQ(run.object("PersistentVolume", "data-pv")["spec"], parseYaml(R"(
accessModes: [ReadWriteMany]
capacity: {storage: 5Gi}
storageClassName: example-storage-class
persistentVolumeReclaimPolicy: Retain
mountOptions: [a, b=1]
csi: {driver: gcsfuse.csi.storage.gke.io, volumeHandle: my_bucket, volumeAttributes: {gcsfuseLoggingSeverity: warning}})"));
  EXPECT_EQ(run.objects.back()["spec"], parseYaml("{type: gcsfuse, cluster: c, auto_mount: true, mount_point: /data, "
                                                  "readonly: true, manifest: '', pv: data-pv, pvc: data-pvc}"));
}

TEST(StoragePlans, AFilestoresTierDecidesWhereItIs) {
  const std::string create =
      "storage create data --type gcpfilestore --mount-point /data --readonly false --size 2560 --vol share ";
  const DryRun run = dry(create);
  EXPECT_EQ(run.commandsWith("filestore instances create"),
            std::vector<Words>{
                shellWords("gcloud filestore instances create data --project=p --location=us-central1 --tier=REGIONAL "
                           "--file-share=name=share,capacity=2560GiB --network=name=default")});
  EXPECT_EQ(run.object("PersistentVolume")["spec"]["capacity"]["storage"], "2560Gi");
  EXPECT_EQ(dry(create + "--tier BASIC_SSD").commandsWith("--location=us-central1-a --tier=BASIC_SSD").size(), 1);
}

TEST(StoragePlans, AManifestNamesTheVolumeAndTheClaim) {
  const DryRun run =
      dry(std::string(kAttach) + "--type lustre --manifest " + sourcePath("examples/storage/lustre.yaml"));
  EXPECT_EQ(run.commandsWith("--update-addons=LustreCsiDriver=ENABLED").size(), 1);
  EXPECT_EQ(run.object("Storage")["spec"]["pvc"], "checkpoints");
  EXPECT_EQ(run.object("PersistentVolumeClaim")["metadata"]["namespace"], "default");
}

TEST(StoragePlans, MistakesAreNamed) {
  const ScratchFolder folder;
  const std::string claim = "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: a, namespace: one}\n";
  const std::vector<std::pair<std::string, std::string>> mistakes{
      {"--type gcsfuse", "needs --size"},
      {"--type parallelstore", "needs --manifest"},
      {"--type gcsfuse --size 1 --readonly yes", "--readonly takes true or false"},
      {"--type gcsfuse --size 1 --mount-point data", "absolute path"},
      {"--type gcpfilestore --vol a,capacity=1", "--vol must start with a letter"},
      {"--type pd --manifest " + folder.write("two.yaml", claim + "---\n" + claim),
       "two.yaml:5: a second PersistentVolumeClaim"},
      {"--type pd -n two --manifest " + folder.write("one.yaml", claim), "one.yaml:1: the claim is for namespace one"},
      {"--type pd --manifest " + folder.write("pod.yaml", "{apiVersion: v1, kind: Pod}"), "found a Pod"},
      {"--type pd --manifest " + folder.write("empty.yaml", ""), "holds no PersistentVolumeClaim"}};
  for (const auto& [flags, message] : mistakes)
    EXPECT_TRUE(refusedWith(tryDry(std::string(kAttach) + flags), message)) << flags;
  EXPECT_TRUE(mentions(tryDry(std::string(kAttach) + "--type gcpfilestore --size 5").errors, "--size has no effect"));
}

TEST(Filestores, AnInstanceHoldsNoVolumeOfALongerName) {
  const launch::Filestore instance{.project = "p", .location = "us-central1", .name = "data"};
  EXPECT_TRUE(instance.holds("projects/p/locations/us-central1/instances/data/volumes/v"));
  EXPECT_TRUE(instance.holds("modeInstance/us-central1/data/v"));
  EXPECT_FALSE(instance.holds("projects/p/locations/us-central1/instances/data2/volumes/v"));
  EXPECT_FALSE(instance.holds("modeInstance/us-east1/data/v"));
}

}  // namespace
}  // namespace muster::test
