#pragma once

#include "control/admission/turn.h"

namespace muster::control::admission {

// Admission fair sharing: within a ClusterQueue that asks for it, the LocalQueue that has used least goes first.
class PastUse {
 public:
  // In whole units: cores, bytes, devices.
  using Amounts = std::map<std::string, double>;

  explicit PastUse(Desk& desk) : desk_(desk) {}

  void noteAdmission(const Entry& entry);
  // Gives each Workload its precedence. Call it after any turn, and at next().
  void update(Time now);
  Time next() const { return next_; }
  // For a LocalQueue's status.fairSharing; null if its use is not followed.
  manifest::Value statusOf(const Entries::Key& localQueue) const;

 private:
  struct Record {
    // A moving average of what it holds, and what it has held since `asOf`.
    Amounts average;
    Amounts held;
    Time asOf = 0;
    // The average at the last sample, plus the penalties of admissions since.
    Amounts sampled;
    Time sampledAt = 0;
  };

  Record* recordFor(const Entry& entry, Time now);
  Amounts demandOf(const Entry& entry, double factor) const;
  double fadeIn(Duration elapsed) const;
  double weigh(const Amounts& amounts) const;
  void rank(const Entries::Key& key, const Record& record, std::vector<Entry*>& entries);

  Desk& desk_;
  std::map<Entries::Key, Record> records_;
  Time next_ = kNever;
};

}  // namespace muster::control::admission
