#include <sstream>

#include "base/files.h"
#include "base/process.h"
#include "support/failures.h"
#include "support/paths.h"

namespace muster::test {
namespace {

TEST(Package, WhatIsInstalledWorksOutsideTheCheckout) {
  const ScratchFolder prefix;
  const std::string build = musterBinary().substr(0, musterBinary().rfind('/'));
  const RunResult installed = runProgram({"cmake", "--install", build, "--prefix", prefix.path()});
  ASSERT_EQ(installed.exitCode, 0) << installed.errors;
  const auto inShell = [&](const std::string& script) {
    const RunResult result = runProgram({"bash", "-c", R"(cd "$0" && PATH=$0/bin:$PATH && )" + script, prefix.path()});
    return result.output + result.errors;
  };
  EXPECT_TRUE(
      mentions(inShell("kubectl-muster simulate -f share/muster/examples/two-teams.yaml -o summary"), "\"bound\""));
  EXPECT_TRUE(mentions(inShell("cat share/muster/chart/definitions/*"), "CustomResourceDefinition"));

  const auto offers = [&](const std::string& words) {
    return inShell("source share/bash-completion/completions/muster && COMP_WORDS=(muster " + words +
                   R"sh() && COMP_CWORD=$((${#COMP_WORDS[@]} - 1)) && _muster && echo -n "${COMPREPLY[*]}")sh");
  };
  EXPECT_EQ(offers("sim"), "simulate");
  EXPECT_EQ(offers("fleet val"), "validate");
  EXPECT_EQ(offers("serve --context fleet --log"), "--log-format");
  EXPECT_EQ(offers("serve --log-format ''"), "text json");
  EXPECT_EQ(offers("serve --log-format ="), "text json");
  EXPECT_EQ(offers("serve --log-format = j"), "json");
  EXPECT_EQ(offers("simulate -f ''"), "");
}

TEST(Reference, ThePageMatchesTheFlags) {
  const std::string printed = runProgram({musterBinary(), "reference"}).output;
  EXPECT_TRUE(mentions(printed, "| `--log-format text\\|json` | `text` |"));
  EXPECT_TRUE(printed == readFile(sourcePath("docs/commands.md"))) << "rewrite it with ./dev reference";
}

TEST(Package, TheContainerfileHasEveryLibrary) {
  if (findProgram("dpkg").empty()) GTEST_SKIP() << "this is not Debian";
  const std::string containerfile = readFile(sourcePath("deploy/Containerfile"));
  std::istringstream headers(runProgram({"objdump", "--private-headers", musterBinary()}).output);
  int libraries = 0;
  for (std::string word; headers >> word;) {
    if (word != "NEEDED" || !(headers >> word)) continue;
    const std::string owner = runProgram({"dpkg", "--search", "*-linux-gnu/" + word}).output;
    const std::string package = owner.substr(0, owner.find(':'));
    // The base image has the C and C++ runtimes, and a sanitizer's is never shipped.
    if (package == "libc6" || package == "libstdc++6" || package == "libgcc-s1" || package.contains("san")) continue;
    EXPECT_TRUE(mentions(containerfile, " " + package + " ")) << word;
    ++libraries;
  }
  EXPECT_GT(libraries, 0);
}

}  // namespace
}  // namespace muster::test
