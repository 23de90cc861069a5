#include "control/jobset/lifecycle.h"

#include <algorithm>

namespace muster::control::jobset {
namespace {

using dialect::jobset::Child;
using dialect::jobset::ChildState;
using dialect::jobset::JobSet;
using manifest::Value;

// This is one look at a JobSet.
class JobSetPass {
 public:
  JobSetPass(const Value& object, const JobSet& set, const Children& children, const RankStates& ranks, Time now)
      : set_(set), children_(children), ranks_(ranks), draft_(object, set, children, now) {}

  JobSetMoves run() && {
    if (const std::optional<Time> ended = draft_.endedAt()) {
      tidy(*ended);
    } else {
      advance();
    }
    moves_.attempt = draft_.attempt();
    moves_.status = draft_.takeStatus();
    moves_.events = draft_.takeEvents();
    return std::move(moves_);
  }

 private:
  void tidy(Time ended);
  void advance();
  void startJobs(bool mayCreate);

  const JobSet& set_;
  const Children& children_;
  const RankStates& ranks_;
  dialect::jobset::StatusDraft draft_;
  JobSetMoves moves_;
};

void JobSetPass::tidy(Time ended) {
  for (const auto& [name, child] : children_) {
    if (draft_.isOwn(child) && child.state == ChildState::Unfinished && !child.deleting) moves_.remove.push_back(name);
  }
  moves_.expires = std::min(ended + set_.timeToLive, kNever);
}

// A suspended JobSet has its Jobs too, suspended, except for those that wait for others.
void JobSetPass::startJobs(bool mayCreate) {
  const auto isMet = [&](const dialect::jobset::Dependency& other) { return draft_.isMet(other); };
  const bool inOrder = set_.startsInOrder && !set_.suspended;
  bool waits = false;
  for (int role = 0; role < std::ssize(set_.roles) && !waits; ++role) {
    if (!std::ranges::all_of(set_.roles[role].dependencies, isMet)) continue;
    for (int index = 0; index < set_.roles[role].replicas; ++index) {
      const Child* child = draft_.currentChild(role, index);
      if (child == nullptr) {
        if (mayCreate && !children_.contains(set_.jobName(role, index))) moves_.create.push_back({role, index});
      } else if (!set_.suspended && child->suspended && child->state == ChildState::Unfinished && !child->deleting) {
        if (!child->stopping) moves_.resume.push_back({role, index});
      }
    }
    waits = inOrder && !draft_.hasStarted(role);
  }
  if (inOrder) draft_.noteStartup(waits);
}

void JobSetPass::advance() {
  bool hasOldJobs = false;
  for (const auto& [name, child] : children_) {
    if (!draft_.isOwn(child) || draft_.isCurrent(child)) continue;
    hasOldJobs = true;
    if (!child.deleting) moves_.remove.push_back(name);
  }
  if (draft_.applyPolicies() || (set_.restartsInPlace() && draft_.followRanks(ranks_))) return;

  moves_.goesOn = true;
  for (const auto& [name, child] : children_) {
    if (draft_.isCurrent(child) && child.state == ChildState::Stopped && !child.deleting) moves_.remove.push_back(name);
  }
  startJobs(!hasOldJobs || !set_.failurePolicy || !set_.failurePolicy->blocking);
  if (set_.suspended) {
    for (const auto& [name, child] : children_) {
      if (draft_.isCurrent(child) && child.state == ChildState::Unfinished && !child.suspended && !child.deleting)
        moves_.suspend.push_back(name);
    }
  }
  draft_.noteProgress();
}

}  // namespace

JobSetMoves nextMoves(const Value& object, const JobSet& set, const Children& children, const RankStates& ranks,
                      Time now) {
  return JobSetPass(object, set, children, ranks, now).run();
}

}  // namespace muster::control::jobset
