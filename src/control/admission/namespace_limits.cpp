#include "control/admission/namespace_limits.h"

#include <limits>

#include "control/pod_forecasts.h"
#include "control/timed_engine.h"

namespace muster::control::admission {

int NamespaceLimits::lowestAdmittedPriority(const Symbol& namespaceName) {
  const auto [found, added] = lowest_.try_emplace(namespaceName, std::numeric_limits<int>::max());
  if (!added) return found->second;
  for (const auto& [key, tracked] : index_.in(namespaceName)) {
    if (tracked.id == model::kNone) continue;
    const model::Workload& workload = context_.engine.untimed().workload(tracked.id);
    if (workload.grant) found->second = std::min(found->second, workload.priority);
  }
  return found->second;
}

QuotaShortage NamespaceLimits::shortageOf(const TrackedWorkload& tracked, int priority) {
  const PodForecasts::QuotasByName* quotas = context_.forecasts.quotasIn(tracked.namespaceName);
  if (quotas == nullptr || tracked.quotaCharges.empty()) return {};
  QuotaShortage shortage;
  for (const auto& [name, quota] : *quotas) {
    if (std::string why = quota.whyNever(tracked.quotaCharges); !why.empty()) return {std::move(why)};
    // A trial finds this too, and knows what webhooks add.
    for (const dialect::QuotaCharge& charge : tracked.quotaCharges) {
      std::string why = context_.options.triesPods ? "" : quota.whyIncomplete(charge);
      if (!why.empty()) return {std::move(why)};
    }
    if (shortage.why.empty()) shortage.why = quota.whyNotNow(tracked.quotaCharges);
  }
  shortage.evictionsMayEndIt = !shortage.why.empty() && lowestAdmittedPriority(tracked.namespaceName) < priority;
  return shortage;
}

void NamespaceLimits::update() {
  lowest_.clear();
  for (const Symbol& name : context_.forecasts.takeChangedQuotas()) {
    for (auto& [key, tracked] : index_.in(name)) {
      if (tracked.id == model::kNone || tracked.stage != Queueing::Stage::Waiting) continue;
      const int priority = context_.engine.untimed().workload(tracked.id).priority;
      if (!tracked.underQuota || shortageOf(tracked, priority) != tracked.shortage) index_.touch(tracked);
    }
  }
}

}  // namespace muster::control::admission
