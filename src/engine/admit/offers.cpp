#include "engine/admit/offers.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/admit/displacer.h"

namespace muster::engine {
namespace {

using model::WaitReason;

struct Prospect {
  Fit fit = Fit::Never;
  int borrowLevel = 0;
};

// The pod sets that get the same flavors, with all that they ask for.
struct Unit {
  std::vector<int> podSets;
  std::map<Symbol, Quantity> requests;
};

class OfferMaker {
 public:
  OfferMaker(Book& book, WorkloadId id, const std::set<Choice>& ruledOut, std::vector<std::string>* notes)
      : book_(book),
        id_(id),
        workload_(book.workloads[id].spec),
        queue_(book.workloads[id].queue),
        rules_(book.rulesOf(queue_)),
        ruledOut_(ruledOut),
        notes_(notes) {}

  Offer make(std::span<const int> counts) {
    for (const int count : counts) offer_.grant.podSets.push_back({.count = count});
    for (const Unit& unit : units()) {
      for (const auto& [resource, amount] : unit.requests) {
        if (amount == 0 || groupOf(resource) != nullptr) continue;
        note("queue {} has no quota for {}", book_.cluster.queues[queue_].spec.name, resource.view());
        return {.fit = Fit::Never, .reason = WaitReason::NoMatchingFlavor};
      }
      for (const model::FlavorGroup& group : rules_.groups) {
        const auto wanted = [&](const Symbol& resource) { return unit.requests.contains(resource); };
        if (std::ranges::any_of(group.resources, wanted) && !choose(unit, group))
          return {.fit = Fit::Never, .reason = offer_.reason};
      }
    }
    offer_.reason = offer_.fit == Fit::Fits ? WaitReason::None : WaitReason::Quota;
    return std::move(offer_);
  }

 private:
  template <typename... Arguments>
  void note(fmt::format_string<Arguments...> text, Arguments&&... arguments) {
    if (notes_ != nullptr) notes_->push_back(fmt::format(text, std::forward<Arguments>(arguments)...));
  }

  const model::FlavorGroup* groupOf(const Symbol& resource) const {
    const auto found = std::ranges::find_if(
        rules_.groups, [&](const auto& group) { return std::ranges::count(group.resources, resource) > 0; });
    return found == rules_.groups.end() ? nullptr : &*found;
  }

  model::Resources chargeOf(int podSet) const {
    model::Resources charge = workload_.podSets[podSet].charge;
    if (const Symbol pods = model::kPods; groupOf(pods) != nullptr) model::amountFor(charge, pods) = 1;
    return charge;
  }

  std::vector<Unit> units() const {
    std::vector<Unit> made;
    for (int index = 0; index < std::ssize(workload_.podSets); ++index) {
      const model::PodSet& podSet = workload_.podSets[index];
      auto unit = std::ranges::find(made, podSet.topology.group,
                                    [&](const Unit& it) { return workload_.podSets[it.podSets[0]].topology.group; });
      if (podSet.topology.group.empty() || unit == made.end()) unit = made.emplace(made.end());
      unit->podSets.push_back(index);
      const int active = activePods(podSet, offer_.grant.podSets[index]);
      for (const auto& [resource, amount] : chargeOf(index)) unit->requests[resource] += Quantity{amount} * active;
    }
    return made;
  }

  bool isBetter(const Prospect& left, const Prospect& right) const {
    const auto key = [&](const Prospect& it) {
      return std::tuple(std::min(it.fit, Fit::Preempts), rules_.preferPreempting ? -it.borrowLevel : 0, it.fit,
                        -it.borrowLevel);
    };
    return left.fit != Fit::Never && key(left) > key(right);
  }

  bool endsSearch(const Prospect& prospect) const {
    return prospect.fit > Fit::NoVictims && (prospect.fit == Fit::Fits || !rules_.tryNextBeforePreempting) &&
           (prospect.borrowLevel == 0 || !rules_.tryNextBeforeBorrowing);
  }

