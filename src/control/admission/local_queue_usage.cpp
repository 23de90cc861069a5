#include "control/admission/local_queue_usage.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "control/timed_engine.h"
#include "dialect/core/fields.h"

namespace muster::control::admission {
namespace {

using manifest::Value;

double perWholeUnit(std::string_view resource) { return resource == model::kCpu ? 1000 : 1; }

void addAmounts(LocalQueueUsage::WholeUnits& total, const LocalQueueUsage::WholeUnits& more, double factor = 1) {
  for (const auto& [resource, amount] : more) total[resource] += amount * factor;
}

}  // namespace

// This much time gives this weight to the present.
double LocalQueueUsage::fadeIn(Duration elapsed) const {
  const Duration halfLife = catalog_.config().admissionFairSharing->usageHalfLife;
  return halfLife <= 0 ? 1 : 1 - std::exp2(-toSeconds(elapsed) / toSeconds(halfLife));
}

double LocalQueueUsage::weigh(const WholeUnits& amounts) const {
  const auto& weights = catalog_.config().admissionFairSharing->resourceWeights;
  double sum = 0;
  for (const auto& [resource, amount] : amounts)
    sum += amount * (weights.contains(resource) ? weights.at(resource) : 1);
  return sum;
}

LocalQueueUsage::WholeUnits LocalQueueUsage::demandOf(const TrackedWorkload& tracked, double factor) const {
  const model::Workload& workload = engine_.untimed().workload(tracked.id);
  WholeUnits demand;
  for (size_t index = 0; index < workload.podSets.size(); ++index) {
    const model::PodSet& podSet = workload.podSets[index];
    const int pods = std::min(podSet.count - podSet.reclaimable,
                              workload.grant ? workload.grant->podSets[index].count : podSet.count);
    for (const auto& [resource, amount] : podSet.charge) {
      demand[resource.str()] += factor * pods * static_cast<double>(amount) / perWholeUnit(resource.view());
    }
  }
  return demand;
}

LocalQueueUsage::Averages* LocalQueueUsage::recordFor(const TrackedWorkload& tracked, Time now) {
  const kueue::ListedQueue* queue = kueue::findByName(catalog_.clusterQueues, tracked.clusterQueue.view());
  const kueue::ListedLocalQueue* local = catalog_.localQueue(tracked.namespaceName, tracked.localQueue.view());
  if (tracked.id == model::kNone || queue == nullptr || !queue->spec.ordersByUsage || local == nullptr) return nullptr;
  const auto [found, added] =
      records_.try_emplace({tracked.namespaceName, local->id.name}, Averages{.asOf = now, .sampledAt = now});
  Averages& record = found->second;
  if (!added) return &record;
  try {
    const Value& stored = local->object["status"]["fairSharing"]["admissionFairSharingStatus"];
    const double left = 1 - fadeIn(std::max<Duration>(0, now - dialect::decodeTime(stored["lastUpdate"], now)));
    for (const auto& [resource, amount] : dialect::decodeResources(stored["consumedResources"])) {
      record.average[resource.str()] = left * static_cast<double>(amount) / perWholeUnit(resource.view());
    }
  } catch (const InputError&) {
    record.average.clear();
  }
  record.sampled = record.average;
  return &record;
}

void LocalQueueUsage::noteAdmission(const TrackedWorkload& tracked) {
  const auto found = records_.find({tracked.namespaceName, tracked.localQueue.str()});
  if (found == records_.end()) return;
  const double penalty = fadeIn(catalog_.config().admissionFairSharing->usageSamplingInterval);
  addAmounts(found->second.sampled, demandOf(tracked, penalty));
  addAmounts(found->second.average, demandOf(tracked, penalty));
}

void LocalQueueUsage::update(Time now) {
  const auto& config = catalog_.config().admissionFairSharing;
  if (!config) return;
  std::map<const Averages*, std::vector<TrackedWorkload*>> members;
  for (auto& [key, tracked] : index_.all()) {
    if (const Averages* record = recordFor(tracked, now)) members[record].push_back(&tracked);
  }
  std::erase_if(records_,
                [&](const auto& it) { return catalog_.localQueue(it.first.first, it.first.second) == nullptr; });
  next_ = kNever;
  for (auto& [key, record] : records_) {
    const double fade = fadeIn(now - std::exchange(record.asOf, now));
    for (auto& [resource, amount] : record.average) amount *= 1 - fade;
    addAmounts(record.average, std::exchange(record.held, {}), fade);
    for (const TrackedWorkload* tracked : members[&record]) {
      if (tracked->stage == Queueing::Stage::Admitted) addAmounts(record.held, demandOf(*tracked, 1));
    }
    if (now - record.sampledAt >= config->usageSamplingInterval) {
      record.sampled = record.average;
      record.sampledAt = now;
    }
    next_ = std::min(next_, record.sampledAt + std::max(kSecond, config->usageSamplingInterval));
    rank(key, record, members[&record]);
  }
}

// Each waiting Workload also bears the penalties of those before it, so that queues take turns within one decision.
void LocalQueueUsage::rank(const WorkloadKey& key, const Averages& record, std::vector<TrackedWorkload*>& workloads) {
  std::ranges::sort(workloads, {}, [&](const TrackedWorkload* tracked) {
    const model::Workload& workload = engine_.untimed().workload(tracked->id);
    return std::tuple(workload.waiting && !workload.grant, -int64_t{workload.priority}, workload.queued,
                      tracked->serial);
  });
  const double weight = std::max(catalog_.localQueue(key.first, key.second)->spec.weight, 1e-9);
  const double penalty = fadeIn(catalog_.config().admissionFairSharing->usageSamplingInterval);
  double usage = weigh(record.sampled);
  for (TrackedWorkload* tracked : workloads) {
    const model::Workload& known = engine_.untimed().workload(tracked->id);
    const double precedence = usage / weight;
    if (known.waiting && !known.grant) usage += weigh(demandOf(*tracked, penalty));
    if (std::abs(precedence - known.precedence) <= 1e-9 * precedence) continue;
    model::Workload changed = known;
    changed.precedence = tracked->precedence = precedence;
    engine_->updateWorkload(tracked->id, std::move(changed));
  }
}

Value LocalQueueUsage::statusOf(const WorkloadKey& localQueue) const {
  const auto found = records_.find(localQueue);
  if (found == records_.end()) return {};
  Value consumed = Value::object();
  for (const auto& [resource, amount] : found->second.sampled) {
    consumed.add(resource, dialect::encodeQuantity(resource, amount * perWholeUnit(resource)));
  }
  return Value::object(
      {{"weightedShare", 0},
       {"admissionFairSharingStatus", Value::object({{"consumedResources", std::move(consumed)},
                                                     {"lastUpdate", formatTimestamp(found->second.sampledAt)}})}});
}

}  // namespace muster::control::admission
