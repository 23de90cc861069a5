#include "engine/flavor/chooser.h"

#include <algorithm>

#include "engine/flavor/flavor_victims.h"

namespace muster::engine {
namespace {

using model::WaitReason;

// One search tests this many assignments at most, partial ones included.
constexpr int kMostSteps = 512;

}  // namespace

std::vector<int> fullCounts(const model::Workload& workload) {
  std::vector<int> counts;
  counts.reserve(workload.podSets.size());
  for (const model::PodSet& podSet : workload.podSets) counts.push_back(podSet.count);
  return counts;
}

FlavorChooser::FlavorChooser(const Mechanism& mechanism, GangId id, std::vector<int> counts,
                             std::vector<std::string>* notes)
    : parts_(mechanism),
      ledger_(mechanism.cluster.ledger),
      id_(id),
      workload_(mechanism.cluster.gangs[id].workload->spec),
      queue_(mechanism.cluster.gangs[id].queue),
      rules_(*mechanism.cluster.queues[queue_].spec.admission),
      counts_(std::move(counts)),
      notes_(notes) {
  listChoices();
  for (size_t index = 0; index < rules_.groups.size() && !workload_.failedFlavors.empty(); ++index) {
    const std::vector<Symbol>& failed = workload_.failedFlavors;
    const auto rank = [&](const Symbol& it) {
      return (std::ranges::find(failed, it) - failed.begin() + 1) % (std::ssize(failed) + 1);
    };
    std::ranges::stable_sort(reordered_.emplace_back(rules_.groups[index].flavors), {}, rank);
  }
  // On a busy cluster most searches for victims fail or are put off, so one is made only where it chooses something.
  const auto offersSeveral = [](const model::FlavorGroup& group) { return group.flavors.size() > 1; };
  comparesFlavors_ = notes != nullptr || !mechanism.cluster.turnover.isSteady() ||
                     !mechanism.cluster.settings.admission.onPlacement || rules_.strictOrder ||
                     std::ranges::any_of(rules_.groups, offersSeveral);
}

template <typename... Arguments>
void FlavorChooser::note(fmt::format_string<Arguments...> text, Arguments&&... arguments) {
  if (notes_ == nullptr) return;
  std::string made = fmt::format(text, std::forward<Arguments>(arguments)...);
  if (std::ranges::count(*notes_, made) == 0) notes_->push_back(std::move(made));
}

const model::FlavorGroup* FlavorChooser::groupOf(const Symbol& resource) const {
  const auto found = std::ranges::find_if(
      rules_.groups, [&](const auto& group) { return std::ranges::count(group.resources, resource) > 0; });
  return found == rules_.groups.end() ? nullptr : &*found;
}

model::Resources FlavorChooser::chargeOf(int podSet) const {
  model::Resources charge = workload_.podSets[podSet].charge;
  if (const Symbol pods = model::kPods; groupOf(pods) != nullptr) model::amountFor(charge, pods) = 1;
  const model::PodSetTopology& topology = workload_.podSets[podSet].topology;
  const auto isCovered = [&](const model::Amount& it) { return groupOf(it.resource) != nullptr; };
  if (!topology.stated() || !topology.group.empty() || std::ranges::any_of(charge, isCovered)) return charge;
  // Its topology comes with a flavor, so it needs one even if it asks for nothing.
  const auto hasTopology = [&](const model::FlavorQuota& quota) {
    const model::Flavor* flavor = parts_.workloads.flavors().find(quota.flavor);
    return flavor != nullptr && !flavor->levels.empty();
  };
  if (const auto quota = std::ranges::find_if(rules_.quotas, hasTopology); quota != rules_.quotas.end())
    charge.push_back({quota->resource, 0});
  return charge;
}

void FlavorChooser::listChoices() {
  std::vector<Choice> together;
  for (int index = 0; index < std::ssize(workload_.podSets); ++index) {
    const model::PodSet& podSet = workload_.podSets[index];
    if (!workload_.placed && (!podSet.topology.required.empty() || !podSet.topology.slices.empty())) {
      note("its topology request can be honoured only if muster schedules its pods");
      impossible_ = true;
    }
    auto found = std::ranges::find(together, podSet.topology.group,
                                   [&](const Choice& it) { return workload_.podSets[it.podSets[0]].topology.group; });
    if (podSet.topology.group.empty() || found == together.end()) found = together.emplace(together.end());
    found->podSets.push_back(index);
    const int active = activePods(podSet, {.count = counts_[index]});
    for (const auto& [resource, amount] : chargeOf(index)) found->requests[resource] += WideAmount{amount} * active;
  }
  for (Choice& choice : together) {
    for (const auto& [resource, amount] : choice.requests) {
      if (amount == 0 || groupOf(resource) != nullptr || impossible_) continue;
      note("queue {} has no quota for {}", parts_.cluster.queues[queue_].spec.name, resource.view());
      impossible_ = true;
    }
    for (const model::FlavorGroup& group : rules_.groups) {
      choice.group = &group;
      if (std::ranges::any_of(group.resources, [&](const Symbol& it) { return choice.requests.contains(it); }))
        choices_.push_back(choice);
    }
  }
}

std::span<const Symbol> FlavorChooser::flavorsOf(const model::FlavorGroup& group) const {
  return reordered_.empty() ? group.flavors : reordered_[&group - rules_.groups.data()];
}

// The group has only resources that no node has, such as credits, and the pods get their nodes with another.
bool FlavorChooser::isVirtual(const Choice& choice) const {
  const auto isRequested = [&](const Choice& it) {
    return std::ranges::any_of(it.podSets, [&](int index) {
      return std::ranges::any_of(workload_.podSets[index].needs->requests,
                                 [&](const model::Amount& amount) { return groupOf(amount.resource) == it.group; });
    });
  };
  return hasSeveralChoices() && !isRequested(choice) && std::ranges::any_of(choices_, [&](const Choice& it) {
           return it.podSets == choice.podSets && isRequested(it);
         });
}

bool FlavorChooser::suits(const Choice& choice, const Symbol& flavor) {
  return std::ranges::all_of(choice.podSets, [&](int index) {
    const model::PodSet& podSet = workload_.podSets[index];
    const bool needsTopology = podSet.topology.stated() && !isVirtual(choice);
    const std::string mismatch = parts_.workloads.flavors().mismatch(rules_, podSet, flavor, needsTopology);
    if (!mismatch.empty()) note("{}", mismatch);
    return mismatch.empty();
  });
}

// Returns how the amount fits, and how far up the tree it borrows.
std::pair<QuotaFit, int> FlavorChooser::weigh(Slot slot, WideAmount amount, bool seeksVictims, WaitReason& reason) {
  const std::string_view resource = ledger_.resourceOf(slot).view();
  const std::string_view flavor = ledger_.flavorOf(slot).view();
  const auto shown = [&](WideAmount it) {
    return notes_ == nullptr ? "" : model::formatAmount(resource, static_cast<double>(it));
  };
  const WideAmount free = std::max<WideAmount>(ledger_.free(queue_, slot), 0);
  const int level = ledger_.borrowLevel(queue_, slot, amount);
  if (amount <= free) return {QuotaFit::Fits, level};
  if (const WideAmount ceiling = ledger_.ceiling(queue_, slot); amount > ceiling) {
    note("insufficient quota for {} in flavor {}: it needs {}, and can never have more than {}", resource, flavor,
         shown(amount), shown(ceiling));
    reason = WaitReason::ExceedsMaxQuota;
    return {QuotaFit::Never, 0};
  }
  note("insufficient unused quota for {} in flavor {}, {} more needed", resource, flavor, shown(amount - free));
  const QueueId holder = ledger_.holderOf(queue_, slot, amount);
  const bool entitled = amount <= ledger_.total(queue_, slot) || (holder != kNone && ledger_.parentOf(holder) != kNone);
  const bool fairSharing = parts_.cluster.settings.admission.fairSharing;
  const bool takesToBorrow =
      rules_.preemptsWhileBorrowing || (fairSharing && rules_.reclaim != model::PreemptionPolicy::None);
  if (!entitled && !takesToBorrow && workload_.supersedes.empty()) {
    // Work that starts before this quota is back might be evicted at once.
    const Trial trial(parts_.cluster);
    parts_.cluster.liftStopping();
    const bool fitsSoon = parts_.cluster.settings.admission.onPlacement && amount <= ledger_.free(queue_, slot);
    return fitsSoon ? std::pair(QuotaFit::Reclaims, level) : std::pair(QuotaFit::Never, 0);
  }
  if (!seeksVictims || !preempts(rules_, workload_) || parts_.patience.holdsBack()) return {QuotaFit::NoVictims, level};
  if (!comparesFlavors_) return {QuotaFit::Preempts, level};

  const Proposal proposal =
      propose(id_, std::make_shared<const Candidate>(parts_.cluster, id_, Assignment{.usage = {{slot, amount}}}));
  FlavorVictims rules(parts_.cluster, proposal);
  const std::optional<Plan> plan = parts_.planner.planEvictions(proposal, rules);
  parts_.starter.setRetryAt(std::min(parts_.starter.retryAt(), rules.retryAt()));
  if (!plan) return {QuotaFit::NoVictims, level};
  const bool ownVictims = std::ranges::count(plan->victims, model::EvictionCause::Preempted, &Victim::cause) > 0;
  return {ownVictims ? QuotaFit::Preempts : QuotaFit::Reclaims, plan->borrowLevel};
}

FlavorChooser::FlavorRating FlavorChooser::rate(const Choice& choice, const Symbol& flavor, const Assignment& sofar,
                                                bool seeksVictims) {
  FlavorRating rating{flavor};
  for (const Symbol& resource : choice.group->resources) {
    const auto request = choice.requests.find(resource);
    if (request == choice.requests.end()) continue;
    const Slot slot = ledger_.slotOf(flavor, resource);
    const auto earlier = std::ranges::find(sofar.usage, slot, &Draw::slot);
    const WideAmount amount = request->second + (earlier == sofar.usage.end() ? 0 : earlier->amount);
    const auto [fit, level] = weigh(slot, amount, seeksVictims, rating.reason);
    if (isBetter(rating, {.fit = fit, .borrowLevel = level}))
      std::tie(rating.fit, rating.borrowLevel) = std::pair(fit, level);
    rating.highestLevel = std::max(rating.highestLevel, level);
    if (fit != QuotaFit::Fits) rating.contested.push_back(slot);
  }
  return rating;
}

bool FlavorChooser::isBetter(const FlavorRating& left, const FlavorRating& right) const {
  const auto key = [&](const FlavorRating& it) {
    return std::tuple(std::min(it.fit, QuotaFit::Preempts), rules_.preferPreempting ? -it.borrowLevel : 0, it.fit,
                      -it.borrowLevel);
  };
  return left.fit != QuotaFit::Never && key(left) > key(right);
}

bool FlavorChooser::endsSearch(const FlavorRating& rating) const {
  return rating.fit > QuotaFit::NoVictims && (rating.fit == QuotaFit::Fits || !rules_.tryNextBeforePreempting) &&
         (rating.borrowLevel == 0 || !rules_.tryNextBeforeBorrowing);
}

void FlavorChooser::adopt(Assignment& assignment, const Choice& choice, const FlavorRating& rating) const {
  assignment.fit = std::min(assignment.fit, rating.fit);
  assignment.reason = assignment.fit == QuotaFit::Fits ? WaitReason::None : WaitReason::Quota;
  assignment.borrowLevel = std::max(assignment.borrowLevel, rating.highestLevel);
  assignment.flavors.push_back(rating.flavor);
  for (const Slot slot : rating.contested) {
    if (std::ranges::count(assignment.contested, slot) == 0) assignment.contested.push_back(slot);
  }
  for (const int index : choice.podSets) {
    model::PodSetGrant& granted = assignment.grant.podSets[index];
    granted.count = counts_[index];
    for (const auto& [resource, amount] : chargeOf(index)) {
      if (groupOf(resource) != choice.group) continue;
      granted.charges.push_back({resource, rating.flavor, narrowed(WideAmount{amount} * granted.count)});
      drawOn(assignment.usage, ledger_.slotOf(rating.flavor, resource)) +=
          WideAmount{amount} * activePods(workload_.podSets[index], granted);
    }
  }
}

// A pod set that asks for nothing has no choice to make.
Assignment FlavorChooser::unassigned() const {
  Assignment assignment;
  for (const int count : counts_) assignment.grant.podSets.push_back({.count = count});
  for (const Choice& choice : choices_) {
    for (const int index : choice.podSets) assignment.grant.podSets[index].count = 0;
  }
  return assignment;
}

Assignment FlavorChooser::first() {
  if (impossible_) return {.fit = QuotaFit::Never, .reason = WaitReason::NoMatchingFlavor};
  Assignment assignment = unassigned();
  for (const Choice& choice : choices_) {
    FlavorRating best{.fit = QuotaFit::Never};
    // This is the mildest among the flavors.
    WaitReason reason = WaitReason::NoMatchingFlavor;
    for (const Symbol& flavor : flavorsOf(*choice.group)) {
      if (!suits(choice, flavor)) continue;
      FlavorRating rating = rate(choice, flavor, assignment, true);
      reason = std::max(reason, rating.reason);
      const bool last = endsSearch(rating);
      if (last || isBetter(rating, best)) best = std::move(rating);
      if (last) break;
    }
    if (best.fit == QuotaFit::Never) return {.fit = QuotaFit::Never, .reason = reason};
    adopt(assignment, choice, best);
  }
  return assignment;
}

Assignment FlavorChooser::firstSuitable() {
  Assignment found;
  const auto isComplete = [&](const Assignment& assignment, bool complete) {
    if (complete) found = assignment;
    return true;
  };
  if (search(QuotaFit::Never, isComplete) || impossible_) return found;
  found = unassigned();
  for (const Choice& choice : choices_) {
    const auto flavor =
        std::ranges::find_if(choice.group->flavors, [&](const Symbol& it) { return suits(choice, it); });
    if (flavor == choice.group->flavors.end()) return {};
    adopt(found, choice, rate(choice, *flavor, found, false));
  }
  return found;
}

bool FlavorChooser::search(QuotaFit least, const Test& test) {
  stepsLeft_ = kMostSteps;
  if (choices_.empty()) return !impossible_ && test(unassigned(), true);
  return !impossible_ && extend(unassigned(), 0, least, test);
}

bool FlavorChooser::extend(const Assignment& sofar, size_t next, QuotaFit least, const Test& test) {
  const Choice& choice = choices_[next];
  std::vector<FlavorRating> ratings;
  for (const Symbol& flavor : flavorsOf(*choice.group)) {
    if (!suits(choice, flavor)) continue;
    FlavorRating rating = rate(choice, flavor, sofar, least == QuotaFit::Preempts);
    if (rating.fit >= least && rating.reason != WaitReason::ExceedsMaxQuota) ratings.push_back(std::move(rating));
  }
  std::ranges::stable_sort(ratings, [&](const FlavorRating& left, const FlavorRating& right) {
    return endsSearch(left) != endsSearch(right) ? endsSearch(left) : !endsSearch(left) && isBetter(left, right);
  });
  const bool complete = next + 1 == choices_.size();
  // A pod set is tested once it has all its flavors.
  const bool testable = complete || choices_[next + 1].podSets != choice.podSets;
  for (const FlavorRating& rating : ratings) {
    if (--stepsLeft_ < 0) return false;
    Assignment longer = sofar;
    adopt(longer, choice, rating);
    if (testable && !test(longer, complete)) continue;
    if (complete || extend(longer, next + 1, least, test)) return true;
  }
  return false;
}

}  // namespace muster::engine
