#include "launch/workload/request.h"

#include <re2/re2.h>

#include <algorithm>
#include <cstdlib>
#include <set>

#include "base/error.h"
#include "base/files.h"
#include "base/shell.h"
#include "base/strings.h"
#include "dialect/core/fields.h"
#include "fleet/spec.h"
#include "launch/cloud/names.h"
#include "launch/cloud/objects.h"
#include "launch/cloud/session.h"

namespace muster::launch {
namespace {

// Linux starts no program with a longer argument or variable.
constexpr size_t kLongestArgument = 128 * 1024 - 1;
// The length stands apart, since a counted repetition is slow to compile.
struct TextForm {
  TextForm(const char* expression, size_t most = kLongestArgument) noexcept : pattern(expression), longest(most) {}

  const char* pattern;
  size_t longest;
};
const TextForm kDnsLabel("[a-z0-9]([-a-z0-9]*[a-z0-9])?", 63);
const TextForm kDnsName("[a-z0-9]([-a-z0-9.]*[a-z0-9])?", 253);
constexpr std::string_view kNameInWords = "a name of a-z, 0-9 and -";
constexpr const char* kImageName = "[[:alnum:]][-[:alnum:]._/:@]*";
constexpr const char* kVariableName = "[A-Za-z_][-.A-Za-z0-9_]*";

bool hasForm(std::string_view text, const char* pattern) { return RE2::FullMatch(std::string(text), pattern); }

void checkForm(std::string_view flag, const std::string& text, const TextForm& wanted, std::string_view form) {
  if (!text.empty() && (text.size() > wanted.longest || !hasForm(text, wanted.pattern)))
    refuse("{} must be {}, not {}", flag, form, shellQuoted(text));
}

void checkForms(const WorkloadRequest& request) {
  if (request.containerName.empty()) refuse("--docker-name is empty");
  checkForm("--docker-name", request.containerName, kDnsLabel, kNameInWords);
  checkObjectName("--docker-image-pull-secret", request.image.pullSecret);
  checkImageReference("--docker-image", request.image.image);
  checkImageReference("--base-docker-image", request.image.base);
  checkForm("--image-registry", request.image.registry, kImageName, "a registry's address");
  checkImageReference("--server-image", request.pathways.serverImage);
  checkImageReference("--proxy-server-image", request.pathways.proxyImage);
  checkImageReference("--colocated-python-sidecar-image", request.pathways.sidecarImage);
  checkForm("--debug-dump-gcs", request.dumpBucket, "gs://.+", "gs://BUCKET/FOLDER");
  checkForm("--pathways-gcs-location", request.pathways.scratch, "gs://.+", "gs://BUCKET/FOLDER");
  checkForm("--ramdisk-directory", request.ramdisk, "/*[^/:][^:]*", "a folder's path");
}

std::vector<std::string> idleFlags(const WorkloadRequest& request) {
  std::vector<std::string> notes;
  const auto idle = [&](bool applies, std::string_view flag, std::string_view why) {
    if (applies) notes.push_back(fmt::format("note: {} has no effect {}", flag, why));
  };
  const bool gpu = request.device.isGpu();
  const bool pathways = request.pathways.enabled;
  idle(gpu && request.slices != 1, "--num-slices", "on GPUs; use --num-nodes");
  idle(!gpu && request.nodes != 1, "--num-nodes", "except on GPUs; use --num-slices");
  idle(gpu && request.containerName != WorkloadRequest().containerName, "--docker-name", "on GPUs");
  idle(request.stackTraces && (pathways || !request.device.isTpu()), "--deploy-stacktrace-sidecar",
       "except on TPUs without Pathways");
  idle(!pathways && !request.pathways.sidecarImage.empty(), "--colocated-python-sidecar-image", "without Pathways");
  idle(pathways && !request.restartCodes.empty(), "--restart-on-exit-codes",
       "with Pathways, where every code restarts");
  idle(request.multiTierCheckpoints && request.ramdisk.empty(), "--mtc-enabled", "without --ramdisk-directory");
  idle(!request.tensorboard && !request.experiment.empty(), "--experiment-name", "without --use-vertex-tensorboard");
  idle(request.pathways.headless && !request.command.empty(), "--command", "with --headless");
  idle(request.pathways.headless && !request.environment.empty(), "--env", "with --headless");
  idle(request.pathways.headless && !request.storages.empty(), "--storage", "with --headless");
  return notes;
}

Variable parseEnvironmentLine(std::string_view text, int line) {
  if (text.starts_with("export ")) text.remove_prefix(text.find_first_not_of(' ', 6));
  const size_t equals = text.find('=');
  Variable variable{std::string(equals == std::string_view::npos ? trimmed(text) : text.substr(0, equals))};
  if (!hasForm(variable.name, kVariableName)) refuseAt(line, "expected NAME=VALUE or NAME, with no space before the =");
  const char* own = std::getenv(variable.name.c_str());
  if (equals != std::string_view::npos) {
    variable.value = text.substr(equals + 1);
  } else if (own != nullptr) {
    variable.value = own;
  } else {
    refuseAt(line, "{} has no value, here or in your environment", variable.name);
  }
  return variable;
}

}  // namespace

void checkContainerText(std::string_view what, std::string_view text, int line) {
  if (!isUtf8(text) || text.contains('\0')) refuseAt(line, "{} is not UTF-8 text", what);
  if (text.size() > kLongestArgument) refuseAt(line, "{} is longer than the 128 KiB that Linux allows", what);
}

void checkObjectName(std::string_view flag, const std::string& text) { checkForm(flag, text, kDnsName, kNameInWords); }

void checkImageReference(std::string_view flag, const std::string& text) {
  checkForm(flag, text, kImageName, "an image's name");
}

void checkTimeLimit(Duration limit) {
  if (limit == 0 || limit / kSecond > INT32_MAX) refuse("--time-limit must be more than 0, and less than 68 years");
}

void checkCommonFlags(const WorkloadRequest& request) {
  checkForm("--namespace", request.space, kDnsLabel, kNameInWords);
  checkObjectName("--queue", request.queue);
  checkObjectName("--priority", request.priority);
  if (request.scheduler != kTopologyScheduler) checkObjectName("--scheduler", request.scheduler);
  for (const Variable& annotation : request.annotations) {
    fleet::parseLabel(annotation.name + "=", "the key of --pod-annotation");
    checkContainerText("--pod-annotation " + annotation.name, annotation.value);
  }
  for (const Variable& variable : request.environment) {
    if (!hasForm(variable.name, kVariableName)) refuse("{} is not a variable's name", shellQuoted(variable.name));
    checkContainerText("the value of " + variable.name, variable.name + "=" + variable.value);
  }
}

std::vector<std::string> checkRequest(const WorkloadRequest& request) {
  checkName("workload", request.name);
  checkForms(request);
  checkCommonFlags(request);
  const PathwaysRequest& pathways = request.pathways;
  if (!pathways.headless && trimmed(request.command).empty())
    refuse("--command is required{}", pathways.enabled ? ", unless you give --headless" : "");
  if (pathways.enabled && !request.device.isTpu()) refuse("Pathways needs TPUs, and {} is none", request.device.name);
  if (pathways.elasticSlices > request.slices) refuse("--elastic-slices is more than --num-slices");
  if (request.scheduler == kTopologyScheduler && !request.device.isGpu())
    refuse("--scheduler {} is for GPUs", kTopologyScheduler);
  // A GPU pod also has the command as a variable.
  checkContainerText("--command", "COMMAND=" + request.command);
  checkContainerText("a flag's value", pathways.serverArguments + " " + pathways.proxyArguments + " " +
                                           pathways.workerArguments + " " + request.experiment);
  for (const Variable& variable : request.environment) {
    if (variable.name == "XLA_FLAGS" && !request.dumpBucket.empty())
      refuse("--debug-dump-gcs sets XLA_FLAGS, and so does your environment; drop one of them");
  }
  restartingCodes(request.restartCodes);
  return idleFlags(request);
}

Variable parseAssignment(std::string_view text, std::string_view flag) {
  const size_t equals = text.find('=');
  if (equals == std::string_view::npos || equals == 0) refuse("{} takes NAME=VALUE, not {}", flag, shellQuoted(text));
  return {std::string(text.substr(0, equals)), std::string(text.substr(equals + 1))};
}

std::vector<Variable> readEnvironmentFile(const std::string& path) {
  const std::string content = readFile(path);
  std::vector<Variable> variables;
  int line = 0;
  try {
    for (std::string_view text :
         split(std::string_view(content).substr(content.starts_with("\xEF\xBB\xBF") ? 3 : 0), '\n')) {
      checkContainerText("the line", text, ++line);
      if (text.ends_with('\r')) text.remove_suffix(1);
      if (text.contains('\r')) refuseAt(line, "the line holds a carriage return; save the file with LF or CRLF");
      if (trimmed(text).empty() || trimmed(text).starts_with('#')) continue;
      if (trimmed(text) == "export") refuseAt(line, "export needs a NAME");
      const Variable& variable =
          variables.emplace_back(parseEnvironmentLine(text.substr(text.find_first_not_of(" \t")), line));
      // A shell would drop these and docker keeps them, so the file does not say which is meant.
      if (text.contains('=') && hasForm(variable.value, R"(".*"|'.*'|\s.*|.*\s|.*\s#.*)"))
        tell(fmt::format("warning: {}:{}: {}'s value keeps its quotes, spaces and # as they stand", path, line,
                         variable.name));
    }
  } catch (const InputError& error) {
    throw error.inFile(path);
  }
  return variables;
}

std::vector<int> restartingCodes(std::string_view list) {
  std::set<int> codes;
  // torchrun exits with 1 however its worker ended, and so do the ranks that lose a peer.
  const std::string all = fmt::format("42,127-255,{}", list.empty() ? "1" : list);
  for (const std::string_view range : split(all, ',')) {
    const std::vector<std::string_view> ends = split(range, '-');
    const int first = dialect::parseInteger(trimmed(ends.front())).value_or(0);
    const int last = dialect::parseInteger(trimmed(ends.back())).value_or(0);
    if (ends.size() > 2 || first < 1 || last < first || last > 255)
      refuse("--restart-on-exit-codes takes codes from 1 to 255, as in 1,10-20; not {}", shellQuoted(range));
    for (int code = first; code <= last; ++code) codes.insert(code);
  }
  return {codes.begin(), codes.end()};
}

}  // namespace muster::launch
