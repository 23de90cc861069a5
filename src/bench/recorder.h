#pragma once

#include "base/hash_map.h"
#include "bench/result.h"
#include "bench/workload.h"

namespace muster::bench {

// Turns what the watches deliver into figures. Each time is the first at which a state was seen. It reads no clock.
class Recorder {
 public:
  explicit Recorder(const Workload& workload);

  // Jobs are submitted in order. `due` is when the schedule called for it, however late it left.
  void submitted(int job, Time due);
  void rejected(int job, const std::string& why);
  void seeJob(const manifest::Value& object, bool deleted, Time now);
  void seePod(const manifest::Value& object, bool deleted, Time now);
  void seeScheduledEvent(std::string_view podUid, Time now);

  // Jobs that are done, or never will be.
  int settled() const { return settled_; }
  int64_t podsCreated() const { return podsCreated_; }
  int64_t podsScheduled() const { return podsScheduled_; }
  int64_t podsWithEvent() const { return podsWithEvent_; }
  bool anyRejected() const { return !firstRejection_.empty(); }
  // Whether the watch on Jobs or the one on pods has yet to deliver what the other implies.
  bool watchesLag() const;

  // Waiting before `origin` is not counted, which matters for a backlog.
  void summarise(Result& result, Time origin, Time end) const;
  void summariseEvents(Result& result, Time origin) const;

 private:
  enum class State { Unsubmitted, Open, Done, Failed, Rejected };

  struct Job {
    State state = State::Unsubmitted;
    Time due = kNever;
    Time created = kNever;
    Time started = kNever;
    Time whole = kNever;
    Time completed = kNever;
    int podsCreated = 0;
    int podsScheduled = 0;
    int podsRunning = 0;
    int podsSucceeded = 0;
  };

  struct Pod {
    Time created = kNever;
    Time scheduled = kNever;
    Time running = kNever;
    Time succeeded = kNever;
    Time event = kNever;
  };

  std::optional<int> jobOf(const manifest::Value& object) const;
  void settle(Job& job, State state);
  void countJobs(Result& result) const;
  void addLatencies(Result& result, Time origin) const;

  const Workload& workload_;
  std::vector<Job> jobs_;
  // By UID.
  TextMap<Pod> pods_;
  int settled_ = 0;
  int64_t podsCreated_ = 0;
  int64_t podsScheduled_ = 0;
  int64_t podsWithEvent_ = 0;
  std::string firstRejection_;
};

}  // namespace muster::bench
