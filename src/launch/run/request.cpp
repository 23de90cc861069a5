#include "launch/run/request.h"

#include <re2/re2.h>

#include <algorithm>
#include <cstdlib>

#include "base/certificates.h"
#include "base/error.h"
#include "base/quantity.h"
#include "base/shell.h"
#include "base/strings.h"
#include "base/text.h"
#include "dialect/core/fields.h"
#include "dialect/core/label_syntax.h"
#include "launch/cloud/names.h"
#include "launch/run/queue.h"

namespace muster::launch {

RunRequest::RunRequest() {
  common.queue.clear();
  common.priority.clear();
  common.containerName = "main";
  common.keepSeconds = 7 * 24 * 3600;
}

GpuRequest parseGpus(std::string_view text, std::string_view what) {
  const size_t colon = text.rfind(':');
  const bool onlyModel =
      colon == std::string_view::npos && text.find_first_not_of("0123456789.-") != std::string_view::npos;
  const std::string_view model = colon == std::string_view::npos && !onlyModel ? "" : trimmed(text.substr(0, colon));
  const int count = onlyModel ? 1 : dialect::parseInteger(trimmed(text.substr(colon + 1))).value_or(-1);
  if (count < 0 || count > 1024 || (count == 0 && !model.empty()) ||
      model.find_first_of(":,") != std::string_view::npos)
    refuse("{} must be a whole number of GPUs, or one model and a number, as in H100:2; not {:.100}", what,
           shellQuoted(text));
  return {std::string(model), count};
}

std::string parseCpus(std::string_view text, std::string_view what) {
  if (!RE2::FullMatch(std::string(text), R"([0-9.]+m?)") || parseMilliQuantity(text).value_or(0) <= 0)
    refuse("{} must be a number of CPUs, such as 8 or 0.5; not {:.100}", what, shellQuoted(text));
  return std::string(text);
}

// Slurm and SkyPilot count in powers of 1,024 however the unit is spelt. To Kubernetes, 512m would be half a byte.
std::string parseMemory(std::string_view text, std::string_view what) {
  std::string number;
  std::string unit;
  const bool matches = RE2::FullMatch(lowerCase(text), R"(([0-9.]+) ?([kmgt])i?b?)", &number, &unit);
  const std::string quantity = matches ? fmt::format("{}{}i", number, static_cast<char>(std::toupper(unit[0]))) : "";
  if (!matches || parseQuantity(quantity).value_or(0) <= 0)
    refuse("{} must be a size with its unit, such as 64G or 512M; not {:.100}", what, shellQuoted(text));
  return quantity;
}

VolumeRequest parseVolume(std::string_view text) {
  VolumeRequest volume;
  std::string mode;
  if (!RE2::FullMatch(std::string(text), R"((?:(pvc|secret|configmap)/)?([a-z0-9][-a-z0-9.]*):(/[^:]+)(?::(ro|rw))?)",
                      &volume.kind, &volume.name, &volume.path, &mode)) {
    refuse(
        "--volume must be CLAIM:/PATH, secret/NAME:/PATH or configmap/NAME:/PATH, with :ro after it if you like; not "
        "{:.200}. To send a folder of your own, use --workdir",
        shellQuoted(text));
  }
  if (volume.kind.empty()) volume.kind = "pvc";
  volume.readOnly = mode == "ro";
  return volume;
}

Variable parseVariable(std::string_view text) {
  if (text.contains('=')) return parseAssignment(text, "--env");
  const std::string name(text);
  const char* own = std::getenv(name.c_str());
  if (own == nullptr) refuse("--env {} has no value, here or in your environment", shellQuoted(name));
  return {name, own};
}

std::string commandLineOf(const std::vector<std::string>& words) {
  return words.size() == 1 ? words.front() : shellLine(words);
}

std::string jobNameFrom(std::string_view text) {
  std::string name = lowerCase(text);
  RE2::GlobalReplace(&name, RE2("[^a-z0-9]+", RE2::Latin1), "-");
  name.erase(0, name.find_first_not_of('-'));
  if (name.empty() || std::isdigit(name.front()) != 0) name.insert(0, "job-");
  name.resize(std::min(name.size(), kLongestRunName));
  if (name.ends_with('-')) name.pop_back();
  return name;
}

std::string jobNameFor(const std::string& commandLine) {
  std::string stem;
  if (!RE2::PartialMatch(commandLine, R"(([-\w]+)\.(?:py|sh)\b)", &stem))
    RE2::PartialMatch(commandLine, R"(^\W*(?:\S*/)?([-\w]+))", &stem);
  return jobNameFrom(stem.substr(0, 20)) + "-" + randomHex(3);
}

void checkRunRequest(const RunRequest& request) {
  const WorkloadRequest& common = request.common;
  if (trimmed(common.command).empty()) refuse("give a command after --, as in: muster run --gpus 1 -- nvidia-smi");
  checkName("job", common.name, kLongestRunName);
  checkImageReference("--image", common.image.image);
  checkObjectName("--image-pull-secret", common.image.pullSecret);
  checkCommonFlags(common);
  parseQueue(request.queue.value_or(""));
  checkContainerText("the command", common.command + request.setup);
  if (!request.sameLabel.empty() && !dialect::isLabelKey(request.sameLabel))
    refuse("--same must be the key of a node label, not {}", shellQuoted(request.sameLabel));
  if (!request.notify.empty() && !RE2::FullMatch(request.notify, "https?://[[:graph:]]+"))
    refuse("--notify must be a URL that starts with https:// or http://");
  if (request.interactive && common.maxRestarts > 0) refuse("a shell cannot restart, so -i excludes --max-restarts");
  if (request.interactive && request.fromSkyPilot)
    refuse("-i excludes -f. Run the task, and then use `muster exec -it`");
  if (request.array.empty()) return;
  parseArray(request.array);
  if (request.interactive) refuse("-i excludes --array");
  if (common.nodes > 1 || !request.sameLabel.empty())
    refuse("each task of an array is one pod, so --array excludes --nodes and --same");
}

}  // namespace muster::launch
