#pragma once

#include <functional>
#include <memory>

#include "engine/fit/nodes.h"

namespace muster::engine {

// A presence says how a pod is on its node.
enum class Presence : uint8_t {
  None,
  Running,
  // The pod is terminating.
  Leaving,
  // Room is held for it until its victims are gone, or, when reserved, until other work ends by itself.
  Nominated,
  Reserved,
  // Only a trial has these: the pod takes no room, and is charged to its disruption budget.
  Evicted,
};

constexpr bool takesRoom(Presence presence) { return presence != Presence::None && presence != Presence::Evicted; }
constexpr bool isHeld(Presence presence) { return presence == Presence::Nominated || presence == Presence::Reserved; }

// A spread constraint measures skew over these nodes.
struct SpreadNodes {
  std::vector<Symbol> keys;
  model::NodeFilter filter;
  bool honourTaints = false;
  uint64_t countedAt = 0;
  HashMap<const Level*, int> domainCounts;

  bool includes(const NodeState& node) const;
};

// Counts, for each domain, the pods that some rule is about.
struct Term {
  // An Exempt term counts those of a Repel term's pods that some of its carriers do not repel.
  enum class Effect { Attract, Repel, Exempt, Spread };

  Effect kind = Effect::Attract;
  // A pod must match them all.
  std::vector<model::PodMatcher> matchers;
  const Level* level = nullptr;
  std::shared_ptr<SpreadNodes> over;
  std::shared_ptr<Term> exemptsFrom;
  uint64_t serial = 0;
  HashMap<int, int> matching;
  // Of the pods that carry the term, this counts those that repel, or sums their preferences.
  HashMap<int, int> carried;
  // For a spread term, this says how many domains have each count.
  std::map<int, int> domainsWithCount;
};

using SharedTerm = std::shared_ptr<Term>;

// These are the rules that one shape has about other pods.
struct Rules {
  struct Preference {
    SharedTerm term;
    int weight;
  };
  struct Skew {
    SharedTerm term;
    const model::Spread* spec;
  };

  std::vector<SharedTerm> affinity;
  std::vector<SharedTerm> antiAffinity;
  // There is one for each of those, and most are null.
  std::vector<SharedTerm> exemptions;
  std::vector<Preference> preferences;
  std::vector<Skew> spread;
  std::vector<Skew> preferredSpread;
  // The pod competes with other pods for devices or volumes.
  bool attaches = false;

  // Says whether placing another pod can turn a refusal into a fit.
  bool dependOnOrder() const { return !affinity.empty() || !spread.empty(); }
};

// Ties are a pod's rules together with the terms that it matches.
struct Ties {
  const Rules* own = nullptr;
  std::vector<Term*> matched;

  bool matches(const Term& term) const;
  bool constrain() const;
  bool prefer() const;
};

enum class Refusal {
  None,
  Room,
  HostPort,
  Affinity,
  AntiAffinity,
  OthersAntiAffinity,
  Spread,
  Devices,
  VolumeLimit,
  VolumeInUse,
  Draining,
  Spare,
  Avoided
};

// Checks pod affinity, anti-affinity and topology spread.
class PodRules {
 public:
  // Calls back with every pod that takes room on a node and may carry the label, or with all for null.
  using PlacedPod = std::function<void(const model::Pod&, NodeId, Presence)>;
  using PlacedPods = std::function<void(const model::Requirement* anchor, const PlacedPod&)>;

  PodRules(Nodes& nodes, PlacedPods placedPods) : nodes_(nodes), placedPods_(std::move(placedPods)) {}

  Rules compile(const model::Needs& needs);
  void setNamespaceLabels(const Symbol& name, const model::Labels& labels);

  bool any() const { return !terms_.empty(); }
  Ties tiesOf(const model::Pod& pod, const Rules& own) const;
  // Pods with the same class match the same terms, for as long as classEpoch() stays the same.
  uint64_t labelClass(const model::Pod& pod) const;
  size_t classEpoch() const { return usedKeys_.size(); }

  void count(const Ties& ties, NodeId node, Presence presence, int sign);
  // With `lasting`, this reports only what no further placement could cure.
  Refusal check(const Ties& ties, NodeId node, bool lasting = false);
  // Says whether the rules on this level alone let the pod into the node's domain.
  bool admits(const Ties& ties, const Level& level, int domain);
  // Higher is better.
  int preference(const Ties& ties, NodeId node) const;

 private:
  SharedTerm term(Term::Effect kind, std::vector<model::PodMatcher> matchers, const Symbol& key,
                  std::shared_ptr<SpreadNodes> over = {}, SharedTerm exemptsFrom = {});
  void addAntiAffinity(Rules& rules, const model::PodTerm& wanted);
  std::shared_ptr<SpreadNodes> spreadNodes(const model::Needs& needs, const model::Spread& spread);
  void index(Term& term, bool add);
  void recount(Term& term);
  void countMatch(Term& term, NodeId node, Presence presence, int sign);
  bool matches(const Term& term, const model::Pod& pod) const;
  bool startsItsOwnGroup(const Ties& ties) const;
  bool withinSkew(const Ties& ties, const Rules::Skew& skew, int domain);

  Nodes& nodes_;
  PlacedPods placedPods_;
  TextMap<std::weak_ptr<Term>> terms_;
  TextMap<std::weak_ptr<SpreadNodes>> spreadNodes_;
  uint64_t termsMade_ = 0;
  // Terms are indexed by a label that their pods must have, if there is one.
  HashMap<std::pair<Symbol, Symbol>, std::vector<Term*>> byAnchor_;
  std::vector<Term*> unanchored_;
  std::vector<Symbol> usedKeys_;
  HashMap<Symbol, model::Labels> namespaces_;
};

}  // namespace muster::engine
