#pragma once

#include <fmt/core.h>

#include "engine/schedule/queue_policy.h"

namespace muster::engine {

// Chooses flavors for a workload by its queue's quota.
class FlavorChooser {
 public:
  // This is told of each assignment so far, and says whether to go on from it. Pod sets that have no flavors yet have a
  // count of 0.
  using Test = std::function<bool(const Assignment& assignment, bool complete)>;

  // `counts` has one entry for each pod set. What stands in the way goes to `notes`, if that is given.
  FlavorChooser(const Mechanism& mechanism, GangId id, std::vector<int> counts,
                std::vector<std::string>* notes = nullptr);

  // This is Kueue's choice: the pod sets go in order, and each sees the demand of those before it.
  Assignment first();
  // Says whether one choice can spoil another.
  bool hasSeveralChoices() const { return choices_.size() > 1; }
  // Goes through the assignments that fit at least as well as `least`, the preferred first, until a complete one passes
  // the test. With QuotaFit::Never, only the size of the queue's tree bounds them.
  bool search(QuotaFit least, const Test& test);
  // Says whether the last search stopped at its budget of steps.
  bool ranOut() const { return stepsLeft_ < 0; }
  // The first flavors that suit the workload, whatever their quota. The result has no usage if there are none.
  Assignment firstSuitable();

 private:
  // Pod sets that get the same flavors make one choice for each group of resources that they ask for.
  struct Choice {
    std::vector<int> podSets;
    const model::FlavorGroup* group = nullptr;
    std::map<Symbol, WideAmount> requests;
  };
  struct FlavorRating {
    Symbol flavor;
    // These two are of its worst resource.
    QuotaFit fit = QuotaFit::Fits;
    int borrowLevel = 0;
    int highestLevel = 0;
    std::vector<Slot> contested;
    model::WaitReason reason = model::WaitReason::Quota;
  };

  template <typename... Arguments>
  void note(fmt::format_string<Arguments...> text, Arguments&&... arguments);
  const model::FlavorGroup* groupOf(const Symbol& resource) const;
  model::Resources chargeOf(int podSet) const;
  void listChoices();
  bool isVirtual(const Choice& choice) const;
  std::span<const Symbol> flavorsOf(const model::FlavorGroup& group) const;
  bool suits(const Choice& choice, const Symbol& flavor);
  std::pair<QuotaFit, int> weigh(Slot slot, WideAmount amount, bool seeksVictims, model::WaitReason& reason);
  FlavorRating rate(const Choice& choice, const Symbol& flavor, const Assignment& sofar, bool seeksVictims);
  bool isBetter(const FlavorRating& left, const FlavorRating& right) const;
  bool endsSearch(const FlavorRating& rating) const;
  void adopt(Assignment& assignment, const Choice& choice, const FlavorRating& rating) const;
  Assignment unassigned() const;
  bool extend(const Assignment& sofar, size_t next, QuotaFit least, const Test& test);

  Mechanism parts_;
  FlavorLedger& ledger_;
  GangId id_;
  const model::Workload& workload_;
  QueueId queue_;
  const model::AdmissionRules& rules_;
  std::vector<int> counts_;
  std::vector<std::string>* notes_;
  std::vector<Choice> choices_;
  // This has the flavors of each of the queue's groups, and is empty unless some of them have failed the workload.
  std::vector<std::vector<Symbol>> reordered_;
  // The workload asks for something that no flavor gives.
  bool impossible_ = false;
  bool comparesFlavors_ = true;
  int stepsLeft_ = 0;
};

// These are the counts of all its pod sets.
std::vector<int> fullCounts(const model::Workload& workload);

}  // namespace muster::engine
