#include "dialect/history/borrowing.h"

#include <algorithm>
#include <ranges>

#include "base/strings.h"

namespace muster::dialect {

void Borrowing::change(const QuotaKey& key, Loan& loan, int64_t thousandths) {
  if (thousandths == 0) return;
  loan.held += thousandths;
  if (key.queueId.empty()) return;
  QuotaLoans& lent = byQuota_[key];
  lent.held += thousandths;
  if (loan.held > 0) {
    lent.loans.emplace(loan.order, &loan);
  } else {
    lent.loans.erase(loan.order);
  }
  changed_.insert(key);
}

void Borrowing::noteQuotaChange(std::string_view queueName) {
  for (const auto& [key, lent] : byQuota_) {
    if (queueName.empty() || queueNameOf(key.queueId) == queueName) changed_.insert(key);
  }
}

// The quota is absent while the queue is unknown, as Kueue's are to a standby.
std::optional<double> Borrowing::quotaOf(const QuotaKey& key) const {
  const CheckedQueue* entry = queues_.find(key.queueId);
  if (entry == nullptr) return std::nullopt;
  const model::Queue& queue = entry->spec.queue;
  if (!queue.admission) {
    const auto stated =
        std::ranges::find(queue.allowances, Symbol(key.tpus ? model::kTpu : model::kGpu), &model::Allowance::resource);
    return stated == queue.allowances.end() || queue.shareIsGuaranteed ? model::kUnlimited : stated->quota;
  }
  const std::vector<std::string_view> flavors = split(key.flavors.view(), ',');
  std::optional<double> nominal;
  for (const model::FlavorQuota& quota : queue.admission->quotas) {
    const std::string_view resource = quota.resource.view();
    const bool counts = key.tpus ? resource == model::kTpu : resource == model::kGpu || resource == model::kAmdGpu;
    if (counts && std::ranges::count(flavors, quota.flavor.view()) > 0)
      nominal = nominal.value_or(0) + static_cast<double>(quota.nominal);
  }
  return nominal.value_or(model::kUnlimited);
}

void Borrowing::settle(Time now) {
  for (const QuotaKey& key : std::exchange(changed_, {})) {
    QuotaLoans& lent = byQuota_.at(key);
    for (const auto& [loan, amount] : std::exchange(lent.borrowers, {}))
      loan->borrowedSeconds += amount * toSeconds(now - lent.settled);
    const std::optional<double> quota = quotaOf(key);
    if (lent.loans.empty()) {
      byQuota_.erase(key);
    } else if (quota) {
      double excess = static_cast<double>(lent.held) / model::kWholeDevice - *quota;
      for (const auto& [order, loan] : lent.loans | std::views::reverse) {
        if (excess <= 0) break;
        const double amount = std::min(excess, static_cast<double>(loan->held) / model::kWholeDevice);
        excess -= amount;
        lent.borrowers.emplace_back(loan, amount);
        // One that is found running is taken to have borrowed as much from its start.
        if (order.first > lent.settled)
          loan->borrowedSeconds += amount * toSeconds(std::max<Duration>(now - order.first, 0));
      }
      lent.settled = now;
    }
  }
}

}  // namespace muster::dialect
