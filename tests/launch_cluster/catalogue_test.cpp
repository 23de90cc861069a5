#include "launch/devices/catalogue.h"

#include <gtest/gtest.h>

#include <map>

#include "base/files.h"
#include "base/shell.h"
#include "base/strings.h"
#include "manifest/json.h"
#include "support/failures.h"
#include "support/stand_in_cloud.h"

namespace muster::test {
namespace {

std::string catalogueRow(const launch::Device& device) {
  return fmt::format("{},{},{},{},{},{},{},{},{}", device.name, device.kindName(), device.topology, device.vmsPerSlice,
                     device.chipsPerVm, device.accelerator, device.machineType, device.resourceName(),
                     device.canonicalName);
}

TEST(Catalogue, HasExactlyTheRowsOfTheReference) {
  const std::string path = sharedPath("reference/accelerators.csv");
  if (path.empty()) GTEST_SKIP() << "the shared folder is absent";
  std::map<std::string, std::string> generated;
  for (const launch::Device& device : launch::allDevices()) {
    EXPECT_TRUE(generated.emplace(device.name, catalogueRow(device)).second) << device.name << " is there twice";
  }
  const std::string table = readFile(path);
  const std::vector<std::string_view> rows = split(trimmed(table), '\n');
  EXPECT_EQ(generated.size(), rows.size() - 1);
  for (size_t i = 1; i < rows.size(); ++i) EXPECT_EQ(generated[std::string(split(rows[i], ',')[0])], trimmed(rows[i]));
}

TEST(Catalogue, FollowsTheRulesOfEachFamily) {
  const auto row = [](std::string_view name) { return catalogueRow(launch::deviceNamed(name)); };
  EXPECT_EQ(row("v5litepod-8"),
            "v5litepod-8,TPU,2x4,2,4,tpu-v5-lite-podslice,ct5lp-hightpu-4t,google.com/tpu,v5litepod-8");
  EXPECT_EQ(row("v6e-1"), "v6e-1,TPU,1x1,1,1,tpu-v6e-slice,ct6e-standard-1t,google.com/tpu,v6e-1");
  EXPECT_EQ(launch::deviceNamed("v5p-512").topology, "4x8x8");
  EXPECT_EQ(launch::deviceNamed("v5p-4x4x16").canonicalName, "v5p-512");
  EXPECT_EQ(launch::deviceNamed("v4-768").topology, "4x4x24");
  EXPECT_TRUE(launch::findDevice("v4-8x4x4"));
  EXPECT_FALSE(launch::findDevice("v5p-8x4x4"));
  EXPECT_EQ(launch::deviceNamed("gb200-4-nolssd").canonicalName, "gb200-4");
  EXPECT_EQ(launch::deviceNamed("n2-standard-32-8").vmsPerSlice, 8);
}

TEST(Catalogue, SuggestsTheNearestNames) {
  const auto message = [](std::string_view name) { return messageOf<InputError>([&] { launch::deviceNamed(name); }); };
  EXPECT_TRUE(mentions(message("v5p-100"), "Nearest: v5p-128, v5p-64,"));
  EXPECT_TRUE(mentions(message("v5e-16"), "Nearest: v5litepod-16,"));
  EXPECT_TRUE(mentions(message("v5lightpod-16"), "Nearest: v5litepod-16,"));
  EXPECT_TRUE(mentions(message("H100-8"), "Nearest: h100-80gb-8, h100-mega-80gb-8."));
  EXPECT_TRUE(mentions(message(""), "Nearest: "));
}

TEST(Catalogue, IsListedByTheDevicesCommand) {
  const StandInCloud cloud;
  const std::string table = cloud.muster({"devices", "v6e-16x"}).output;
  EXPECT_EQ(shellWords(split(table, '\n').at(1)),
            (Words{"v6e-16x16", "TPU", "16x16", "64", "4", "ct6e-standard-4t", "tpu-v6e-slice"}));
  EXPECT_EQ(manifest::parseJson(cloud.muster({"devices", "--kind=gpu", "-o", "json"}).output)["devices"].items().size(),
            14);
  EXPECT_EQ(cloud.muster({"devices", "v9"}).exitCode, 2);
}

TEST(ShellWords, ReadBackWhatWasQuotedAndExpandNothing) {
  const Words words{"plain", "", "two words", "it's", "\"$(id)\"", "a\nb", "back\\slash", "*", "~", "#"};
  EXPECT_EQ(shellWords(shellLine(words)), words);
  EXPECT_EQ(runProgram({"sh", "-c", "printf '%s|' " + shellLine(words)}).output, joined(words, "|") + "|");
  EXPECT_EQ(shellWords(" --a=\"b \\\"c\" $HOME\\ x \\\n y"), (Words{"--a=b \"c", "$HOME x", "y"}));
  EXPECT_TRUE(mentions(messageOf<InputError>([] { shellWords("--a='b"); }), "not closed"));
}

}  // namespace
}  // namespace muster::test
