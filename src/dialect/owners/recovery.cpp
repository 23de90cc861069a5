#include "dialect/owners/recovery.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/strings.h"
#include "dialect/core/fields.h"
#include "dialect/kueue/names.h"

namespace muster::dialect {
namespace {

constexpr std::string_view kOwnPrefix = "muster.dev/";
constexpr int kMostSpares = 1000;

// The beginning is enough, so that a misspelt one gets a notice.
bool isAboutRecovery(std::string_view key) {
  if (!key.starts_with(kOwnPrefix)) return false;
  key.remove_prefix(kOwnPrefix.size());
  return key.starts_with("checkpoint") || key.starts_with("replace-after") || key.starts_with("spares") ||
         key.starts_with("start-up");
}

// The first toleration that matches decides. The API server adds those for a silent node to a pod that has none.
Duration patienceWithTaint(const PodSpec& spec, const model::Taint& taint) {
  constexpr Duration kDefaultPatience = 5 * kMinute;
  for (const auto& [toleration, patience] : spec.timedTolerations) {
    if (toleration.tolerates(taint)) return patience;
  }
  const auto tolerates = [&](const model::Toleration& it) { return it.tolerates(taint); };
  if (std::ranges::any_of(spec.needs->nodes.tolerations, tolerates)) return kNever;
  const std::string_view key = taint.key.view();
  return key == model::kUnreachableTaint || key == model::kNotReadyTaint ? kDefaultPatience : 0;
}

}  // namespace

bool statesRecovery(const model::Labels& annotations) {
  return std::ranges::any_of(annotations, [](const model::Label& it) { return isAboutRecovery(it.key.view()); });
}

void RecoveryReader::add(const model::Labels& annotations) {
  for (const auto& [key, value] : annotations) {
    if (!isAboutRecovery(key.view())) continue;
    found_ = true;
    const std::string_view wanted = read(key.view().substr(kOwnPrefix.size()), trimmed(value.view()));
    if (!wanted.empty())
      notice_ = fmt::format("annotation {} has no effect: \"{:.60}\" is not {}", key.view(), value.view(), wanted);
  }
}

std::string_view RecoveryReader::read(std::string_view key, std::string_view text) {
  const Duration duration = parseDuration(text).value_or(-1);
  if (key == "replace-after") {
    if (lowerCase(text) == "never") {
      recovery_.heals = false;
      return {};
    }
    if (duration < 0) return "a duration such as 30s, or never";
    recovery_.replaceAfter = duration;
  } else if (key == "spares") {
    const int spares = parseInteger(text).value_or(-1);
    if (spares < 0 || spares > kMostSpares) return "a whole number from 0 to 1000";
    recovery_.spares = spares;
  } else if (key == "checkpoint-every") {
    if (duration <= 0) return "a duration above 0, such as 30m";
    recovery_.checkpointEvery = duration;
  } else if (key == "checkpointed-at") {
    const std::optional<Time> time = parseTimestamp(text);
    if (!time) return "a time such as 2030-01-31T18:00:00Z";
    recovery_.checkpointedAt = std::max(recovery_.checkpointedAt, *time);
  } else if (key == "start-up") {
    if (duration < 0) return "a duration such as 5m";
    recovery_.startUp = duration;
  } else {
    return "for an annotation that muster knows";
  }
  return {};
}

Time toleratedUntil(const PodSpec& spec, const model::Node& node, Time since) {
  Time until = kNever;
  for (const model::Taint& taint : node.taints) {
    if (taint.effect == model::TaintEffect::NoExecute)
      until = std::min(until, std::max(taint.added, since) + patienceWithTaint(spec, taint));
  }
  return until;
}

Cohesion cohesionOf(OwnerChain owners) {
  Cohesion cohesion = Cohesion::Always;
  for (const Owner* owner : owners) {
    const JobKind& kind = *owner->kind;
    if (owner->podsAreSeparate) return Cohesion::Separate;
    if (kind.isService()) cohesion = Cohesion::Separate;
    if (kind.grouping == Grouping::RayCluster || kind.grouping == Grouping::LeaderAndWorkers) return Cohesion::AtStart;
  }
  return cohesion;
}

bool mustRestartWhole(OwnerChain owners) {
  return !owners.empty() && owners.front()->failsWithItsPods && !owners.front()->podsAreSeparate;
}

bool mustNeverRunTwice(const Pod& pod) { return pod.owner.kind.view() == "StatefulSet"; }

bool forbidsForcedDeletion(const Pod& pod) {
  return lowerCase(trimmed(annotationOf(pod, kueue::kSafeToDeleteAnnotation))) == "false";
}

}  // namespace muster::dialect
