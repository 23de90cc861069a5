#include "engine/admit/waiting.h"

#include <algorithm>

#include "engine/fit/mix.h"

namespace muster::engine {

void Waiting::clear() {
  rows_.clear();
  filed_.clear();
  lackingRoom_.clear();
  queues_.assign(book_.cluster.queues.end(), {});
}

// It mixes addresses, so it may only be compared: nothing is ordered by it that decides.
uint64_t Waiting::sign(const WorkloadRecord& record) {
  const model::Workload& workload = record.spec;
  uint64_t signature = mix(1, record.queue, workload.priority, workload.placed, workload.timeLimit);
  const auto add = [&](const Symbol& text) { signature = mix(signature, hash_value(text)); };
  for (const model::PodSet& podSet : workload.podSets) {
    const model::Needs& needs = *podSet.needs;
    signature = mix(signature, reinterpret_cast<uintptr_t>(&needs), podSet.count, podSet.minCount, podSet.reclaimable,
                    podSet.jobSize, podSet.topology.unconstrained);
    for (const auto& [resource, amount] : podSet.charge) signature = mix(signature, hash_value(resource), amount);
    for (const auto& [level, size] : podSet.topology.slices) signature = mix(signature, hash_value(level), size);
    for (const Symbol& text :
         {podSet.topology.required, podSet.topology.preferred, podSet.topology.group, podSet.exclusiveLabel})
      add(text);
    // Labels bear on placement only through rules between pods.
    const bool hasRules = !needs.affinity.empty() || !needs.antiAffinity.empty() || !needs.spread.empty();
    if (!hasRules && !book_.cluster.rules.any()) continue;
    add(workload.namespaceName);
    for (const auto& [key, value] : podSet.labels ? *podSet.labels : model::Labels()) add(key), add(value);
  }
  return std::max<uint64_t>(signature, 1);
}

uint64_t Waiting::signatureOf(WorkloadId id) const { return id < std::ssize(filed_) ? filed_[id].signature : 0; }

void Waiting::list(const Row& row, bool add) {
  if (row.places.empty()) return;
  std::set<Place>& heads = row.parked ? queues_[row.queue].parked : queues_[row.queue].awake;
  if (add) {
    heads.insert(*row.places.begin());
  } else {
    heads.erase(*row.places.begin());
  }
}

void Waiting::file(WorkloadId id) {
  const WorkloadRecord& record = book_.workloads[id];
  const model::Workload& workload = record.spec;
  if (id >= std::ssize(filed_)) filed_.resize(id + 1);
  Filed& filed = filed_[id];
  filed = {sign(record), {workload.precedence, -int64_t{workload.priority}, workload.queued, workload.arrival, id}};
  Row& row = rows_[filed.signature];
  row.queue = record.queue;
  list(row, false);
  // An earlier one may preempt where the last could not.
  if (const auto entry = row.places.insert(filed.place).first; entry == row.places.begin()) {
    row.parked = false;
    lackingRoom_.erase(filed.signature);
  }
  list(row, true);
  queues_[row.queue].all.insert(filed.place);
}

void Waiting::unfile(WorkloadId id) {
  if (signatureOf(id) == 0) return;
  const Filed filed = std::exchange(filed_[id], {});
  Row& row = rows_.at(filed.signature);
  list(row, false);
  row.places.erase(filed.place);
  list(row, true);
  queues_[row.queue].all.erase(filed.place);
  if (!row.places.empty()) return;
  rows_.erase(filed.signature);
  lackingRoom_.erase(filed.signature);
}

WorkloadId Waiting::next(QueueId queue) const {
  return queues_[queue].awake.empty() ? kNone : queues_[queue].awake.begin()->id;
}

void Waiting::setParked(uint64_t signature, bool parked) {
  Row& row = rows_.at(signature);
  list(row, false);
  row.parked = parked;
  list(row, true);
  lackingRoom_.erase(signature);
}

void Waiting::park(WorkloadId id, bool lacksRoom) {
  setParked(filed_[id].signature, true);
  if (lacksRoom) lackingRoom_.insert(filed_[id].signature);
}

std::vector<WorkloadId> Waiting::parkedHeads(QueueId queue) const {
  std::vector<WorkloadId> heads;
  for (const Place& place : queues_[queue].parked) heads.push_back(place.id);
  return heads;
}

void Waiting::wake(QueueId queue) {
  const std::set<Place>& parked = queues_[queue].parked;
  while (!parked.empty()) setParked(filed_[parked.begin()->id].signature, false);
}

std::set<QueueId> Waiting::wakeForRoom(const std::function<bool(const WorkloadRecord&)>& helps) {
  std::set<QueueId> woken;
  for (const uint64_t signature : std::vector(lackingRoom_.begin(), lackingRoom_.end())) {
    const Row& row = rows_.at(signature);
    if (!helps(book_.workloads[row.places.begin()->id])) continue;
    woken.insert(row.queue);
    setParked(signature, false);
  }
  return woken;
}

}  // namespace muster::engine
