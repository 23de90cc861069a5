#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dialect/jobset/child_status.h"
#include "dialect/jobset/in_place.h"
#include "dialect/jobset/job_set.h"

namespace muster::dialect::jobset {

struct StatusEvent {
  bool warning = false;
  std::string reason;
  std::string message;
};

// A JobSet's next status, worked out from its Jobs and its policies. Its methods throw InputError.
class StatusDraft {
 public:
  // This counts the Jobs of the current attempt.
  StatusDraft(const manifest::Value& object, const JobSet& set, const Children& children, Time now);

  // This is the attempt that the stored status names, even if the draft begins the next.
  int attempt() const { return attempt_; }
  // A Job that an earlier JobSet of this name left behind is the garbage collector's.
  bool isOwn(const Child& child) const { return child.ownerUid.empty() || uid_.empty() || child.ownerUid == uid_; }
  bool isCurrent(const Child& child) const;
  const Child* currentChild(int role, int index) const;
  bool hasStarted(int role) const;
  bool isMet(const Dependency& dependency) const;
  // The result is absent unless the JobSet has ended, and is kNever if its condition does not say when.
  std::optional<Time> endedAt() const;

  // The result is true if the failure policy or the success policy ends this attempt.
  bool applyPolicies();
  // This is for a JobSet that restarts in place. The result is true if it has restarted too often, and so fails.
  bool followRanks(const RankStates& ranks);
  // This is for a JobSet that starts in order.
  void noteStartup(bool inProgress);
  // This is for a JobSet that goes on: it is suspended, or it runs and may have got over its restart.
  void noteProgress();

  manifest::Value takeStatus() { return std::move(status_); }
  std::vector<StatusEvent> takeEvents() { return std::move(events_); }

 private:
  struct JobCounts {
    int ready = 0;
    int succeeded = 0;
    int failed = 0;
    int active = 0;
    int suspended = 0;
  };
  struct FailedJob {
    int role = 0;
    int index = 0;
    std::string name;
    const Child* child = nullptr;
  };

  void countJobs();
  void setCondition(std::string_view type, bool holds, std::string_view reason, const std::string& message,
                    bool warning = false);
  void end(std::string_view state, std::string_view reason, const std::string& message);
  void handleFailure();
  int64_t countedRestarts() const;
  void countJobRestart(const FailedJob& job, std::string_view field);
  bool hasSucceeded() const;

  const manifest::Value& object_;
  const JobSet& set_;
  const Children& children_;
  std::string_view uid_;
  Time now_;
  std::vector<JobCounts> counts_;
  // The earliest comes first.
  std::vector<FailedJob> failures_;
  manifest::Value status_;
  int attempt_;
  bool hasJobRestarts_ = false;
  std::vector<StatusEvent> events_;
};

}  // namespace muster::dialect::jobset
