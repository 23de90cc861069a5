#include "launch/ranks/follow.h"

#include <gtest/gtest.h>

#include "launch/ranks/log_joiner.h"
#include "manifest/yaml.h"

namespace muster::test {
namespace {

TEST(LogJoiner, GivesEachLineOnceHoweverTheBytesArrive) {
  const std::string first = "2030-01-01T00:00:01.100000000Z a\n2030-01-01T00:00:01.200000000Z b b\n";
  const std::string again = first + "2030-01-01T00:00:01.200000000Z b b\n2030-01-01T00:00:02.000000000Z \n";
  for (const size_t chunk : {1, 7, 1000}) {
    launch::LogJoiner joiner(false);
    std::string text;
    const auto receive = [&](const std::string& reply) {
      std::string received;
      for (size_t at = 0; at < reply.size(); at += chunk) {
        received += reply.substr(at, chunk);
        text += joiner.take(received);
      }
    };
    EXPECT_EQ(joiner.begin(), "");
    receive(first);
    EXPECT_EQ(joiner.begin(), "2030-01-01T00:00:01Z");
    receive(again);
    EXPECT_EQ(text, "a\nb b\nb b\n\n");
  }
}

TEST(Follow, TheExitCodeIsThatOfTheRankThatFailedFirst) {
  const auto pod = [](int code, std::string_view time) {
    return manifest::parseYaml(fmt::format(R"({{spec: {{containers: [{{name: c}}]}}, status: {{containerStatuses: [
      {{name: c, state: {{terminated: {{exitCode: {}, message: muster.dev/ended-at={}}}}}}}]}}}})",
                                           code, time));
  };
  EXPECT_EQ(launch::exitCodeOfFailure({pod(1, "10.9"), {}, pod(7, "10.2"), pod(0, "9")}), 7);
  EXPECT_EQ(launch::exitCodeOfFailure({}), 1);
}

}  // namespace
}  // namespace muster::test
