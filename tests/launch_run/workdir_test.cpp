#include "launch/run/workdir.h"

#include "base/base64.h"
#include "base/process.h"
#include "launch/run/create.h"
#include "support/failures.h"
#include "support/paths.h"

namespace muster::test {
namespace {

class Workdir : public testing::Test {
 protected:
  void prepare(const std::string& script) const {
    const RunResult result = runProgram({"bash", "-ec", "cd \"$0\"\n" + script, folder_.path()});
    ASSERT_EQ(result.exitCode, 0) << result.errors;
  }
  std::string pack(const std::string& variablesFile = "") const {
    return launch::packWorkdir(folder_.path(), variablesFile);
  }
  static std::string namesIn(const std::string& archive) {
    return runProgram({"tar", "-tzf", "-"}, {.input = archive}).output;
  }

  ScratchFolder folder_;
};

TEST_F(Workdir, LeavesOutSecretsAndWhatIsIgnored) {
  prepare(R"(git init -q; mkdir -p data lib/out empty docs; git init -q lib
    printf 'data/\n*.log\n' >.gitignore; echo out >lib/.gitignore; echo notes >.skyignore
    touch train.py 'a b' ./--help .env lib/.env.local data/x run.log kept.log docs/notes docs/api lib/m.py lib/out/o notes vars
    git add -f kept.log; mkfifo pipe)");
  EXPECT_EQ(namesIn(pack(folder_.path() + "/vars")),
            "./--help\n./.gitignore\n./.skyignore\n./a "
            "b\n./docs/\n./docs/api\n./empty/\n./kept.log\n./lib/\n./lib/.gitignore\n./lib/m.py\n./train.py\n");
}

TEST_F(Workdir, ALargeOneComesBackWholeFromItsSecrets) {
  prepare("head -c 2500000 /dev/urandom >weights");
  const std::string archive = pack();
  const std::vector<manifest::Value> secrets = launch::secretsHolding(archive, "default", "j");
  ASSERT_EQ(secrets.size(), 3U);
  std::string joinedParts;
  for (const manifest::Value& secret : secrets)
    joinedParts += decodeBase64(secret["data"].members()[0].value.text()).value_or("");
  EXPECT_TRUE(joinedParts == archive);
}

TEST_F(Workdir, OneThatIsTooLargeIsRefusedWithItsLargestPart) {
  prepare("mkdir models; touch a.py; head -c 5000000 /dev/urandom >models/w");
  EXPECT_TRUE(mentions(messageOf<InputError>([&] { pack(); }), "the limit is 4 MiB. Most of that is in models ("));
  prepare("truncate -s 500G data");
  EXPECT_TRUE(mentions(messageOf<InputError>([&] { pack(); }), "limit of 64 MiB. Most of that is in data (500Gi)"));
}

}  // namespace
}  // namespace muster::test
