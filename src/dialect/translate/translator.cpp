#include "dialect/translate/translator.h"

#include <algorithm>
#include <array>

#include "dialect/coscheduling/pod_group.h"
#include "dialect/kai/kai.h"
#include "dialect/volcano/volcano.h"

namespace muster::dialect {
namespace {

// These are in the order of Dialect.
constexpr std::array kTranslators{
    Translator{.dialect = Dialect::Core, .name = "core"},
    Translator{.dialect = Dialect::Kai,
               .name = "kai",
               .decodePodGroup = kai::decodePodGroup,
               .podGroupStatus = kai::podGroupStatus,
               .decodeQueue = kai::decodeQueue,
               .queueStatus = kai::queueStatus,
               .groupAnnotation = "pod-group-name",
               .preemptibilityField = "preemptibility"},
    Translator{.dialect = Dialect::Volcano,
               .name = "volcano",
               .decodePodGroup = volcano::decodePodGroup,
               .podGroupStatus = volcano::podGroupStatus,
               .decodeQueue = volcano::decodeQueue,
               .queueStatus = volcano::queueStatus,
               .groupAnnotation = "scheduling.k8s.io/group-name",
               .rootQueue = volcano::kRootQueue,
               .podGroupHasStatusSubresource = false,
               .podsWaitForPhase = true,
               .ordersPodsByPriority = true},
    Translator{.dialect = Dialect::Coscheduling,
               .name = "coscheduling",
               .decodePodGroup = coscheduling::decodePodGroup,
               .podGroupStatus = coscheduling::podGroupStatus,
               .ordersPodsByPriority = true},
    // Kueue's queues and Workloads have a life of their own, which admission leads.
    Translator{.dialect = Dialect::Kueue, .name = "kueue"},
};

}  // namespace

std::span<const Translator> translators() { return kTranslators; }

const Translator& translatorOf(Dialect dialect) { return kTranslators[static_cast<size_t>(dialect)]; }

const Translator* translatorNamed(std::string_view name) {
  const auto* found = std::ranges::find(kTranslators, name, &Translator::name);
  return found == kTranslators.end() ? nullptr : found;
}

manifest::Value patchTowards(const manifest::Value& wanted, const manifest::Value& seen, const manifest::Value& sent) {
  static const manifest::Value kNothing;
  const auto membersOf = [](const manifest::Value& value) -> const manifest::Value& {
    return value.isObject() ? value : kNothing;
  };
  manifest::Value patch = manifest::Value::object();
  for (const auto& [key, value] : wanted.members()) {
    if (value == seen[key] && value == sent[key]) continue;
    patch.add(key, value.isObject() ? patchTowards(value, membersOf(seen[key]), membersOf(sent[key])) : value);
  }
  for (const manifest::Value* before : {&seen, &sent}) {
    for (const auto& [key, value] : before->members()) {
      if (!value.isNull() && wanted[key].isNull()) patch.at(key) = {};
    }
  }
  return patch;
}

}  // namespace muster::dialect
