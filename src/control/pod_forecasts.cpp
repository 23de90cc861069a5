#include "control/pod_forecasts.h"

#include <algorithm>

#include "base/error.h"
#include "dialect/core/pod.h"
#include "dialect/core/requests.h"

namespace muster::control {
namespace {

using dialect::TrialVerdict;
using manifest::Value;

constexpr size_t kMostTrialsUnderWay = 16;
// What a refusal complains of is often mended within moments, such as a service account that came after its job.
constexpr Duration kRefusalKeptFor = 10 * kSecond;
constexpr Duration kTrialKeptFor = 5 * kMinute;

}  // namespace

PodForecasts::PodForecasts(const Options& options, Outbox& outbox) : triesPods_(options.triesPods), outbox_(outbox) {
  rules_.addsTolerations = options.addsTolerations;
}

PodForecasts::Forecast PodForecasts::foresee(const Symbol& namespaceName, const Value& podTemplate, const Value& owner,
                                             const Watcher& watcher) {
  Forecast forecast{.pod = podTemplate};
  try {
    forecast.pod = rules_.admit(namespaceName, podTemplate);
  } catch (const InputError& error) {
    return {.pod = podTemplate, .verdict = TrialVerdict::Refused, .why = error.what()};
  }
  if (!triesPods_ || !watcher) return forecast;

  const auto [found, added] = trials_.try_emplace({namespaceName, dialect::trialKeyOf(podTemplate)});
  TrialRecord& trial = found->second;
  trial.watchers.insert(watcher);
  if (added) {
    trial.pod = dialect::trialPodOf(podTemplate, owner);
    ++unanswered_;
    schedule(found->first, trial, 0);
  }
  forecast.awaited = !trial.result;
  if (!trial.result) return forecast;
  const model::Resources own = dialect::decodeRequests(forecast.pod);
  forecast = {dialect::withTrial(std::move(forecast.pod), *trial.result), trial.result->verdict, trial.result->why};
  for (const auto& [resource, amount] : dialect::decodeRequests(forecast.pod)) {
    if (model::amountOf(own, resource.view()) == 0) forecast.injected.push_back(resource);
  }
  return forecast;
}

void PodForecasts::schedule(const TrialKey& key, TrialRecord& trial, Time at) {
  due_.erase({std::exchange(trial.dueAt, at), key});
  if (at != kNever) due_.emplace(at, key);
}

// This stands in for the trials that fail, as all do in a namespace whose ResourceQuota is full.
void PodForecasts::learnFrom(const Value& sent, const Value& accepted) {
  const auto lacksTolerations = [](const Value& pod) {
    return !dialect::missingTolerations(*dialect::decodePod(pod).spec->needs).empty();
  };
  if (rules_.addsTolerations || !lacksTolerations(sent) || lacksTolerations(accepted)) return;
  rules_.addsTolerations = true;
  ++revision_;
}

void PodForecasts::answer(uint64_t id, int status, const Value& pod, std::string_view message) {
  const TrialKey key = underWay_.extract(id).mapped();
  TrialRecord& trial = trials_.at(key);
  dialect::TrialResult result;
  try {
    result = dialect::readTrial(status, pod, message);
    if (!pod.isNull()) learnFrom(trial.pod, pod);
  } catch (const InputError&) {
    // The real pods will report what is wrong with them.
    result = {};
  }
  if (trial.result && result.spec.isNull()) result.spec = trial.result->spec;
  const bool settled = result.verdict == TrialVerdict::Accepted || message.contains("cannot create resource");
  schedule(key, trial, now_ + (settled ? kTrialKeptFor : kRefusalKeptFor));
  unanswered_ -= trial.result ? 0 : 1;
  answered_ = true;
  if (trial.result == result) return;
  trial.result = std::move(result);
  for (const auto& weak : trial.watchers) {
    if (const Watcher watcher = weak.lock()) (*watcher)();
  }
}

void PodForecasts::observe(const ObjectRef& ref, const Value& object, Time /*arrival*/) {
  if (ref.kind->role != Role::Admission && ref.kind->role != Role::Namespace) return;
  if (ref.kind->name == "ResourceQuota") {
    changedQuotas_.insert(ref.namespaceName);
    QuotasByName& quotas = quotas_[ref.namespaceName];
    quotas.erase(ref.name);
    if (!object.isNull()) quotas.emplace(ref.name, object);
    if (quotas.empty()) quotas_.erase(ref.namespaceName);
    return;
  }
  const bool isRule = rules_.set(ref.kind->name, ref.namespaceName, ref.name, object);
  revision_ += isRule ? 1 : 0;
  if (!isRule && ref.kind->role != Role::Namespace) return;
  // A namespace's labels choose its policies and its webhooks.
  const Symbol changed = isRule ? ref.namespaceName : Symbol(ref.name);
  for (auto at = trials_.lower_bound({changed, ""}); at != trials_.end(); ++at) {
    if (!changed.empty() && at->first.first != changed) break;
    if (at->second.dueAt != kNever) schedule(at->first, at->second, 0);
  }
}

const PodForecasts::QuotasByName* PodForecasts::quotasIn(const Symbol& namespaceName) const {
  const auto found = quotas_.find(namespaceName);
  return found == quotas_.end() ? nullptr : &found->second;
}

void PodForecasts::prepare(Time now) {
  now_ = now;
  answered_ = false;
  while (!due_.empty() && due_.begin()->first <= now && underWay_.size() < kMostTrialsUnderWay) {
    const TrialKey key = due_.begin()->second;
    TrialRecord& trial = trials_.at(key);
    schedule(key, trial, kNever);
    std::erase_if(trial.watchers, [](const auto& watcher) { return watcher.expired(); });
    if (trial.watchers.empty()) {
      unanswered_ -= trial.result ? 0 : 1;
      trials_.erase(key);
      continue;
    }
    underWay_[++lastId_] = key;
    outbox_.ask({lastId_, key.first, trial.pod});
  }
}

Time PodForecasts::nextStep() const {
  if (answered_ || !changedQuotas_.empty()) return 0;
  return due_.empty() || underWay_.size() >= kMostTrialsUnderWay ? kNever : due_.begin()->first;
}

}  // namespace muster::control
