#include <unistd.h>

#include <csignal>
#include <map>

#include "base/files.h"
#include "launch/workload/pod_template.h"
#include "launch_workload/support.h"

namespace muster::test {
namespace {

using manifest::Value;
using Variables = std::map<std::string, std::string>;

constexpr std::string_view kOnGpus = "workload create --workload w --device-type l4-1 --docker-image i";

// What the kubelet does to a command or a value: $$ is $, a known $(NAME) is its value, and the byte after any other $
// is taken for a character of its own.
std::string kubeletExpands(std::string_view text, const Variables& known) {
  std::string out;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] != '$' || at + 1 == text.size()) {
      out += text[at];
      continue;
    }
    const auto next = static_cast<unsigned char>(text[++at]);
    const size_t close = text.find(')', at);
    if (next == '(' && close != std::string_view::npos) {
      const std::string name(text.substr(at + 1, close - at - 1));
      out += known.contains(name) ? known.at(name) : "$(" + name + ")";
      at = close;
    } else if (next > 127) {
      out += {'$', static_cast<char>(0xC0 | (next >> 6)), static_cast<char>(0x80 | (next & 0x3F))};
    } else {
      out += next == '$' ? "$" : std::string{'$', static_cast<char>(next)};
    }
  }
  return out;
}

// The workload's container as a command line for this machine.
Words asStarted(const Words& flags, const Words& variables = {}) {
  const Value container =
      jobOf(dry(kOnGpus, flags, variables).object("JobSet"))["template"]["spec"]["containers"].items()[0];
  Variables known;
  for (const Value& variable : container["env"].items()) {
    known[std::string(variable["name"].text())] = kubeletExpands(variable["value"].text("from-a-field"), known);
  }
  Words command{"env"};
  for (const auto& [name, value] : known) command.push_back(fmt::format("{}={}", name, value));
  for (const Value& word : container["command"].items()) command.push_back(kubeletExpands(word.text(), known));
  return command;
}

// Between the wrapper's own first line and its last two.
std::string printedBy(const Words& flags, const Words& variables = {}) {
  const std::string output = runProgram(asStarted(flags, variables), {.timeout = kMinute}).output;
  const size_t start = output.find('\n') + 1;
  return output.substr(start, output.rfind("XPK End: ") - start);
}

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

TEST(Wrapper, ExitsWithTheCommandsCode) {
  const RunResult result = runProgram(asStarted({"--command", "exit 42"}));
  EXPECT_EQ(result.exitCode, 42);
  EXPECT_TRUE(result.output.starts_with("XPK Start: ") && result.output.ends_with("\nEXIT_CODE=42\n")) << result.output;
}

TEST(Wrapper, PassesSigtermOnAndAwaitsTheCheckpoint) {
  const ScratchFolder folder;
  const std::string log = folder.write("log", "");
  const Process container = Process::start(
      asStarted({"--command",
                 "trap 'sleep 0.3; echo saved; exit 7' TERM; echo ready; for i in {1..600}; do sleep 0.1; done"}),
      log, Process::Lifetime::EndsWithParent);
  for (int tries = 0; tries < 3000 && !readFile(log).contains("ready"); ++tries) usleep(20000);
  container.signal(SIGTERM);
  EXPECT_EQ(container.wait(kMinute), 7);
  EXPECT_TRUE(mentions(readFile(log), "saved\nXPK End"));
}

TEST(Wrapper, UploadsDumpsToTheBucketAsTyped) {
  const StandInCloud cloud;
  const Words command = asStarted({"--command", "echo $XLA_FLAGS; exit 3", "--debug-dump-gcs", "gs://b/it's $(id)/"});
  Words environment = cloud.environment();
  environment.emplace_back("HOSTNAME=w-0");
  const auto start = [&] {
    Words withPath = command;
    withPath.insert(withPath.begin() + 1, environment.begin(), environment.end());
    return runProgram(withPath);
  };
  const RunResult result = start();
  EXPECT_EQ(result.exitCode, 3);
  EXPECT_TRUE(mentions(result.output, "--xla_dump_to=/tmp/xla_dump/"));
  EXPECT_EQ(
      cloud.calls(),
      (std::vector<Words>{{"gcloud", "storage", "cp", "--recursive", "/tmp/xla_dump/", "gs://b/it's $(id)/w-0"}}));
  cloud.removeProgram("gcloud");
  EXPECT_EQ(start().exitCode, 24);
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
