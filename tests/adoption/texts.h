#pragma once

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "base/process.h"
#include "manifest/json.h"
#include "support/paths.h"

#define EXPECT_HAS(text, part) EXPECT_PRED_FORMAT2(testing::IsSubstring, part, text)

namespace muster::test {

inline RunResult runSimulate(const std::string& input, std::vector<std::string> arguments = {}) {
  arguments.insert(arguments.begin(), {musterBinary(), "simulate", "-f", "-", "-o", "json"});
  return runProgram(arguments, {.input = input, .timeout = 4 * kMinute});
}

// Without what differs from run to run.
inline manifest::Value simulated(const std::string& input, const std::vector<std::string>& arguments = {}) {
  const RunResult result = runSimulate(input, arguments);
  if (result.exitCode != 0) fail("simulate failed: {}", result.errors);
  manifest::Value answer = manifest::parseJson(result.output);
  answer.at("summary").erase("engineSeconds");
  return answer;
}

// "evict a/x on n1; admit a/train; "
inline std::string eventsOf(const manifest::Value& answer) {
  std::string text;
  for (const manifest::Value& event : answer["events"].items()) {
    const std::string_view node = event["node"].text();
    text += fmt::format("{} {}/{}{}{}; ", event["type"].text(), event["namespace"].text(),
                        event["workload"].text(event["pod"].text()), node.empty() ? "" : " on ", node);
  }
  return text;
}

inline std::string nodeText(std::string_view name, std::string_view labels = "", std::string_view arrival = "0s") {
  return fmt::format(
      "---\n{{apiVersion: v1, kind: Node, metadata: {{name: {}, labels: {{{}}}, annotations: {{muster.dev/arrive-at: "
      "{}}}}}, "
      "status: {{allocatable: {{cpu: 64, nvidia.com/gpu: 8}}}}}}\n",
      name, labels, arrival);
}

// It takes a whole node. The last two are more members, in flow style.
inline std::string podText(std::string_view space, std::string_view name, std::string_view spec = "",
                           std::string_view metadata = "") {
  return fmt::format(
      "---\n{{apiVersion: v1, kind: Pod, metadata: {{namespace: {}, name: {}, {}}}, spec: {{schedulerName: muster, "
      "containers: [{{name: c, image: i, resources: {{limits: {{nvidia.com/gpu: 8}}}}}}], {}}}}}\n",
      space, name, metadata, spec);
}

}  // namespace muster::test
