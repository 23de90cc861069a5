#include "engine/quota/divide.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace muster::engine {
namespace {

constexpr double kRoundingSlack = 1e-9;

struct Suitor {
  Contender* queue;
  double weight = 0;
  // The last offer lost this much to rounding.
  double fraction = 0;

  double unmet() const { return queue->demand - queue->share; }
};

// Offers what is left by weight. It returns whether some queue needed less than its offer, so that another round is
// due.
bool offerRound(double& left, double unit, double usageWeight, std::span<Suitor> suitors) {
  double stated = 0;
  for (const Suitor& suitor : suitors) stated += suitor.unmet() > 0 ? suitor.queue->weight : 0;
  double total = 0;
  for (Suitor& suitor : suitors) {
    const double part = suitor.unmet() > 0 ? suitor.queue->weight / stated : 0;
    suitor.weight = std::max(0.0, part + usageWeight * (part - suitor.queue->pastUse));
    total += suitor.weight;
  }
  const double onOffer = left;
  bool again = false;
  for (Suitor& suitor : suitors) {
    if (suitor.weight == 0) continue;
    const double offer = onOffer * suitor.weight / total;
    if (suitor.unmet() <= offer) {
      again |= suitor.unmet() < offer;
      left -= suitor.unmet();
      suitor.queue->share = suitor.queue->demand;
      continue;
    }
    const double whole = std::floor(offer / unit + kRoundingSlack) * unit;
    if (offer - whole > kRoundingSlack * unit) suitor.fraction = offer - whole;
    suitor.queue->share += whole;
    left -= whole;
  }
  return again;
}

}  // namespace

void divide(double amount, double unit, double usageWeight, std::span<Contender> contenders) {
  double left = amount;
  std::vector<Suitor> suitors;
  for (Contender& queue : contenders) {
    queue.share = std::min(std::isinf(queue.quota) ? amount : queue.quota, queue.demand);
    left -= queue.share;
    if (queue.share < queue.demand && queue.weight > 0) suitors.push_back({&queue});
  }
  const auto priority = [](const Suitor& suitor) { return suitor.queue->priority; };
  std::ranges::stable_sort(suitors, std::greater(), priority);

  // Each priority takes its rounding remainders before the next sees any.
  for (auto first = suitors.begin(); first != suitors.end() && left > 0;) {
    const std::span peers(first,
                          std::ranges::upper_bound(first, suitors.end(), priority(*first), std::greater(), priority));
    first += std::ssize(peers);
    while (left > 0 && offerRound(left, unit, usageWeight, peers)) {
    }
    std::ranges::stable_sort(peers, std::greater(), &Suitor::fraction);
    for (const Suitor& suitor : peers) {
      if (suitor.fraction == 0 || left <= 0) break;
      const double extra = std::min({unit, left, suitor.unmet()});
      suitor.queue->share += extra;
      left -= extra;
    }
  }
}

}  // namespace muster::engine
