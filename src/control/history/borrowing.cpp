#include "control/history/borrowing.h"

#include <algorithm>
#include <ranges>

#include "base/strings.h"

namespace muster::control::history {

void Borrowing::change(const Account& account, Loan& loan, int64_t thousandths) {
  if (thousandths == 0) return;
  loan.held += thousandths;
  if (account.queueId.empty()) return;
  Ledger& ledger = ledgers_[account];
  ledger.held += thousandths;
  if (loan.held > 0) {
    ledger.loans.emplace(loan.order, &loan);
  } else {
    ledger.loans.erase(loan.order);
  }
  changed_.insert(account);
}

void Borrowing::noteQuotaChange(std::string_view queueName) {
  for (const auto& [account, ledger] : ledgers_) {
    if (queueName.empty() || queueNameOf(account.queueId) == queueName) changed_.insert(account);
  }
}

// Absent while the queue is unknown, as Kueue's are to a standby.
std::optional<double> Borrowing::quotaOf(const Account& account) const {
  const QueueEntry* entry = queues_.find(account.queueId);
  if (entry == nullptr) return std::nullopt;
  const model::Queue& queue = entry->spec.queue;
  if (!queue.admission) {
    const auto stated = std::ranges::find(queue.allowances, Symbol(account.tpus ? model::kTpu : model::kGpu),
                                          &model::Allowance::resource);
    return stated == queue.allowances.end() || queue.shareIsGuaranteed ? model::kUnlimited : stated->quota;
  }
  const std::vector<std::string_view> flavors = split(account.flavors.view(), ',');
  std::optional<double> nominal;
  for (const model::FlavorQuota& quota : queue.admission->quotas) {
    const std::string_view resource = quota.resource.view();
    const bool counts = account.tpus ? resource == model::kTpu : resource == model::kGpu || resource == model::kAmdGpu;
    if (counts && std::ranges::count(flavors, quota.flavor.view()) > 0)
      nominal = nominal.value_or(0) + static_cast<double>(quota.nominal);
  }
  return nominal.value_or(model::kUnlimited);
}

void Borrowing::settle(Time now) {
  for (const Account& account : std::exchange(changed_, {})) {
    Ledger& ledger = ledgers_.at(account);
    for (const auto& [loan, amount] : std::exchange(ledger.borrowers, {}))
      loan->borrowedSeconds += amount * toSeconds(now - ledger.settled);
    const std::optional<double> quota = quotaOf(account);
    if (ledger.loans.empty()) {
      ledgers_.erase(account);
    } else if (quota) {
      double excess = static_cast<double>(ledger.held) / model::kWholeDevice - *quota;
      for (const auto& [order, loan] : ledger.loans | std::views::reverse) {
        if (excess <= 0) break;
        const double amount = std::min(excess, static_cast<double>(loan->held) / model::kWholeDevice);
        excess -= amount;
        ledger.borrowers.emplace_back(loan, amount);
        // One that is found running is taken to have borrowed as much from its start.
        if (order.first > ledger.settled)
          loan->borrowedSeconds += amount * toSeconds(std::max<Duration>(now - order.first, 0));
      }
      ledger.settled = now;
    }
  }
}

}  // namespace muster::control::history
