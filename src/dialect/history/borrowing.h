#pragma once

#include <map>
#include <set>

#include "dialect/translate/queue_directory.h"

namespace muster::dialect {

// At each moment, the attempts that started last hold the part of a queue's use that is above its quota.
class Borrowing {
 public:
  struct QuotaKey {
    Symbol queueId;
    // These are Kueue's, with commas between them.
    Symbol flavors;
    bool tpus = false;

    auto operator<=>(const QuotaKey&) const = default;
  };
  // Each attempt has its own, which must stay where it is until a settle() finds that it holds nothing.
  struct Loan {
    // This is the attempt's start, and a tie-break.
    std::pair<Time, uint64_t> order;
    // This counts thousandths of a device.
    int64_t held = 0;
    double borrowedSeconds = 0;
  };

  explicit Borrowing(const QueueDirectory& queues) : queues_(queues) {}

  void change(const QuotaKey& key, Loan& loan, int64_t thousandths);
  // With no name, the quota of any queue may have changed.
  void noteQuotaChange(std::string_view queueName = {});
  // This brings the loans of the quotas that changed up to now.
  void settle(Time now);

 private:
  struct QuotaLoans {
    std::map<std::pair<Time, uint64_t>, Loan*> loans;
    int64_t held = 0;
    // Each has borrowed so many devices since `settled`.
    std::vector<std::pair<Loan*, double>> borrowers;
    Time settled = 0;
  };

  std::optional<double> quotaOf(const QuotaKey& key) const;

  const QueueDirectory& queues_;
  std::map<QuotaKey, QuotaLoans> byQuota_;
  std::set<QuotaKey> changed_;
};

}  // namespace muster::dialect
