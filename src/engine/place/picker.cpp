#include "engine/place/picker.h"

#include "base/mix.h"
#include "engine/fit/split.h"

namespace muster::engine {
namespace {

constexpr int kClassesCompared = 256;
// Nodes of one class differ only in the pods around them.
constexpr int kMembersCompared = 8;
// A class is first tried at this many nodes. Only if no class then has one that admits the pod is the search widened.
constexpr size_t kFirstTries = 32;
// A rule over this few domains is decided domain by domain.
constexpr int kFewDomains = 64;

const Level* coarseLevelOf(const Rules& rules, bool required) {
  const auto isCoarse = [](const Term& term) { return term.level->domainCount() <= kFewDomains; };
  for (const Rules::Skew& skew : required ? rules.spread : rules.preferredSpread) {
    if (isCoarse(*skew.term)) return skew.term->level;
  }
  if (required) return !rules.affinity.empty() && isCoarse(*rules.affinity[0]) ? rules.affinity[0]->level : nullptr;
  return !rules.preferences.empty() && isCoarse(*rules.preferences[0].term) ? rules.preferences[0].term->level
                                                                            : nullptr;
}

}  // namespace

NodeId Picker::pick(Pool& pool, const Probe& probe) {
  const auto tiers = probe.shape->filter->tiers(pool);
  if (tiers.empty()) return pickAmongEquals(pool, probe);
  for (const auto& tier : tiers) {
    if (const NodeId node = pickAmongEquals(*tier, probe); node != kNone) return node;
  }
  return kNone;
}

NodeId Picker::pickAmongEquals(Pool& pool, const Probe& probe) {
  Best best;
  const Level* required = coarseLevelOf(probe.shape->rules, /*required=*/true);
  if (const Level* level = required != nullptr ? required : coarseLevelOf(probe.shape->rules, /*required=*/false)) {
    Split& split = pool.split(*level);
    for (const Split::Domain& domain : split.domains()) {
      if (cluster_.rules.admits(probe.ties, *level, domain.id)) survey(*split.pool(domain.id), probe, best);
    }
  }
  if (required == nullptr) survey(pool, probe, best);

  // The few nodes that hold a wanted neighbour may be in no class that was compared.
  for (const auto& [term, weight] : probe.shape->rules.preferences) {
    if (weight <= 0 || term->matching.size() > kClassesCompared) continue;
    for (const auto& [domain, count] : term->matching) {
      const NodeId node = term->level->sample(domain);
      if (pool.contains(node) && cluster_.refusal(probe, node) == Refusal::None)
        consider(node, probe, /*prefers=*/true, best);
    }
  }
  return best.node;
}

void Picker::survey(Pool& pool, const Probe& probe, Best& best) {
  const bool prefers = probe.ties.prefer();
  for (size_t tries = kFirstTries;; tries *= 8) {
    int classes = 0;
    bool triedAll = true;
    pool.forEachClass(probe.request(), [&](const NodeList& alike) {
      if (!prefers && !probe.constrained) {
        consider(alike.lowest(), probe, /*prefers=*/false, best);
      } else if (prefers || best.node == kNone || scorer_.score(alike.lowest(), probe.request()).cost <= best.cost) {
        triedAll &= alike.size() <= tries;
        sample(alike, tries, probe, best);
      }
      return ++classes < kClassesCompared || best.node == kNone;
    });
    if (best.node != kNone || triedAll) return;
  }
}

// The nodes that a rule shuts come in long runs, so past its first few a large class is tried at scattered places.
void Picker::sample(const NodeList& alike, size_t tries, const Probe& probe, Best& best) {
  const bool prefers = probe.ties.prefer();
  int wanted = prefers ? kMembersCompared : 1;
  const auto tryNode = [&](NodeId node) {
    if (probe.constrained && cluster_.refusal(probe, node) != Refusal::None) return;
    consider(node, probe, prefers, best);
    --wanted;
  };
  const size_t size = alike.size();
  size_t step = 0;
  alike.forEach([&](NodeId node) {
    tryNode(node);
    return (++step < kMembersCompared || size <= tries) && wanted > 0;
  });
  for (; step < std::min(tries, size) && wanted > 0; ++step) tryNode(alike[size - 1 - mix(size, step) % size]);
}

void Picker::consider(NodeId node, const Probe& probe, bool prefers, Best& best) {
  const Best candidate{node, prefers ? cluster_.rules.preference(probe.ties, node) : 0,
                       scorer_.score(node, probe.request()).cost};
  const auto rank = [](const Best& it) { return std::tuple(-it.preference, it.cost, it.node); };
  if (best.node == kNone || rank(candidate) < rank(best)) best = candidate;
}

DeviceSet Picker::devicesOn(NodeId node, const Request& request) {
  const Room& room = cluster_.nodes[node].room;
  const int used = request.share.devices == 1 && room.fits(request) ? scorer_.score(node, request).deviceUse : -1;
  return used >= 0 ? room.deviceAt(used) : room.chooseDevices(request);
}

const Placement* Picker::seatAsPlanned(std::span<const Placement> plan) {
  for (const Placement& planned : plan) {
    const Probe probe = cluster_.probe(planned.pod);
    if (!probe.shape->filter->allows(planned.node) || cluster_.refusal(probe, planned.node) != Refusal::None ||
        cluster_.breach(planned.pod, planned.node)) {
      return &planned;
    }
    const bool sameDevices = cluster_.nodes[planned.node].room.fitsOn(probe.request(), planned.devices);
    cluster_.seat(planned.pod, {planned.node, Presence::Running,
                                sameDevices ? planned.devices : devicesOn(planned.node, probe.request())});
  }
  return nullptr;
}

}  // namespace muster::engine
