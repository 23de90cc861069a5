#pragma once

#include <map>

#include "launch_workload/support.h"

// Stands in for the kubelet, so that a workload's container can run on this machine.
namespace muster::test {

using Variables = std::map<std::string, std::string>;

inline constexpr std::string_view kOnGpus = "workload create --workload w --device-type l4-1 --docker-image i";

// What the kubelet does to a command or a value: $$ is $, a known $(NAME) is its value, and the byte after any other $
// is taken for a character of its own.
inline std::string kubeletExpands(std::string_view text, const Variables& known) {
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

// The container of the JobSet's first pod, or of another, as a command line.
inline Words containerOf(const manifest::Value& jobSet, int job = 0, int index = 0) {
  const Variables annotations{{"jobset-name", "w"},
                              {"replicatedjob-name", "slice-job"},
                              {"job-index", std::to_string(job)},
                              {"job-completion-index", std::to_string(index)}};
  const manifest::Value container = jobOf(jobSet)["template"]["spec"]["containers"].items()[0];
  Variables known;
  for (const manifest::Value& variable : container["env"].items()) {
    const std::string_view field = variable["valueFrom"]["fieldRef"]["fieldPath"].text();
    const std::string_view key = field.substr(field.find('/') + 1);
    known[std::string(variable["name"].text())] = field.empty()
                                                      ? kubeletExpands(variable["value"].text(), known)
                                                      : annotations.at(std::string(key.substr(0, key.find('\''))));
  }
  Words command{"env"};
  for (const auto& [name, value] : known) command.push_back(fmt::format("{}={}", name, value));
  for (const manifest::Value& word : container["command"].items())
    command.push_back(kubeletExpands(word.text(), known));
  return command;
}

inline Words asStarted(const Words& flags, const Words& variables = {}) {
  return containerOf(dry(kOnGpus, flags, variables).object("JobSet"));
}

// Between the wrapper's own first line and its last two.
inline std::string outputOf(const Words& container) {
  const std::string output = runProgram(container, {.timeout = kMinute}).output;
  const size_t start = output.find('\n') + 1;
  return output.substr(start, output.rfind("XPK End: ") - start);
}

}  // namespace muster::test
