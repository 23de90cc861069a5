#include "dialect/kueue/past_use.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "dialect/core/fields.h"

namespace muster::dialect::kueue {
namespace {

using manifest::Value;

double perWholeUnit(std::string_view resource) { return resource == model::kCpu ? 1000 : 1; }

}  // namespace

FadingUse::FadingUse(const AdmissionFairSharingConfig& config, const Value& localQueue, Time now)
    : config_(config), asOf_(now), sampledAt_(now) {
  try {
    const Value& stored = localQueue["status"]["fairSharing"]["admissionFairSharingStatus"];
    const double left = 1 - fadeIn(std::max<Duration>(0, now - decodeTime(stored["lastUpdate"], now)));
    for (const auto& [resource, amount] : decodeResources(stored["consumedResources"])) {
      average_[resource.str()] = left * static_cast<double>(amount) / perWholeUnit(resource.view());
    }
  } catch (const InputError&) {
    average_.clear();
  }
  sampled_ = average_;
}

// This much time gives this weight to the present.
double FadingUse::fadeIn(Duration elapsed) const {
  return config_.usageHalfLife <= 0 ? 1 : 1 - std::exp2(-toSeconds(elapsed) / toSeconds(config_.usageHalfLife));
}

double FadingUse::weigh(const WholeUnits& amounts) const {
  const auto& weights = config_.resourceWeights;
  double sum = 0;
  for (const auto& [resource, amount] : amounts)
    sum += amount * (weights.contains(resource) ? weights.at(resource) : 1);
  return sum;
}

void FadingUse::add(WholeUnits& total, const model::Workload& workload, double factor) {
  for (size_t index = 0; index < workload.podSets.size(); ++index) {
    const model::PodSet& podSet = workload.podSets[index];
    const int pods = std::min(podSet.count - podSet.reclaimable,
                              workload.grant ? workload.grant->podSets[index].count : podSet.count);
    for (const auto& [resource, amount] : podSet.charge) {
      total[resource.str()] += factor * pods * static_cast<double>(amount) / perWholeUnit(resource.view());
    }
  }
}

void FadingUse::addPenalty(const model::Workload& admitted) {
  add(sampled_, admitted, fadeIn(config_.usageSamplingInterval));
  add(average_, admitted, fadeIn(config_.usageSamplingInterval));
}

double FadingUse::penaltyFor(const model::Workload& workload) const {
  WholeUnits penalty;
  add(penalty, workload, fadeIn(config_.usageSamplingInterval));
  return weigh(penalty);
}

void FadingUse::advance(Time now) {
  const double fade = fadeIn(now - asOf_);
  asOf_ = now;
  for (auto& [resource, amount] : average_) amount *= 1 - fade;
  for (const auto& [resource, amount] : held_) average_[resource] += amount * fade;
  held_.clear();
  if (now - sampledAt_ < config_.usageSamplingInterval) return;
  sampled_ = average_;
  sampledAt_ = now;
}

Time FadingUse::nextSample() const { return sampledAt_ + std::max(kSecond, config_.usageSamplingInterval); }

Value FadingUse::status() const {
  Value consumed = Value::object();
  for (const auto& [resource, amount] : sampled_)
    consumed.add(resource, encodeQuantity(resource, amount * perWholeUnit(resource)));
  return Value::object({{"weightedShare", 0},
                        {"admissionFairSharingStatus", Value::object({{"consumedResources", std::move(consumed)},
                                                                      {"lastUpdate", formatTimestamp(sampledAt_)}})}});
}

}  // namespace muster::dialect::kueue
