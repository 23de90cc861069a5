#include "engine/fit/pod_rules.h"

#include <fmt/core.h>

#include "base/mix.h"
#include "engine/fit/filter.h"

namespace muster::engine {
namespace {

int countIn(const HashMap<int, int>& counts, int domain) {
  const auto found = counts.find(domain);
  return found == counts.end() ? 0 : found->second;
}

template <typename Counts>
void addToCount(Counts& counts, int key, int change) {
  int& count = counts[key];
  count += change;
  if (count == 0) counts.erase(key);
}

const model::Requirement* anchorOf(const Term& term) { return firstInRequirement(term.matchers.front().labels); }

const model::Labels& labelsOf(const model::Pod& pod) {
  static const model::Labels kNoLabels;
  return pod.labels ? *pod.labels : kNoLabels;
}

}  // namespace

bool SpreadNodes::includes(const NodeState& node) const {
  // Like kube-scheduler, this goes by the taints on the object, not by those that its cordon implies.
  const auto isTolerated = [&] {
    const auto implied = static_cast<int>(node.spec.cordoned) + static_cast<int>(!node.spec.ready);
    return untoleratedTaint(filter, {.taints = {node.spec.taints.begin() + implied, node.spec.taints.end()}}) ==
           nullptr;
  };
  return node.present &&
         std::ranges::all_of(keys,
                             [&](const Symbol& key) { return model::findLabel(node.spec.labels, key) != nullptr; }) &&
         matchesSelector(filter, node.spec) && matchesAffinity(filter, node.spec) && (!honourTaints || isTolerated());
}

bool Ties::matches(const Term& term) const { return std::ranges::find(matched, &term) != matched.end(); }

bool Ties::constrain() const {
  return own->attaches || own->dependOnOrder() || !own->antiAffinity.empty() ||
         std::ranges::any_of(matched, [](const Term* term) { return term->kind == Term::Effect::Repel; });
}

bool Ties::prefer() const {
  return !own->preferences.empty() || !own->preferredSpread.empty() ||
         std::ranges::any_of(
             matched, [](const Term* term) { return term->kind == Term::Effect::Attract && !term->carried.empty(); });
}

Rules PodRules::compile(const model::Needs& needs) {
  Rules rules{.attaches = !needs.claims.empty() || !needs.volumes.empty()};
  // Kubernetes counts a pod for any required affinity term only if it matches them all.
  std::vector<model::PodMatcher> wanted;
  wanted.reserve(needs.affinity.size());
  for (const model::PodTerm& it : needs.affinity) wanted.push_back(it.pods);
  for (const model::PodTerm& it : needs.affinity)
    rules.affinity.push_back(term(Term::Effect::Attract, wanted, it.topologyKey));
  for (const model::PodTerm& it : needs.antiAffinity) addAntiAffinity(rules, it);
  for (const model::PodTerm& it : needs.preferredPods) {
    rules.preferences.push_back({term(Term::Effect::Attract, {it.pods}, it.topologyKey), it.weight});
  }
  for (const model::Spread& it : needs.spread) {
    (it.required ? rules.spread : rules.preferredSpread)
        .push_back({term(Term::Effect::Spread, {it.pods}, it.topologyKey, spreadNodes(needs, it)), &it});
  }
  return rules;
}

// Exclusive jobs each repel "every job but mine". As terms of their own, every pod would match those of all the others.
// So they share one term for "every job", and each has a second for its exception.
void PodRules::addAntiAffinity(Rules& rules, const model::PodTerm& wanted) {
  using Operator = model::Requirement::Operator;
  model::PodMatcher all = wanted.pods;
  const auto exception = std::ranges::find(all.labels, Operator::NotIn, &model::Requirement::op);
  if (exception == all.labels.end() || firstInRequirement(all.labels) != nullptr) {
    rules.antiAffinity.push_back(term(Term::Effect::Repel, {wanted.pods}, wanted.topologyKey));
    rules.exemptions.emplace_back();
    return;
  }
  model::PodMatcher exempt = all;
  exempt.labels[exception - all.labels.begin()].op = Operator::In;
  all.labels.erase(exception);
  rules.antiAffinity.push_back(term(Term::Effect::Repel, {all}, wanted.topologyKey));
  rules.exemptions.push_back(term(Term::Effect::Exempt, {exempt}, wanted.topologyKey, {}, rules.antiAffinity.back()));
}

std::shared_ptr<SpreadNodes> PodRules::spreadNodes(const model::Needs& needs, const model::Spread& spread) {
  SpreadNodes wanted{.honourTaints = spread.honourTaints};
  if (spread.honourNodeAffinity) wanted.filter = {.selector = needs.nodes.selector, .required = needs.nodes.required};
  if (spread.honourTaints) wanted.filter.tolerations = needs.nodes.tolerations;
  std::string key = model::keyOf(wanted.filter) + (spread.honourTaints ? "t" : "-");
  for (const model::Spread& sibling : needs.spread) {
    if (sibling.required != spread.required) continue;
    wanted.keys.push_back(sibling.topologyKey);
    key.append(sibling.topologyKey.view()).push_back('\n');
  }
  if (auto known = spreadNodes_[key].lock()) return known;
  std::shared_ptr<SpreadNodes> made(new SpreadNodes(std::move(wanted)), [this, key](SpreadNodes* unused) {
    spreadNodes_.erase(key);
    delete unused;
  });
  spreadNodes_[key] = made;
  return made;
}

SharedTerm PodRules::term(Term::Effect kind, std::vector<model::PodMatcher> matchers, const Symbol& key,
                          std::shared_ptr<SpreadNodes> over, SharedTerm exemptsFrom) {
  std::string identity = fmt::format("{} {} {} {}\n", static_cast<int>(kind), static_cast<void*>(over.get()),
                                     exemptsFrom ? exemptsFrom->serial : 0, key.view());
  for (const model::PodMatcher& matcher : matchers) identity += model::keyOf(matcher);
  if (auto known = terms_[identity].lock()) return known;

  SharedTerm made(
      new Term{kind, std::move(matchers), &nodes_.level(key), std::move(over), std::move(exemptsFrom), ++termsMade_},
      [this, identity](Term* unused) {
        terms_.erase(identity);
        index(*unused, /*add=*/false);
        delete unused;
      });
  terms_[identity] = made;
  // The empty key stands for the namespace.
  if (usedKeys_.empty()) usedKeys_.emplace_back();
  for (const model::PodMatcher& matcher : made->matchers) {
    for (const model::Requirement& requirement : matcher.labels) {
      if (std::ranges::find(usedKeys_, requirement.key) == usedKeys_.end()) usedKeys_.push_back(requirement.key);
    }
  }
  index(*made, /*add=*/true);
  recount(*made);
  return made;
}

void PodRules::index(Term& term, bool add) {
  const auto file = [&](std::vector<Term*>& list) {
    if (!add) {
      std::erase(list, &term);
    } else if (list.empty() || list.back() != &term) {
      list.push_back(&term);
    }
    return !list.empty();
  };
  const model::Requirement* anchor = anchorOf(term);
  if (anchor == nullptr) {
    file(unanchored_);
    return;
  }
  for (const Symbol& value : anchor->values) {
    if (!file(byAnchor_[{anchor->key, value}])) byAnchor_.erase({anchor->key, value});
  }
}

void PodRules::recount(Term& term) {
  term.matching.clear();
  term.domainsWithCount.clear();
  placedPods_(anchorOf(term), [&](const model::Pod& pod, NodeId node, Presence presence) {
    if (matches(term, pod)) countMatch(term, node, presence, 1);
  });
}

void PodRules::setNamespaceLabels(const Symbol& name, const model::Labels& labels) {
  if (labels.empty()) {
    namespaces_.erase(name);
  } else {
    namespaces_[name] = labels;
  }
  for (const auto& [identity, weak] : terms_) {
    const SharedTerm known = weak.lock();
    if (std::ranges::any_of(known->matchers, [](const auto& it) { return it.namespaceSelector.has_value(); }))
      recount(*known);
  }
}

bool PodRules::matches(const Term& term, const model::Pod& pod) const {
  return std::ranges::all_of(term.matchers, [&](const model::PodMatcher& matcher) {
    if (!model::matches(matcher.labels, labelsOf(pod))) return false;
    if (std::ranges::find(matcher.namespaces, pod.namespaceName) != matcher.namespaces.end()) return true;
    if (!matcher.namespaceSelector) return false;
    if (matcher.namespaceSelector->empty()) return true;
    const auto known = namespaces_.find(pod.namespaceName);
    if (known != namespaces_.end()) return model::matches(*matcher.namespaceSelector, known->second);
    return model::matches(*matcher.namespaceSelector, {{"kubernetes.io/metadata.name", pod.namespaceName}});
  });
}

Ties PodRules::tiesOf(const model::Pod& pod, const Rules& own) const {
  Ties ties{&own};
  if (!any()) return ties;
  const auto consider = [&](const std::vector<Term*>& terms) {
    for (Term* term : terms) {
      if (matches(*term, pod)) ties.matched.push_back(term);
    }
  };
  consider(unanchored_);
  for (const auto& [key, value] : labelsOf(pod)) {
    if (const auto found = byAnchor_.find({key, value}); found != byAnchor_.end()) consider(found->second);
  }
  return ties;
}

uint64_t PodRules::labelClass(const model::Pod& pod) const {
  uint64_t fingerprint = 0;
  for (const Symbol& key : usedKeys_) {
    const Symbol* value = key.empty() ? &pod.namespaceName : model::findLabel(labelsOf(pod), key);
    fingerprint = mix(fingerprint, value == nullptr ? 0 : TextHash()(value->view()));
  }
  return fingerprint;
}

void PodRules::countMatch(Term& term, NodeId node, Presence presence, int sign) {
  const int domain = term.level->domainOf(node);
  // Held room keeps rivals away, but a pod that may never come satisfies nobody.
  const bool keepsAway = term.kind == Term::Effect::Repel || term.kind == Term::Effect::Exempt;
  if (domain == kNone || (isHeld(presence) && !keepsAway)) return;
  if (term.kind == Term::Effect::Spread) {
    // kube-scheduler counts no pod for an empty selector, and none that is terminating.
    if (presence != Presence::Running || term.matchers.front().labels.empty() || !term.over->includes(nodes_[node]))
      return;
    const int before = countIn(term.matching, domain);
    if (before > 0) addToCount(term.domainsWithCount, before, -1);
    if (before + sign > 0) addToCount(term.domainsWithCount, before + sign, 1);
  }
  addToCount(term.matching, domain, sign);
}

void PodRules::count(const Ties& ties, NodeId node, Presence presence, int sign) {
  for (Term* term : ties.matched) countMatch(*term, node, presence, sign);
  const auto carry = [&](Term& term, int amount) {
    if (const int domain = term.level->domainOf(node); domain != kNone) addToCount(term.carried, domain, sign * amount);
  };
  for (const SharedTerm& term : ties.own->antiAffinity) carry(*term, 1);
  for (const SharedTerm& term : ties.own->exemptions) {
    if (term) carry(*term, 1);
  }
  for (const auto& [term, weight] : ties.own->preferences) carry(*term, weight);
}

bool PodRules::startsItsOwnGroup(const Ties& ties) const {
  return std::ranges::all_of(ties.own->affinity,
                             [&](const SharedTerm& term) { return term->matching.empty() && ties.matches(*term); });
}

bool PodRules::withinSkew(const Ties& ties, const Rules::Skew& skew, int domain) {
  const Term& term = *skew.term;
  SpreadNodes& over = *term.over;
  const uint64_t now = nodes_.specChanges().end();
  if (over.countedAt != now) over.domainCounts.clear();
  over.countedAt = now;
  const auto [domains, added] = over.domainCounts.try_emplace(term.level, 0);
  if (added) {
    std::vector<bool> seen(term.level->domainCount());
    for (NodeId node{}; node < nodes_.end(); ++node) {
      if (over.includes(nodes_[node])) seen[term.level->domainOf(node)] = true;
    }
    domains->second = static_cast<int>(std::ranges::count(seen, true));
  }
  const bool allOccupied = !term.matching.empty() && std::ssize(term.matching) >= domains->second;
  const int fewest = allOccupied && domains->second >= skew.spec->minDomains ? term.domainsWithCount.begin()->first : 0;
  return countIn(term.matching, domain) + static_cast<int>(ties.matches(term)) - fewest <= skew.spec->maxSkew;
}

Refusal PodRules::check(const Ties& ties, NodeId node, bool lasting) {
  for (size_t index = 0; index < ties.own->antiAffinity.size(); ++index) {
    const Term& term = *ties.own->antiAffinity[index];
    const int domain = term.level->domainOf(node);
    const SharedTerm& exempt = ties.own->exemptions[index];
    const int rivals = countIn(term.matching, domain);
    if (rivals > 0 && (!exempt || rivals > countIn(exempt->matching, domain))) return Refusal::AntiAffinity;
  }
  for (const Term* term : ties.matched) {
    if (term->kind != Term::Effect::Repel) continue;
    const int domain = term->level->domainOf(node);
    int repelling = countIn(term->carried, domain);
    for (const Term* exempt : repelling > 0 ? std::span(ties.matched) : std::span<Term* const>())
      repelling -= exempt->exemptsFrom.get() == term ? countIn(exempt->carried, domain) : 0;
    if (repelling > 0) return Refusal::OthersAntiAffinity;
  }
  for (const SharedTerm& term : ties.own->affinity) {
    const int domain = term->level->domainOf(node);
    if (domain == kNone || !(lasting || term->matching.contains(domain) || startsItsOwnGroup(ties)))
      return Refusal::Affinity;
  }
  for (const Rules::Skew& skew : ties.own->spread) {
    const int domain = skew.term->level->domainOf(node);
    if (domain == kNone || !(lasting || withinSkew(ties, skew, domain))) return Refusal::Spread;
  }
  return Refusal::None;
}

bool PodRules::admits(const Ties& ties, const Level& level, int domain) {
  const auto joins = [&](const SharedTerm& term) {
    return term->level != &level || term->matching.contains(domain) || startsItsOwnGroup(ties);
  };
  const auto spreads = [&](const Rules::Skew& skew) {
    return skew.term->level != &level || withinSkew(ties, skew, domain);
  };
  return std::ranges::all_of(ties.own->affinity, joins) && std::ranges::all_of(ties.own->spread, spreads);
}

int PodRules::preference(const Ties& ties, NodeId node) const {
  // One pod of skew weighs as much as a middling preference.
  constexpr int kSkewWeight = 50;
  int total = 0;
  for (const auto& [term, weight] : ties.own->preferences)
    total += weight * countIn(term->matching, term->level->domainOf(node));
  for (const Term* term : ties.matched) {
    if (term->kind == Term::Effect::Attract) total += countIn(term->carried, term->level->domainOf(node));
  }
  for (const Rules::Skew& skew : ties.own->preferredSpread) {
    const Term& term = *skew.term;
    const int domain = term.level->domainOf(node);
    const int fullest = term.domainsWithCount.empty() ? 0 : term.domainsWithCount.rbegin()->first;
    total -= kSkewWeight * (domain == kNone ? fullest + 1 : countIn(term.matching, domain));
  }
  return total;
}

}  // namespace muster::engine
