#include "engine/fit/filter.h"

namespace muster::engine {
namespace {

using model::Requirement;

bool matchesTerm(const model::NodeTerm& term, const model::Node& node) {
  return !(term.labels.empty() && term.name.empty()) && model::matches(term.labels, node.labels) &&
         std::ranges::all_of(term.name, [&](const Requirement& it) { return it.holdsFor(&node.name); });
}

bool tolerates(const model::NodeFilter& filter, const model::Taint& taint) {
  return std::ranges::any_of(filter.tolerations, [&](const model::Toleration& it) { return it.tolerates(taint); });
}

}  // namespace

const Requirement* firstInRequirement(const model::Selector& selector) {
  const auto found = std::ranges::find(selector, Requirement::Operator::In, &Requirement::op);
  return found == selector.end() ? nullptr : &*found;
}

bool matchesAny(const std::vector<model::NodeTerm>& terms, const model::Node& node) {
  return std::ranges::any_of(terms, [&](const model::NodeTerm& term) { return matchesTerm(term, node); });
}

bool matchesSelector(const model::NodeFilter& filter, const model::Node& node) {
  return std::ranges::all_of(filter.selector, [&](const model::Label& label) {
    const Symbol* value = model::findLabel(node.labels, label.key);
    return value != nullptr && *value == label.value;
  });
}

bool matchesAffinity(const model::NodeFilter& filter, const model::Node& node) {
  return !filter.required || matchesAny(*filter.required, node);
}

const model::Reach* unreached(const model::NodeFilter& filter, const model::Node& node) {
  for (const model::Reach& reach : filter.reaches) {
    if (!matchesAny(reach.terms, node)) return &reach;
  }
  return nullptr;
}

const model::Taint* untoleratedTaint(const model::NodeFilter& filter, const model::Node& node) {
  for (const model::Taint& taint : node.taints) {
    if (taint.effect != model::TaintEffect::PreferNoSchedule && !tolerates(filter, taint)) return &taint;
  }
  return nullptr;
}

bool tiesToNode(const model::NodeFilter& filter) {
  const auto namesNode = [](const model::NodeTerm& term) {
    const Requirement* named = firstInRequirement(term.name);
    return named != nullptr && named->values.size() == 1;
  };
  return filter.required && std::ranges::all_of(*filter.required, namesNode) &&
         tolerates(filter, {.key = kCordonTaint});
}

bool Filter::allows(NodeId node) const {
  const NodeState& state = nodes_[node];
  if (state.spec.outside || (state.spec.withheld != model::Withheld::No && !tiedToNode_)) return false;
  return state.present && matchesSelector(spec_, state.spec) && matchesAffinity(spec_, state.spec) &&
         untoleratedTaint(spec_, state.spec) == nullptr && unreached(spec_, state.spec) == nullptr;
}

Pool& Filter::pool() {
  const ChangeLog& log = nodes_.specChanges();
  if (pool_ && position_ == log.end()) return *pool_;
  const auto changed = log.since(std::exchange(position_, log.end()), pool_ ? pool_->members().size() + 8 : 0);

  std::vector<NodeId> members;
  if (pool_ && changed) {
    if (std::ranges::none_of(*changed, [&](NodeId node) { return pool_->contains(node) || allows(node); }))
      return *pool_;
    members = pool_->members();
    members.insert(members.end(), changed->begin(), changed->end());
  } else if (auto candidates = candidatesFromLabels()) {
    members = std::move(*candidates);
  } else {
    for (NodeId node{}; node < nodes_.end(); ++node) members.push_back(node);
  }
  std::erase_if(members, [&](NodeId node) { return !allows(node); });
  std::ranges::sort(members);
  members.erase(std::ranges::unique(members).begin(), members.end());
  pool_ = std::make_unique<Pool>(nodes_, std::move(members));
  return *pool_;
}

// Returns a superset of the allowed nodes if the filter names values, so that a selector for one host costs no scan.
std::optional<std::vector<NodeId>> Filter::candidatesFromLabels() {
  // What a pod must reach is often on one node.
  for (const model::Reach& reach : spec_.reaches) {
    if (auto candidates = candidatesFrom(reach.terms)) return candidates;
  }
  if (!spec_.selector.empty()) {
    const auto holders = [&](const model::Label& label) { return nodes_.withLabel(label.key, label.value); };
    const auto rarest =
        holders(std::ranges::min(spec_.selector, {}, [&](const auto& it) { return holders(it).size(); }));
    return std::vector(rarest.begin(), rarest.end());
  }
  return spec_.required ? candidatesFrom(*spec_.required) : std::nullopt;
}

std::optional<std::vector<NodeId>> Filter::candidatesFrom(const std::vector<model::NodeTerm>& terms) {
  std::vector<NodeId> candidates;
  for (const model::NodeTerm& term : terms) {
    if (const Requirement* named = firstInRequirement(term.name)) {
      for (const Symbol& name : named->values) candidates.push_back(nodes_.find(name));
    } else if (const Requirement* labelled = firstInRequirement(term.labels)) {
      for (const Symbol& value : labelled->values)
        std::ranges::copy(nodes_.withLabel(labelled->key, value), std::back_inserter(candidates));
    } else {
      return std::nullopt;
    }
  }
  std::erase(candidates, kNone);
  return candidates;
}

int Filter::preference(const model::Node& node) const {
  // As in kube-scheduler, one such taint outweighs a preferred term of the greatest weight.
  constexpr int kTaintPenalty = 150;
  int total = 0;
  for (const auto& [weight, term] : spec_.preferred) total += matchesTerm(term, node) ? weight : 0;
  for (const model::Taint& taint : node.taints) {
    if (taint.effect == model::TaintEffect::PreferNoSchedule && !tolerates(spec_, taint)) total -= kTaintPenalty;
  }
  return total;
}

std::span<const std::unique_ptr<Pool>> Filter::tiers(Pool& part) {
  if (part.tiers) return *part.tiers;
  std::map<int, std::vector<NodeId>, std::greater<>> byPreference;
  for (const NodeId node : part.members()) byPreference[preference(nodes_[node].spec)].push_back(node);
  part.tiers.emplace();
  if (byPreference.size() > 1) {
    for (auto& [score, members] : byPreference)
      part.tiers->push_back(std::make_unique<Pool>(nodes_, std::move(members)));
  }
  return *part.tiers;
}

}  // namespace muster::engine
