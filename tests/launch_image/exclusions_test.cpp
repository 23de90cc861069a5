#include <gtest/gtest.h>

#include <filesystem>
#include <set>

#include "base/files.h"
#include "base/strings.h"
#include "support/failures.h"
#include "support/stand_in_cloud.h"

namespace muster::test {
namespace {

namespace fs = std::filesystem;
using Names = std::set<std::string>;

// buildah, which reads ignore files as docker does and needs no daemon, builds what `workload create` plans.
class ImageOfAFolder : public testing::Test {
 protected:
  void SetUp() override {
    if (findProgram("buildah").empty()) GTEST_SKIP() << "needs buildah";
  }

  void add(const Names& names) const {
    for (const std::string& name : names) project_.write(name, "text");
  }

  void git(const std::string& folder, Words arguments) const {
    arguments.insert(arguments.begin(), {"git", "-C", project_.path() + "/" + folder, "-c", "user.name=a", "-c",
                                         "user.email=a@example.com", "-c", "protocol.file.allow=always"});
    const RunResult result = runProgram(arguments, {.environment = {"HOME=" + cloud_.home()}});
    ASSERT_EQ(result.exitCode, 0) << result.errors;
  }

  RunResult plan(const std::string& folder, const Words& flags = {}) const {
    Words words{"workload",  "create", "--workload", "w",    "--command",    "x",
                "--cluster", "c",      "--tpu-type", "v4-8", "--script-dir", project_.path() + "/" + folder,
                "--dry-run"};
    words.insert(words.end(), flags.begin(), flags.end());
    return cloud_.muster(words);
  }

  Names filesInImage(const std::string& folder = "", const Words& flags = {}) const {
    const RunResult planned = plan(folder, flags);
    EXPECT_EQ(planned.exitCode, 0) << planned.errors;
    const DryRun run(planned.output);
    for (const auto& [path, content] : run.files) {
      fs::create_directories(fs::path(path).parent_path());
      writeFile(path, content);
    }
    const Words docker = run.commandsWith("docker buildx build").at(0);
    const ScratchFolder work;
    const std::string image = work.path() + "/image";
    const RunResult built =
        runProgram({"buildah", "--root=" + work.path() + "/store", "--runroot=" + work.path() + "/run",
                    "--storage-driver=vfs", "build", "--isolation=chroot", "--pull-never", "--build-arg=BASE=scratch",
                    "--output=" + image, docker.at(4), docker.back()});
    EXPECT_EQ(built.exitCode, 0) << built.errors;
    Names names;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(image + "/app")) {
      if (!entry.is_directory()) names.insert(entry.path().lexically_relative(image + "/app"));
    }
    return names;
  }

  ScratchFolder project_;
  StandInCloud cloud_;
};

TEST_F(ImageOfAFolder, LeavesOutSecretsAndWhatGitIgnores) {
  project_.write("library/.gitignore", "*.cache\n");
  git("library", {"init"});
  git("library", {"add", "."});
  git("library", {"commit", "--message=First"});
  project_.write("top/.gitignore", "*.key\nout/\n!public.key\n");
  git("top", {"init"});
  git("top", {"submodule", "add", project_.path() + "/library", "module"});
  add({"top/train.py", "top/tracked.key", "top/public.key", "top/id.key", "top/out/a/b", "top/.env", "top/mine",
       "top/new/deep/kept.py", "top/new/deep/id.key", "top/new/.env.local", "top/module/a.cache", "top/module/.env",
       "top/clone/kept.py", "top/clone/weights", "top/variables", "top/muster-inspector-2026-01-01T000000Z.txt",
       "top/notes.swp"});
  git("top", {"add", "--force", "tracked.key"});
  project_.write("top/.git/info/exclude", "mine\n");
  fs::create_directories(cloud_.home() + "/config/git");
  writeFile(cloud_.home() + "/config/git/ignore", "*.swp\n");
  project_.write("top/clone/.gitignore", "weights\n");
  git("top/clone", {"init"});
  writeFile(project_.path() + "/top/new/for-support", "==== Kubernetes ====\nv1.34.3\n", 0600);
  const std::string variables = project_.write("top/variables", "TOKEN=secret\n");

  EXPECT_EQ(filesInImage("top", {"--env-file", variables}),
            (Names{".gitignore", ".gitmodules", "clone/.gitignore", "clone/kept.py", "module/.gitignore",
                   "new/deep/kept.py", "public.key", "tracked.key", "train.py"}));
  EXPECT_TRUE(mentions(plan("top").errors, "leaves out what git ignores: clone/weights, id.key, mine"));
  // The rules of the folders above still hold.
  EXPECT_EQ(filesInImage("top/new"), Names{"deep/kept.py"});
  // A folder that the user names is wanted, even if git ignores it.
  EXPECT_EQ(filesInImage("top/out"), Names{"a/b"});
  EXPECT_EQ(filesInImage("top/out/a"), Names{"b"});
}

TEST_F(ImageOfAFolder, TakesOddNamesLiterallyAndNeedsNoRepository) {
  project_.write(".gitignore", "*.key*\n");
  add({"*.key/a", "[ab].key", "!a.key", "#a.key", " a.key ", "a\n.key", "a.key\r", "a\\b.key", "^(a|b)+$.key", "é.key",
       "a.key\u00a0", "a?.key", "{a}.key", "EOF\n*\n.key"});
  project_.write("kept/.gitignore", "\\*\n\\?\n数据\n");
  add({"kept/*", "kept/?", "kept/a", "kept/数据", "kept/模型", "kept/a b"});
  EXPECT_EQ(filesInImage(), (Names{".gitignore", "kept/.gitignore", "kept/a", "kept/a b", "kept/模型"}));
  EXPECT_FALSE(fs::exists(project_.path() + "/.git"));
}

TEST_F(ImageOfAFolder, HonoursItsDockerignoreWhichMustNameAnIgnoredPathToKeepIt) {
  project_.write(".gitignore", "*.key\nbuild\n");
  project_.write(".dockerignore", "*\n!src\n!build/\n!.env\nsrc/big");
  add({"other", "src/train.py", "src/big", "src/id.key", "build/kernel.so", "build/.env", ".env"});
  EXPECT_EQ(filesInImage(), (Names{"build/kernel.so", "src/train.py"}));
}

TEST_F(ImageOfAFolder, IsNotBuiltWhenGitCannotSayWhatItIgnores) {
  add({"plain/train.py", "plain/.env", "repository/src/train.py", "copy/a/.gitignore"});
  git("repository", {"init"});
  project_.write("repository/.git/index", "damaged");
  EXPECT_TRUE(mentions(plan("repository").errors, "cannot tell what git ignores"));

  cloud_.removeProgram("git");
  EXPECT_EQ(filesInImage("plain"), Names{"train.py"});
  for (const char* folder : {"repository/src", "copy"}) {
    const RunResult refused = plan(folder);
    EXPECT_EQ(refused.exitCode, 1);
    EXPECT_TRUE(mentions(refused.errors, "git is not on PATH"));
  }
}

}  // namespace
}  // namespace muster::test
