// The limits on one object are in tests/manifest, and those on workloads in input_test.cpp.
#include "base/limits.h"

#include "run.h"

namespace muster::test {
namespace {

std::string timesOver(std::string_view text, size_t count) {
  std::string all;
  for (size_t done = 0; done < count; ++done) all += text;
  return all;
}

// Each first row or object is malformed, and is never reached.
TEST(Limits, TooManyNodesAreRefusedBeforeAnyIsRead) {
  EXPECT_HAS(refusalOf("sn,cpu_milli,memory_mib,gpu\n" + timesOver("a,x\n", kMaxNodes + 1)), "more than 1000000 nodes");
  EXPECT_HAS(refusalOf("sn,cpu_milli,memory_mib,gpu\n" + timesOver("a,x\n", kMaxNodes)), "standard input:2: ");
  EXPECT_HAS(refusalOf(timesOver("---\nkind: Node\n", kMaxNodes + 1)), "more than 1000000 nodes");
  EXPECT_HAS(refusalOf(timesOver("---\nkind: Node\n", kMaxNodes)), "has no apiVersion");
}

TEST(Limits, OnlyTheQueueThatIsTooDeepIsRefused) {
  std::string input = gpuNode("n1", 8);
  for (int level = 1; level <= kMaxTreeDepth + 1; ++level) {
    input +=
        fmt::format("---\n{{apiVersion: scheduling.run.ai/v2, kind: Queue, metadata: {{name: q{}}}, spec: {{{}}}}}\n",
                    level, level > 1 ? fmt::format("parentQueue: q{}", level - 1) : "");
  }
  const RunResult run = runMuster({"simulate", "-f", "-"}, input);
  EXPECT_HAS(run.errors, "Queue q33: it is more than 32 queues deep");
  EXPECT_FALSE(run.errors.contains("q32"));
}

}  // namespace
}  // namespace muster::test
