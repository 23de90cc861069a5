#pragma once

#include <map>
#include <set>

#include "control/queue_index.h"

namespace muster::control::history {

// Who holds the part of a queue's use that is above its quota: at each moment, the attempts that started last.
class Borrowing {
 public:
  struct Account {
    Symbol queueId;
    // Kueue's, with commas between them.
    Symbol flavors;
    bool tpus = false;

    auto operator<=>(const Account&) const = default;
  };
  // One attempt's. It must stay where it is until a settle() finds that it holds nothing.
  struct Loan {
    // The attempt's start, and a tie-break.
    std::pair<Time, uint64_t> order;
    // In thousandths.
    int64_t held = 0;
    double borrowedSeconds = 0;
  };

  explicit Borrowing(const QueueIndex& queues) : queues_(queues) {}

  void change(const Account& account, Loan& loan, int64_t thousandths);
  // With no name, the quota of any queue may have changed.
  void noteQuotaChange(std::string_view queueName = {});
  // Brings the loans of the accounts that changed up to now.
  void settle(Time now);

 private:
  struct Ledger {
    std::map<std::pair<Time, uint64_t>, Loan*> loans;
    int64_t held = 0;
    // How many each has borrowed since `settled`.
    std::vector<std::pair<Loan*, double>> borrowers;
    Time settled = 0;
  };

  std::optional<double> quotaOf(const Account& account) const;

  const QueueIndex& queues_;
  std::map<Account, Ledger> ledgers_;
  std::set<Account> changed_;
};

}  // namespace muster::control::history
