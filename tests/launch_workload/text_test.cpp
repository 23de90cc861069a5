#include "launch/workload/pod_template.h"
#include "launch_workload/container.h"

namespace muster::test {
namespace {

std::string printedBy(const Words& flags, const Words& variables = {}) { return outputOf(asStarted(flags, variables)); }

TEST(UsersText, EveryShortStringSurvivesTheKubelet) {
  const Words pieces{"$", "(", ")", "A", "é", " "};
  Words texts{""};
  for (size_t index = 0; texts[index].size() < 6; ++index) {
    for (const std::string& piece : pieces) texts.push_back(texts[index] + piece);
  }
  for (const std::string& text : texts) ASSERT_EQ(kubeletExpands(launch::unexpandable(text), {{"A", "x"}}), text);
  EXPECT_EQ(launch::unexpandable("$HOME costs 5$"), "$HOME costs 5$");
}

TEST(UsersText, ValuesReachARealShellUnchanged) {
  const Words values{"it's \"quoted\"",
                     "two\nlines\n",
                     "$(NNODES) $$ $$(NNODES) $(whoami) `id` ${HOME} $é",
                     "[a,b]",
                     "",
                     " a: b # c ",
                     "\\n\\\t\x1b[0m",
                     "EOF\n---\nEOF",
                     "{args.workload}",
                     "true",
                     "-x=1",
                     "0123"};
  Words flags{"--command", "for i in $(seq 0 11); do name=V$i; printf '<%s>' \"${!name}\"; done"};
  std::string expected;
  for (size_t index = 0; index < values.size(); ++index) {
    flags.insert(flags.end(), {"--env", fmt::format("V{}={}", index, values[index])});
    expected += "<" + values[index] + ">";
  }
  EXPECT_EQ(printedBy(flags), expected);
}

TEST(UsersText, ACommandMeansWhatItDoesInBash) {
  for (const std::string command : {"echo \"it's\" 'a \"b\"' $(echo sub) '$(NNODES)' '$$' # no ) here",
                                    "cat <<END\n  indented $((1 + 2))\nEND\ncase a in a) echo paren;; esac",
                                    "test $$ -gt 0 && echo $# arguments", "[ -d / ]", "-v 2>/dev/null; echo dash"}) {
    EXPECT_EQ(printedBy({"--command=" + command}), runProgram({"bash", "-c", "--", command}).output) << command;
  }
  const std::string command = "printf %s \"$COMMAND\" # $(NNODES) '$$'\n";
  EXPECT_EQ(printedBy({"--command", command}), command);
}

TEST(UsersText, WhatCannotArriveIsRefused) {
  EXPECT_TRUE(refusedWith(tryDry(kOnGpus, {"--command", "echo \xff"}), "--command is not UTF-8"));
  EXPECT_TRUE(refusedWith(tryDry(kOnGpus, {"--command=x", "--env", "A=\xc3"}), "the value of A is not UTF-8"));
  EXPECT_TRUE(refusedWith(tryDry(kOnGpus, {"--command=x", "--env", "$(A)=1"}), "is not a variable's name"));
  EXPECT_TRUE(refusedWith(tryDry(kOnGpus, {"--command=x", "--env", "A"}), "--env takes NAME=VALUE"));
  for (const std::string flag : {"--workload", "--docker-name", "--queue", "--priority", "--scheduler", "--namespace",
                                 "--docker-image", "--docker-image-pull-secret"}) {
    for (const std::string name : {"a$(id)", "a\nb", "a'b\""}) {
      EXPECT_TRUE(refusedWith(tryDry(kOnGpus, {"--command=x", flag, name}), " must ")) << flag << name;
    }
  }
}

TEST(EnvironmentFile, ReadsAsPeopleSaveIt) {
  const ScratchFolder folder;
  const std::string path = folder.write("env",
                                        "\xEF\xBB\xBF"
                                        "A=1=2\r\n\r\n# note\r\n  export B=x # y\r\nOWN\r\nA=3\r\nC=");
  EXPECT_EQ(
      printedBy({"--env-file", path, "--command", "printf '<%s>' \"$A\" \"$B\" \"$OWN\" \"${C-unset}\""}, {"OWN=a\nb"}),
      "<3><x # y><a\nb><>");
  const RunResult quoted =
      tryDry(kOnGpus, {"--command=x", "--env-file", folder.write("env", "A=1\nB=\"2\"\nC=3 # note\n")});
  EXPECT_TRUE(mentions(quoted.errors, "env:2: B's value keeps its quotes"));
  EXPECT_TRUE(mentions(quoted.errors, "env:3: C's value keeps"));
}

TEST(EnvironmentFile, NamesTheLineThatItCannotRead) {
  const ScratchFolder folder;
  const auto problemWith = [&](const std::string& text) {
    return messageOf<InputError>([&] { launch::readEnvironmentFile(folder.write("env", text)); });
  };
  EXPECT_TRUE(mentions(problemWith("A=1\nB = 2\n"), "env:2: expected NAME=VALUE"));
  EXPECT_TRUE(mentions(problemWith("NOT_IN_ANY_ENVIRONMENT"), "env:1: NOT_IN_ANY_ENVIRONMENT has no value"));
  EXPECT_TRUE(mentions(problemWith(std::string("\xFF\xFE"
                                               "A\0=\0",
                                               6)),
                       "env:1: the line is not UTF-8"));
  EXPECT_TRUE(mentions(problemWith("A=1\rB=2\r"), "env:1: the line holds a carriage return"));
  EXPECT_TRUE(mentions(problemWith("A=" + std::string(140000, 'x')), "longer than the 128 KiB"));
}

}  // namespace
}  // namespace muster::test
