#include "engine/explain/workload_explainer.h"

#include <algorithm>
#include <list>

#include "base/strings.h"
#include "base/text.h"
#include "engine/explain/adviser.h"
#include "engine/explain/holders.h"

namespace muster::engine {
namespace {

using model::Blocker;
using model::WaitReason;

model::Explanation waitsFor(WaitReason reason, std::string message) {
  model::Explanation explanation{.blocker = Blocker::Queue, .message = std::move(message), .reason = reason};
  if (reason == WaitReason::NoMatchingFlavor) explanation.blocker = Blocker::Constraint;
  if (reason == WaitReason::ExceedsMaxQuota || reason == WaitReason::Quota) explanation.blocker = Blocker::Quota;
  if (reason == WaitReason::Placement) explanation.blocker = Blocker::Capacity;
  if (reason == WaitReason::Victims) explanation.blocker = Blocker::HeldRoom;
  return explanation;
}

}  // namespace

model::Explanation WorkloadExplainer::explain(GangId id) {
  const GangRecord& gang = cluster_.gangs[id];
  const auto nameOf = [&](GangId other) -> const std::string& { return cluster_.gangs[other].spec.name; };
  if (!gang.asksForGrant()) return {};
  if (!cluster_.queues.byFlavor(gang.queue)) return waitsFor(WaitReason::Queue, "its queue is missing or invalid");
  if (!cluster_.queues[gang.queue].open)
    return waitsFor(WaitReason::Queue, fmt::format("queue {} is closed", cluster_.queues[gang.queue].spec.name));
  if (const GangId blocker = parts_.workloads.blocker(); blocker != kNone)
    return waitsFor(WaitReason::Blocked, fmt::format("waiting for the pods of {} to be ready", nameOf(blocker)));
  const auto holds = parts_.holds.of(id);
  if (!holds.empty() && !holds.front().reserved) {
    const auto stopping =
        std::ranges::count(cluster_.stoppingWorkloads, cluster_.ledger.topOf(gang.queue), [&](GangId it) {
          return cluster_.gangs[it].queue == kNone ? kRootQueue : cluster_.ledger.topOf(cluster_.gangs[it].queue);
        });
    if (stopping == 0 && holds.front().awaited.empty() && !cluster_.shrinkingWorkloads.empty())
      return waitsFor(WaitReason::Victims, "its quota and room are held; waiting for another workload to shrink");
    return waitsFor(WaitReason::Victims, fmt::format("its quota and room are held; waiting for {} to stop",
                                                     stopping > 0 ? counted(stopping, "workload")
                                                                  : counted(holds.front().awaited.size(), "pod")));
  }
  if (const GangId first = policy_.strictlyFirst(gang.queue); first != kNone && first != id)
    return waitsFor(WaitReason::Order, fmt::format("its queue is strictly in order, and {} is first", nameOf(first)));

  if (cachedAtVersion_ != cluster_.version) bySignature_.clear();
  const Line* line = parts_.waitList.lineOf(id);
  const uint64_t signature = line != nullptr ? line->signature : signatureOfWorkload(cluster_, id);
  if (!bySignature_.contains(signature)) bySignature_[signature] = diagnose(id);
  cachedAtVersion_ = cluster_.version;
  model::Explanation explanation = bySignature_[signature];
  if (!holds.empty() && !explanation.message.empty())
    explanation.message += "; what it needs is kept for it as other work ends";
  return explanation;
}

// Returns what quota has against each flavor that the workload might get.
std::vector<std::string> WorkloadExplainer::shortages(GangId id) {
  std::vector<std::string> notes;
  FlavorChooser(parts_, id, fullCounts(cluster_.gangs[id].workload->spec), &notes)
      .search(QuotaFit::Fits, [](const Assignment&, bool) { return false; });
  std::erase_if(notes, [](const std::string& note) { return !note.starts_with("insufficient"); });
  return notes;
}

model::Explanation WorkloadExplainer::explainRoom(const Proposal& proposal) {
  const Trial trial(cluster_);
  parts_.starter.liftReservationsOpenTo(proposal);
  return explainer_.explainSearch(proposal.placedGang(), *proposal.demand);
}

model::Explanation WorkloadExplainer::diagnose(GangId id) {
  std::vector<std::string> notes;
  FlavorChooser chooser(parts_, id, fullCounts(cluster_.gangs[id].workload->spec), &notes);
  const Assignment first = chooser.first();
  if (first.fit <= QuotaFit::NoVictims) return waitsFor(first.reason, joined(notes, "; "));
  const std::vector<KeptQuota> kept = policy_.keptFrom(cluster_.gangs[id].queue);
  AdmissionSearch search(parts_, id, kept);
  const Proposal proposal = search.proposalFor(first);
  const auto isPatient = [&] {
    const auto plan = cluster_.turnover.isSteady() ? AdmissionSearch(parts_, id, kept).planAdmission() : std::nullopt;
    return plan && !plan->victims.empty();
  };
  if (first.fit != QuotaFit::Fits) {
    if (proposal.demand != nullptr)
      notes.emplace_back(isPatient() ? kWaitsPatiently : "no preemption that is allowed would make room for its pods");
    return waitsFor(first.reason, joined(notes, "; "));
  }
  if (const GangId keeper = search.keeperAgainst(proposal, {}); keeper != kNone)
    return waitsFor(WaitReason::Order,
                    fmt::format("the free quota is kept for {}, which comes first", cluster_.gangs[keeper].spec.name));
  if (search.tryToStart(first)) return {};
  if (search.findRoom(proposal))
    return waitsFor(WaitReason::Placement, "it has quota, but the pods of one of its stages do not fit");

  const model::Explanation room = explainRoom(proposal);
  std::vector<std::string> names;
  for (const Symbol& flavor : first.flavors) {
    if (std::ranges::count(names, flavor.str()) == 0) names.push_back(flavor.str());
  }
  notes = shortages(id);
  // Where no node of this flavor could ever hold the pods, it is another flavor's quota that they wait for.
  const bool waitsForQuota = !notes.empty() && !search.couldEverFit(proposal);
  notes.push_back(notes.empty()
                      ? "it has quota, but its pods do not fit: " + room.message
                      : fmt::format("in flavor {} its pods do not fit: {}", joined(names, " and "), room.message));
  if (isPatient()) notes.emplace_back(kWaitsPatiently);
  model::Explanation explanation =
      waitsFor(waitsForQuota ? WaitReason::Quota : WaitReason::Placement, joined(notes, "; "));
  explanation.podsNeeded = room.podsNeeded;
  explanation.podsThatFit = room.podsThatFit;
  if (chooser.hasSeveralChoices() && !search.planAdmission() && search.ranOut()) {
    explanation.blocker = Blocker::SearchBudget;
    explanation.message += "; the search for other flavors ran out of steps";
  }
  return explanation;
}

// Returns the first flavors whose nodes could ever hold the pods or, failing that, the first that suit them at all.
Assignment WorkloadExplainer::likeliest(GangId id) {
  FlavorChooser chooser(parts_, id, fullCounts(cluster_.gangs[id].workload->spec));
  AdmissionSearch search(parts_, id);
  Assignment found;
  const bool any = chooser.search(QuotaFit::Never, [&](const Assignment& assignment, bool /*complete*/) {
    found = assignment;
    return search.couldEverFit(search.proposalFor(assignment));
  });
  return any ? found : chooser.firstSuitable();
}

// Each unit of nominal quota is one more that is free.
std::string WorkloadExplainer::raiseQuota(GangId id, const Usage& usage) const {
  const FlavorLedger& ledger = cluster_.ledger;
  const QueueId queue = cluster_.gangs[id].queue;
  std::vector<std::string> changes;
  for (const auto& [slot, amount] : usage) {
    if (amount <= std::max<WideAmount>(ledger.free(queue, slot), 0)) continue;
    const std::string_view resource = ledger.resourceOf(slot).view();
    const auto needed = static_cast<double>(ledger.total(queue, slot) + amount - ledger.free(queue, slot));
    changes.push_back(fmt::format("{} {} in flavor {}", model::formatAmount(resource, needed), resource,
                                  ledger.flavorOf(slot).view()));
  }
  return changes.empty()
             ? ""
             : fmt::format("raise {}'s nominalQuota to {}", cluster_.queues[queue].spec.name, joined(changes, " and "));
}

std::string WorkloadExplainer::raisePriority(GangId id) {
  constexpr size_t kMostTried = 8;
  GangRecord& gang = cluster_.gangs[id];
  std::set<int> priorities;
  for (const GangId holder : cluster_.queues[gang.queue].holders)
    priorities.insert(cluster_.gangs[holder].spec.priority);
  for (const Line* line : parts_.waitList.of(gang.queue).forGrant)
    priorities.insert(static_cast<int>(line->head().priority()));
  // Under strict order it must also pass those that wait.
  const GangId first = policy_.strictlyFirst(gang.queue);
  const int least =
      std::max(gang.spec.priority, first == kNone ? gang.spec.priority : cluster_.gangs[first].spec.priority);
  std::erase_if(priorities, [&](int it) { return it < least || it == std::numeric_limits<int>::max(); });
  size_t tried = 0;
  for (const int priority : priorities) {
    if (++tried > kMostTried) break;
    const Supposing raised(gang.spec.priority, priority + 1);
    ++cluster_.surveyEpoch;
    if (const std::optional<Plan> plan = AdmissionSearch(parts_, id).planAdmission())
      return fmt::format("raise its priority above {}, so that it {}", priority,
                         plan->victims.empty() ? "goes first" : "can preempt");
  }
  return {};
}

model::Advice WorkloadExplainer::advise(GangId id) {
  model::Advice advice{explain(id)};
  if (!waitsForGrant(cluster_, cluster_.gangs[id])) return advice;
  listAhead(cluster_, id, advice);
  const WaitReason reason = advice.explanation.reason;
  if (reason == WaitReason::None || reason == WaitReason::Victims || reason == WaitReason::Blocked) return advice;
  const Assignment assignment = likeliest(id);
  if (assignment.grant.podSets.empty()) return advice;

  const QueueId queue = cluster_.gangs[id].queue;
  const std::vector<KeptQuota> kept = policy_.keptFrom(queue);
  AdmissionSearch search(parts_, id, kept);
  const Proposal proposal = search.proposalFor(assignment);
  Holders holders(cluster_, parts_.holds, id);
  const std::string quota = raiseQuota(id, assignment.usage);
  const GangId keeper = quota.empty() ? search.keeperAgainst(proposal, {}) : kNone;
  if (keeper != kNone) holders.addKeptQuota(keeper);
  for (const Draw& draw : assignment.usage) {
    if (draw.amount > cluster_.ledger.free(queue, draw.slot)) holders.addUsers(draw);
  }
  const bool lacksRoom = !search.findRoom(proposal);
  if (lacksRoom) holders.addHeldRoom(*proposal.demand);
  holders.addAwaited();
  holders.describeIn(advice);

  const GangId first = policy_.strictlyFirst(queue);
  std::vector<std::string>& found = advice.suggestions;
  if (first == kNone || first == id) {
    found = lacksRoom ? Adviser(parts_, policy_, proposal).makeRoom() : std::vector<std::string>{""};
    for (std::string& suggestion : found)
      suggestion.insert(0, quota.empty() || suggestion.empty() ? quota : quota + ", and ");
  }
  if (keeper != kNone) found = {lacksRoom ? "" : suggestBackfill(cluster_, parts_.holds, std::span(&keeper, 1))};
  found.push_back(raisePriority(id));
  std::erase(found, "");
  return advice;
}

}  // namespace muster::engine
