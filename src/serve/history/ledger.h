#pragma once

#include "dialect/history/progress.h"
#include "serve/history/archive.h"

namespace muster::serve {

// This carries the history on from where the last leader left it. That one counted all use up to a time, and this one
// counts only what pods used after it, so nothing counts twice however much both have seen. It does no I/O.
class HistoryLedger {
 public:
  // The head is null if there is none. This replica has watched the cluster since that time. This throws InputError.
  HistoryLedger(const manifest::Value& head, Time watchingSince, Time now);

  // Until the first advance(), this is the last leader's, or 0.
  Time countedUntil() const { return archive_.index.countedUntil; }
  // This returns whether anything but the time has changed.
  bool advance(std::vector<dialect::AttemptProgress> progress, Time now);
  // These are to be written in order. Each page is returned once.
  std::vector<manifest::Value> layOut();

 private:
  using Attempt = dialect::Attempt;
  // These are the namespace, the kind and the name.
  using GangKey = std::tuple<Symbol, Symbol, Symbol>;

  struct Running {
    Attempt record;
    // The last leader's record of it, if it had one.
    std::unique_ptr<Attempt> earlier;
    // These are by model.
    std::map<Symbol, dialect::Accelerators> held;
    // It had the first before this leader began to count, and the second since.
    dialect::DeviceSeconds before{};
    dialect::DeviceSeconds counted{};
    // The controller last said that it had borrowed so many seconds of GPUs and of TPUs.
    std::array<double, 2> borrowed{};
  };
  // The last leader listed this as running, and this one has yet to find it.
  struct Inherited {
    Attempt record;
    dialect::Accelerators held;
    // If it has gone, it went before a replica began to watch at this time.
    Time soughtSince = 0;
  };

  static GangKey keyOf(const Attempt& attempt) { return {attempt.namespaceName, attempt.kind, attempt.name}; }
  static Attempt recordOf(const Running& running, Time until);
  void take(dialect::AttemptProgress& progress, Time now);
  std::optional<Inherited> claim(const Attempt& attempt);
  bool isRecorded(const Attempt& attempt) const;
  void count(Running& running, const dialect::HoldChange& holding, Time until);
  void countBorrowed(Running& running, const std::array<double, 2>& more, Time at);
  Time guessEnd(Running& running, const dialect::Accelerators& lost, const Inherited& last);
  void close(const Attempt& record);

  HistoryArchive archive_;
  // The last leader counted until then.
  const Time takeover_;
  const bool inheritedAll_;
  // The last leader has recorded every attempt that ended before this.
  Time recordedUntil_ = 0;
  Time giveUpAt_ = kNever;
  std::multimap<GangKey, Inherited> inherited_;
  // The last leader's latest attempts ran in these periods.
  std::multimap<GangKey, dialect::Period> recorded_;
  // These are by serial, which is the order of their starts.
  std::map<uint64_t, Running> running_;
};

}  // namespace muster::serve
