#include <gtest/gtest.h>

#include <filesystem>

#include "base/files.h"
#include "support/paths.h"
#include "targets.h"

namespace muster::test {

// A seed that is refused would start the fuzzer outside its parser.
TEST(FuzzSeeds, AreAcceptedByTheirTargets) {
  for (const FuzzTarget& target : fuzzTargets()) {
    int seeds = 0;
    for (const auto& file : std::filesystem::directory_iterator(sourcePath("tests/fuzz/seeds/").append(target.name))) {
      EXPECT_NO_THROW(target.run(readFile(file.path()))) << file.path();
      ++seeds;
    }
    EXPECT_GT(seeds, 1) << target.name;
  }
}

}  // namespace muster::test