  Prospect weigh(const Symbol& flavor, const Symbol& resource, Quantity amount, WaitReason& reason) {
    Ledger& ledger = book_.ledger;
    const Slot slot = ledger.slotOf(flavor, resource);
    if (const auto earlier = std::ranges::find(offer_.usage, slot, &Draw::slot); earlier != offer_.usage.end())
      amount += earlier->amount;
    const auto shown = [&](Quantity it) { return model::formatAmount(resource.view(), static_cast<double>(it)); };
    const Quantity free = std::max<Quantity>(ledger.free(queue_, slot), 0);
    const int level = ledger.borrowLevel(queue_, slot, amount);
    if (amount <= free) return {Fit::Fits, level};
    if (const Quantity ceiling = ledger.ceiling(queue_, slot); amount > ceiling) {
      if (notes_ != nullptr)
        note("insufficient quota for {} in flavor {}: it needs {}, and can never have more than {}", resource.view(),
             flavor.view(), shown(amount), shown(ceiling));
      reason = WaitReason::ExceedsMaxQuota;
      return {};
    }
    if (notes_ != nullptr)
      note("insufficient unused quota for {} in flavor {}, {} more needed", resource.view(), flavor.view(),
           shown(amount - free));
    const QueueId holder = ledger.holderOf(queue_, slot, amount);
    const bool entitled = amount <= ledger.total(queue_, slot) || (holder != kNone && ledger.parentOf(holder) != kNone);
    const bool takesToBorrow = rules_.preemptsWhileBorrowing ||
                               (book_.settings().fairSharing && rules_.reclaim != model::PreemptionPolicy::None);
    if (!entitled && !takesToBorrow) return {};
    const Usage usage{{slot, amount}};
    const std::optional<Displacement> displacement = Displacer(book_, id_, usage, std::span(&slot, 1)).run();
    if (!displacement) return {Fit::NoVictims, level};
    const bool ownVictims =
        std::ranges::count(displacement->victims, PreemptionCause::WithinQueue, &Preemption::cause) > 0;
    return {ownVictims ? Fit::Preempts : Fit::Reclaims, displacement->borrowLevel};
  }

  bool suits(const Unit& unit, const Symbol& flavor) {
    return !ruledOut_.contains({unit.podSets[0], flavor}) && std::ranges::all_of(unit.podSets, [&](int index) {
      const std::string mismatch = book_.flavors.mismatch(rules_, workload_.podSets[index], flavor);
      if (!mismatch.empty()) note("{}", mismatch);
      return mismatch.empty();
    });
  }

  struct Attempt {
    Symbol flavor;
    // Of its worst resource.
    Prospect prospect{Fit::Fits};
    int highestLevel = 0;
    std::vector<Slot> contested;
  };

  bool choose(const Unit& unit, const model::FlavorGroup& group) {
    Attempt best{.prospect = {}};
    offer_.reason = WaitReason::NoMatchingFlavor;
    for (const Symbol& flavor : group.flavors) {
      if (!suits(unit, flavor)) continue;
      Attempt trial{flavor};
      WaitReason reason = WaitReason::Quota;
      for (const Symbol& resource : group.resources) {
        const auto request = unit.requests.find(resource);
        if (request == unit.requests.end()) continue;
        const Prospect prospect = weigh(flavor, resource, request->second, reason);
        if (isBetter(trial.prospect, prospect)) trial.prospect = prospect;
        trial.highestLevel = std::max(trial.highestLevel, prospect.borrowLevel);
        if (prospect.fit != Fit::Fits) trial.contested.push_back(book_.ledger.slotOf(flavor, resource));
      }
      // The mildest among the flavors.
      offer_.reason = std::max(offer_.reason, reason);
      const bool last = endsSearch(trial.prospect);
      if (last || isBetter(trial.prospect, best.prospect)) best = std::move(trial);
      if (last) break;
    }
    if (best.prospect.fit != Fit::Never) adopt(unit, group, best);
    return best.prospect.fit != Fit::Never;
  }

  void adopt(const Unit& unit, const model::FlavorGroup& group, const Attempt& chosen) {
    offer_.fit = std::min(offer_.fit, chosen.prospect.fit);
    offer_.borrowLevel = std::max(offer_.borrowLevel, chosen.highestLevel);
    offer_.choices.push_back({unit.podSets[0], chosen.flavor});
    for (const Slot slot : chosen.contested) {
      if (std::ranges::count(offer_.contested, slot) == 0) offer_.contested.push_back(slot);
    }
    for (const int index : unit.podSets) {
      model::PodSetGrant& granted = offer_.grant.podSets[index];
      for (const auto& [resource, amount] : chargeOf(index)) {
        if (groupOf(resource) != &group) continue;
        granted.charges.push_back({resource, chosen.flavor, narrowed(Quantity{amount} * granted.count)});
        drawOn(offer_.usage, book_.ledger.slotOf(chosen.flavor, resource)) +=
            Quantity{amount} * activePods(workload_.podSets[index], granted);
      }
    }
  }

  Book& book_;
  WorkloadId id_;
  const model::Workload& workload_;
  QueueId queue_;
  const model::AdmissionRules& rules_;
  const std::set<Choice>& ruledOut_;
  std::vector<std::string>* notes_;
  Offer offer_;
};

}  // namespace

Offer makeOffer(Book& book, WorkloadId id, std::span<const int> counts, const std::set<Choice>& ruledOut,
                std::vector<std::string>* notes) {
  return OfferMaker(book, id, ruledOut, notes).make(counts);
}

}  // namespace muster::engine
