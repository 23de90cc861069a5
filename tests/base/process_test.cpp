#include "base/process.h"

#include <csignal>

#include "base/base64.h"
#include "base/files.h"
#include "support/failures.h"
#include "support/paths.h"

namespace muster {
namespace {

TEST(RunProgram, PassesArgumentsInputAndEnvironmentUnchanged) {
  const RunResult result = runProgram({"sh", "-c", R"(cat; printf %s "$1$WORD" >&2; exit 3)", "sh", "$(a) 'b'"},
                                      {.input = std::string(1 << 20, 'x'), .environment = {"WORD=; c"}});
  EXPECT_EQ(result.exitCode, 3);
  EXPECT_EQ(result.output.size(), 1U << 20);
  EXPECT_EQ(result.errors, "$(a) 'b'; c");
}

TEST(RunProgram, SaysWhyAProgramDidNotRun) {
  EXPECT_EQ(test::messageOf([] { runProgram({"no-such-program"}); }),
            "cannot start no-such-program: it is not on PATH");
  EXPECT_TRUE(test::mentions(test::messageOf([] { runProgram({"sleep", "60"}, {.timeout = 50}); }), "did not finish"));
}

TEST(Process, NeverTakesAReusedIdForItself) {
  const test::ScratchFolder scratch;
  const Process real = Process::start({"sleep", "60"}, scratch.path() + "/log", Process::Lifetime::EndsWithParent);
  const Process earlier(real.pid(), real.birth() + "0");
  EXPECT_FALSE(earlier.running());
  EXPECT_EQ(earlier.stop(), -1);
  EXPECT_TRUE(real.running());
  EXPECT_GT(real.usage()->peakMemoryBytes, 0);
  EXPECT_EQ(real.stop(), 128 + SIGTERM);
  EXPECT_FALSE(real.running());
  EXPECT_FALSE(real.usage());
}

TEST(Process, IsKilledIfItIgnoresTheRequestToStop) {
  const test::ScratchFolder scratch;
  const std::string log = scratch.path() + "/log";
  const Process stubborn =
      Process::start({"sh", "-c", "trap '' TERM; echo deaf; exec sleep 60"}, log, Process::Lifetime::EndsWithParent);
  while (readFile(log).empty()) ASSERT_FALSE(stubborn.wait(10));
  EXPECT_EQ(stubborn.stop(50), 128 + SIGKILL);
}

TEST(Base64, RoundTripsAndRefusesOtherText) {
  for (const std::string bytes : {"", "f", "fo", "foo", "\xff\xfe"})
    EXPECT_EQ(decodeBase64(encodeBase64(bytes)), bytes);
  EXPECT_EQ(decodeBase64("Zm9v\r\nYmE=\n"), "fooba");
  for (const char* text : {"Zm9", "Zm9v!", "-----BEGIN"}) EXPECT_FALSE(decodeBase64(text)) << text;
}

}  // namespace
}  // namespace muster
