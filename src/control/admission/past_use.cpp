#include "control/admission/past_use.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "control/timed_engine.h"
#include "dialect/core/fields.h"

namespace muster::control::admission {
namespace {

using manifest::Value;

double perWholeUnit(std::string_view resource) { return resource == model::kCpu ? 1000 : 1; }

void addAmounts(PastUse::Amounts& total, const PastUse::Amounts& more, double factor = 1) {
  for (const auto& [resource, amount] : more) total[resource] += amount * factor;
}

}  // namespace

// The weight that this much time gives to the present.
double PastUse::fadeIn(Duration elapsed) const {
  const Duration halfLife = desk_.catalogue.config().admissionFairSharing->usageHalfLife;
  return halfLife <= 0 ? 1 : 1 - std::exp2(-toSeconds(elapsed) / toSeconds(halfLife));
}

double PastUse::weigh(const Amounts& amounts) const {
  const auto& weights = desk_.catalogue.config().admissionFairSharing->resourceWeights;
  double sum = 0;
  for (const auto& [resource, amount] : amounts)
    sum += amount * (weights.contains(resource) ? weights.at(resource) : 1);
  return sum;
}

PastUse::Amounts PastUse::demandOf(const Entry& entry, double factor) const {
  const model::Workload& workload = desk_.context.engine.untimed().workload(entry.id);
  Amounts demand;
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

PastUse::Record* PastUse::recordFor(const Entry& entry, Time now) {
  const ListedQueue* queue = findByName(desk_.catalogue.clusterQueues, entry.clusterQueue.view());
  const ListedLocalQueue* local = desk_.catalogue.localQueue(entry.namespaceName, entry.localQueue.view());
  if (entry.id == model::kNone || queue == nullptr || !queue->spec.ordersByUsage || local == nullptr) return nullptr;
  const auto [found, added] =
      records_.try_emplace({entry.namespaceName, local->ref.name}, Record{.asOf = now, .sampledAt = now});
  Record& record = found->second;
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

void PastUse::noteAdmission(const Entry& entry) {
  const auto found = records_.find({entry.namespaceName, entry.localQueue.str()});
  if (found == records_.end()) return;
  const double penalty = fadeIn(desk_.catalogue.config().admissionFairSharing->usageSamplingInterval);
  addAmounts(found->second.sampled, demandOf(entry, penalty));
  addAmounts(found->second.average, demandOf(entry, penalty));
}

void PastUse::update(Time now) {
  const auto& config = desk_.catalogue.config().admissionFairSharing;
  if (!config) return;
  std::map<const Record*, std::vector<Entry*>> members;
  for (auto& [key, entry] : desk_.entries.all()) {
    if (const Record* record = recordFor(entry, now)) members[record].push_back(&entry);
  }
  std::erase_if(records_,
                [&](const auto& it) { return desk_.catalogue.localQueue(it.first.first, it.first.second) == nullptr; });
  next_ = kNever;
  for (auto& [key, record] : records_) {
    const double fade = fadeIn(now - std::exchange(record.asOf, now));
    for (auto& [resource, amount] : record.average) amount *= 1 - fade;
    addAmounts(record.average, std::exchange(record.held, {}), fade);
    for (const Entry* entry : members[&record]) {
      if (entry->stage == Queueing::Stage::Admitted) addAmounts(record.held, demandOf(*entry, 1));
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
void PastUse::rank(const Entries::Key& key, const Record& record, std::vector<Entry*>& entries) {
  TimedEngine& engine = desk_.context.engine;
  std::ranges::sort(entries, {}, [&](const Entry* entry) {
    const model::Workload& workload = engine.untimed().workload(entry->id);
    return std::tuple(workload.waiting && !workload.grant, -int64_t{workload.priority}, workload.queued, entry->serial);
  });
  const double weight = std::max(desk_.catalogue.localQueue(key.first, key.second)->spec.weight, 1e-9);
  const double penalty = fadeIn(desk_.catalogue.config().admissionFairSharing->usageSamplingInterval);
  double usage = weigh(record.sampled);
  for (Entry* entry : entries) {
    const model::Workload& known = engine.untimed().workload(entry->id);
    const double precedence = usage / weight;
    if (known.waiting && !known.grant) usage += weigh(demandOf(*entry, penalty));
    if (std::abs(precedence - known.precedence) <= 1e-9 * precedence) continue;
    model::Workload changed = known;
    changed.precedence = entry->precedence = precedence;
    engine->updateWorkload(entry->id, std::move(changed));
  }
}

Value PastUse::statusOf(const Entries::Key& localQueue) const {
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
