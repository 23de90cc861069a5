#include <gtest/gtest.h>

// ctest runs a whole suite as one test, and learns from the exit code that all of it was skipped.
int main(int count, char** arguments) {
  constexpr int kSkipped = 77;
  testing::InitGoogleTest(&count, arguments);
  if (RUN_ALL_TESTS() != 0) return 1;
  const testing::UnitTest& tests = *testing::UnitTest::GetInstance();
  if (tests.test_to_run_count() == 0) return 1;
  return tests.successful_test_count() == 0 ? kSkipped : 0;
}
