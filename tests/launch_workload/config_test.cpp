#include "base/files.h"
#include "launch_workload/support.h"

namespace muster::test {
namespace {

TEST(UserConfig, GivesFlagsTheirDefaults) {
  const StandInCloud cloud;
  const auto muster = [&](std::string_view line) { return cloud.muster(shellWords(line)); };
  for (const char* setting : {"cluster-name mine", "project-id 1234", "zone europe-west4-b", "shell-image busybox"}) {
    EXPECT_EQ(muster(std::string("config set ") + setting).exitCode, 0) << setting;
  }
  EXPECT_EQ(muster("config get project-id").output, "1234\n");
  EXPECT_TRUE(mentions(muster("storage delete x --dry-run").output, "--project=1234 --location=europe-west4 "));
  EXPECT_TRUE(mentions(muster("storage delete x --dry-run --project other").output, "--project=other "));
  EXPECT_EQ(muster("config unset project-id").exitCode, 0);
  EXPECT_EQ(muster("config get project-id").output, "");
  EXPECT_TRUE(mentions(muster("config list").output, "europe-west4-b"));
  EXPECT_TRUE(cloud.calls().empty());
}

TEST(UserConfig, LosesNothingToAMistake) {
  const StandInCloud cloud;
  const std::string path = cloud.home() + "/config/muster/config.yaml";
  EXPECT_TRUE(refusedWith(cloud.muster({"config", "set", "projet", "p"}), "choose one of cluster-name, project-id"));
  EXPECT_TRUE(refusedWith(cloud.muster({"config", "set", "zone", "us-central1"}), "is not a zone"));
  ASSERT_EQ(cloud.muster({"config", "set", "zone", "us-central1-a"}).exitCode, 0);
  const std::string damaged = "configs:\n  zone: [us-central1-a]\n";
  writeFile(path, damaged);
  EXPECT_TRUE(refusedWith(cloud.muster({"config", "set", "project-id", "p"}), "config.yaml:2: expected a string"));
  EXPECT_EQ(readFile(path), damaged);
  EXPECT_EQ(cloud.muster({"version"}).output, cloud.muster({"--version"}).output);
}

}  // namespace
}  // namespace muster::test
