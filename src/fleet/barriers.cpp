#include "fleet/barriers.h"

#include "dialect/jobset/job_set.h"

namespace muster::fleet {

void Barriers::start() {
  if (watch_) return;
  watch_.emplace(
      client_, kube::WatchOptions{.resource = {std::string(dialect::jobset::kApiVersion), "JobSet", "jobsets"}},
      kube::WatchHandlers{
          .onListStart = [this] { barriers_.clear(); },
          .onChanged = [this](const manifest::Value& jobSet) { observe(jobSet); },
          .onDeleted = [this](const manifest::Value& jobSet) { barriers_.erase(jobSet["metadata"]["uid"].text()); }});
}

void Barriers::observe(const manifest::Value& jobSet) {
  const std::string uid(jobSet["metadata"]["uid"].text());
  const dialect::jobset::Barrier barrier = dialect::jobset::barrierOf(jobSet);
  if (!barrier.applies) return void(barriers_.erase(uid));
  if (std::exchange(barriers_[uid], barrier) != barrier) onChange_(uid);
}

std::optional<int> Barriers::announcement(std::string_view jobSetUid, std::optional<int> attempt) const {
  const auto found = barriers_.find(jobSetUid);
  if (found == barriers_.end()) return std::nullopt;
  const int next = found->second.nextAttempt();
  return !attempt || (found->second.ends(*attempt) && next != *attempt) ? std::optional(next) : std::nullopt;
}

}  // namespace muster::fleet
