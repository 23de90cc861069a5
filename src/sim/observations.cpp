#include "sim/observations.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>

namespace muster::sim {
namespace {

using manifest::Value;

// Kubernetes' controllers give the first reason, Kubeflow's the second and JobSet's the third.
bool reportsRefusal(std::string_view reason) {
  return reason == "FailedCreate" || reason == "FailedCreatePod" || reason == "JobCreationFailed";
}

// The API server's own checks name only quotas, accounts, classes and fields. A webhook or a policy may say anything.
std::string causeOfRefusal(const std::string& message) {
  static const RE2 kWebhook(R"((admission webhook "[^"]*" denied the request|failed calling webhook "[^"]*"))");
  static const RE2 kPolicy(R"((ValidatingAdmissionPolicy '[^']*'))");
  static const RE2 kOwnCheck(
      R"(is forbidden: (\[?(?:exceeded quota|failed quota|status unknown for quota|violates PodSecurity|)"
      R"(error looking up service account|no PriorityClass|pod rejected: RuntimeClass|)"
      R"((?:maximum|minimum) \S+ usage per|unable to create new content in namespace).*))");
  static const RE2 kInvalidField(R"(is invalid: \[?([^\s:]+: [A-Za-z ]+))");
  std::string cause;
  if (RE2::PartialMatch(message, kWebhook, &cause)) return cause;
  if (RE2::PartialMatch(message, kPolicy, &cause)) return cause + " denied the request";
  if (RE2::PartialMatch(message, kOwnCheck, &cause)) return cause;
  if (RE2::PartialMatch(message, kInvalidField, &cause)) return cause;
  return {};
}

std::string_view containerTrouble(std::string_view reason) {
  if (reason.contains("Image") || reason == "RegistryUnavailable") return "cannot pull its image";
  return reason == "CrashLoopBackOff" ? "keeps failing" : "cannot start";
}

// The kubelet's message quotes the image or a log, which a snapshot leaves out. Its reason alone is used.
std::optional<StalledPod> stallOf(const Value& pod) {
  const Value& status = pod["status"];
  const std::string_view phase = status["phase"].text();
  const std::string_view node = pod["spec"]["nodeName"].text();
  if (node.empty() || (phase != "Pending" && phase != "Running")) return std::nullopt;
  if (!pod["metadata"]["deletionTimestamp"].isNull()) return std::nullopt;
  const std::string_view name = pod["metadata"]["name"].text();
  for (const std::string_view list : {"initContainerStatuses", "containerStatuses"}) {
    for (const Value& container : status[list].items()) {
      const std::string_view reason = container["state"]["waiting"]["reason"].text();
      if (reason.empty() || reason == "ContainerCreating" || reason == "PodInitializing") continue;
      return StalledPod{.faulty = true,
                        .message = fmt::format("container {} of pod {} on node {} {} ({})", container["name"].text(),
                                               name, node, containerTrouble(reason), reason)};
    }
  }
  if (phase == "Running") return std::nullopt;
  return StalledPod{.message = fmt::format("node {} has yet to start the containers of pod {}", node, name)};
}

}  // namespace

std::optional<Value> asRefusalEvent(Value event) {
  if (!reportsRefusal(event["reason"].text())) return std::nullopt;
  event.at("message") = causeOfRefusal(std::string(event["message"].text()));
  event.at("lastTimestamp") = formatTimestamp(dialect::timeOfEvent(event));
  return event;
}

void Observations::note(const Value& object) {
  if (object["apiVersion"].text() != "v1") return;
  const std::string_view kind = object["kind"].text();
  if (kind == "Event") {
    const Value& about = object["involvedObject"];
    refusals_.push_back(
        {.namespaceName = about["namespace"].text(),
         .owner = {about["apiVersion"].text(), about["kind"].text(), about["name"].text(), about["uid"].text()},
         .at = dialect::timeOfEvent(object),
         .cause = std::string(object["message"].text())});
  } else if (kind == "Pod") {
    const Value& metadata = object["metadata"];
    if (std::optional<StalledPod> stall = stallOf(object))
      stalled_[fmt::format("{}/{}", metadata["namespace"].text(), metadata["name"].text())] = std::move(*stall);
  }
}

const StalledPod* Observations::stalled(const Symbol& namespaceName, std::string_view pod) const {
  if (stalled_.empty()) return nullptr;
  const auto found = stalled_.find(fmt::format("{}/{}", namespaceName.view(), pod));
  return found == stalled_.end() ? nullptr : &found->second;
}

}  // namespace muster::sim
