#include "engine/state/turnover.h"

#include <ranges>

namespace muster::engine {
namespace {

// At the default patience a period is 30 seconds, and the window an hour.
constexpr int kPeriodsPerPatience = 6;
constexpr int kWindowInPatiences = 20;
// One large job that ends says nothing about the next.
constexpr int kLeastPeriods = 8;
constexpr int kEnoughPeriods = 32;
constexpr size_t kMostEnds = 1 << 16;

}  // namespace

int64_t Turnover::periodOf(Time time) const {
  return time / std::max<Duration>(settings_.patience / kPeriodsPerPatience, 1);
}

void Turnover::notePeriod(Time at) {
  if (periods_.empty() || periodOf(periods_.back()) != periodOf(at)) periods_.push_back(at);
}

// A gang's pods on one node end together, and take one record.
void Turnover::noteEnd(NodeId node, double size) {
  if (ends_.empty() || ends_.back().at != kNever || ends_.back().node != node) ends_.push_back({kNever, node, 0});
  ends_.back().size += size;
}

void Turnover::suppose(Time at, NodeId node, double size) {
  ends_.push_back({at, node, size});
  notePeriod(at);
}

void Turnover::advance(Time now) {
  if (periodOf(now) != periodOf(now_)) rates_.clear();
  now_ = now;
  for (auto end = ends_.rbegin(); end != ends_.rend() && end->at == kNever; ++end) end->at = now;
  if (!ends_.empty() && ends_.back().at == now) notePeriod(now);
  const auto isOld = [&](Time at) { return (now - at) / kWindowInPatiences >= settings_.patience; };
  while (!ends_.empty() && (isOld(ends_.front().at) || ends_.size() > kMostEnds)) ends_.pop_front();
  while (!periods_.empty() && isOld(periods_.front())) periods_.pop_front();
}

bool Turnover::isSteady() const { return periods_.size() >= kLeastPeriods; }

double Turnover::rateOn(Filter& filter) {
  const Pool& pool = filter.pool();
  const auto [rate, added] = rates_.try_emplace(pool.serial());
  if (!added) return rate->second;
  double freed = 0;
  int periods = 0;
  Time oldest = kNever;
  for (const End& end : std::views::reverse(ends_)) {
    if (!pool.contains(end.node)) continue;
    if (periodOf(end.at) != periodOf(oldest) && ++periods > kEnoughPeriods) break;
    oldest = end.at;
    freed += end.size;
  }
  if (periods >= kLeastPeriods) rate->second = freed / toSeconds(now_ - oldest);
  return rate->second;
}

}  // namespace muster::engine
