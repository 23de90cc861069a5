#include "launch/ranks/ssh_config.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/process.h"
#include "support/failures.h"
#include "support/paths.h"

namespace muster::launch {
namespace {

RankedJob jobOfThree() { return {{std::vector<manifest::Value>(4), 3}, "default", "jobset", "train"}; }

TEST(SshConfig, EveryWordReachesTheProxyUnchanged) {
  if (findProgram("ssh").empty()) GTEST_SKIP() << "ssh is not installed";
  const test::ScratchFolder scratch;
  const SshFolder folder(scratch.path() + "/it's #1");
  const std::string heard = scratch.path() + "/heard";
  const std::vector<std::string> words{"it's",    "\"open", "a b", "$(echo run)", "`echo run`",
                                       "%h 100%", "back\\", "# x", "~;&*",        "é"};
  std::vector<std::string> proxy{"sh", "-c", R"(printf '%s\n' "$@" >"$0")", heard};
  proxy.insert(proxy.end(), words.begin(), words.end());
  folder.install("train", sshEntries(jobOfThree(), "root", folder.keyPath(), proxy));
  const RunResult result = runProgram({"ssh", "-F", folder.configPath(), "train-worker2"}, {.timeout = kMinute});
  std::string expected;
  for (const std::string& word : words) expected += word + "\n";
  EXPECT_EQ(readFile(heard), expected + "--rank=2\n") << result.errors;
  EXPECT_FALSE(readFile(folder.pathFor("train")).contains("worker3"));

  EXPECT_THROW(sshEntries(jobOfThree(), "root", "key", {"a\nHost *"}), InputError);
  EXPECT_THROW(sshEntries(jobOfThree(), "root\nHost *", "key", {"a"}), InputError);
  EXPECT_THROW(SshFolder("/${HOME}"), InputError);
  EXPECT_THROW(folder.remove("../config"), InputError);
}

TEST(SshConfig, AddsOneLineToTheUsersConfigAndKeepsItsLink) {
  if (findProgram("ssh-keygen").empty()) GTEST_SKIP() << "ssh-keygen is not installed";
  const test::ScratchFolder scratch;
  const std::string own = "Host build train-worker1\r\n  User me";
  const std::string dotfile = scratch.write("dotfile", own);
  chmod(dotfile.c_str(), 0640);
  const SshFolder folder(scratch.path() + "/");
  ASSERT_EQ(symlink(dotfile.c_str(), folder.configPath().c_str()), 0);
  folder.install("a", "# a\n");
  const std::string key = readFile(folder.keyPath());
  folder.install("b", "# b\n");
  EXPECT_EQ(readFile(dotfile), fmt::format("Include \"{}/muster/*.conf\"\n\n{}", scratch.path(), own));
  struct stat status{};
  stat(dotfile.c_str(), &status);
  EXPECT_EQ(status.st_mode & 0777, 0640U);
  EXPECT_EQ(readFile(folder.keyPath()), key);
  EXPECT_EQ(folder.clash(jobOfThree()), "train-worker1");
  EXPECT_TRUE(folder.remove("a"));
  EXPECT_FALSE(folder.remove("a"));
  EXPECT_EQ(readFile(folder.pathFor("b")), "# b\n");
}

}  // namespace
}  // namespace muster::launch
