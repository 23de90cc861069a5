// The part of GangSearch that chooses topology domains.
#include <algorithm>
#include <numeric>

#include "engine/fit/split.h"
#include "engine/place/gang_search.h"

namespace muster::engine {
namespace {

// The first of these nearly always takes the gang, so the other domains are ranked only once they have all failed.
constexpr size_t kShortlist = 16;
constexpr size_t kAllDomains = std::numeric_limits<size_t>::max();

// The indices of the domains that hold `needed` pods: the tightest that hold `wished`, and then the roomiest.
std::vector<int> tightestFirst(const Split::Vacancies& vacancies, int needed, int wished, size_t most) {
  std::vector<int> found;
  const auto& ascending = vacancies.ascending;
  const auto ample = ascending.lower_bound({std::max(needed, wished), 0});
  for (auto at = ample; at != ascending.end() && found.size() < most; ++at) found.push_back(at->second);
  for (auto at = std::reverse_iterator(ample); at != ascending.rend() && at->first >= needed && found.size() < most;
       ++at)
    found.push_back(at->second);
  return found;
}

}  // namespace

const Level& GangSearch::levelAt(const model::TopologyConstraint& constraint, int index) {
  return cluster_.nodes.level(std::span(constraint.levels).first(index + 1));
}

bool GangSearch::needsScope(int part) const {
  return gang_->hasTopology && !scopes_[part] && (topology(part).required >= 0 || topology(part).preferred >= 0);
}

void GangSearch::setScope(int part, const Scope& scope) {
  scopes_[part] = scope;
  scoped_.push_back(part);
}

// The nodes of the pool inside the scopes of the subgroup and its ancestors; null for none.
Pool* GangSearch::narrow(Pool& pool, int part) {
  if (part == kNone || !gang_->hasTopology) return &pool;
  Pool* outer = narrow(pool, gang_->parentOf(part));
  const std::optional<Scope>& scope = scopes_[part];
  return outer != nullptr && scope && scope->level != nullptr ? outer->split(*scope->level).pool(scope->domain) : outer;
}

void GangSearch::findAnchors() {
  anchors_.assign(gang_->parts.size(), kNone);
  if (gang_->running == 0 && gang_->parts[0].held == 0) return;
  for (const PodId id : gang_->pods) {
    const PodRecord& pod = cluster_.pods[id];
    const bool stays = pod.seat.presence == Presence::Running || isHeld(pod.seat.presence);
    if (!stays || !cluster_.nodes[pod.seat.node].present) continue;
    for (int part = pod.leaf; part != kNone; part = gang_->parentOf(part)) {
      if (anchors_[part] == kNone || pod.seat.node < anchors_[part]) anchors_[part] = pod.seat.node;
    }
  }
}

// Makes the attempt in one domain after another: from the preferred level out to the required one, or to the cluster.
bool GangSearch::tryScopes(int part, const std::function<bool()>& attempt) {
  const model::TopologyConstraint& constraint = topology(part);
  const Checkpoint start = checkpoint();
  // Backtracking is a last resort, so it spends no steps on preferences.
  const int narrowest = stepsLeft_ > 0 ? constraint.required : std::max(constraint.preferred, constraint.required);
  for (int index = narrowest; index >= constraint.required; --index) {
    const Level* level = index < 0 ? nullptr : &levelAt(constraint, index);
    const auto succeedsIn = [&](int domain) {
      setScope(part, {level, domain, index});
      if (attempt()) return true;
      rewind(start);
      return false;
    };
    const size_t most = former_.empty() ? kShortlist : kAllDomains;
    const std::vector<int> first =
        level == nullptr ? std::vector<int>{kNone} : formerFirst(*level, rankDomains(part, index, most));
    if (std::ranges::any_of(first, succeedsIn)) return true;
    if (first.size() != most) continue;
    for (const int domain : rankDomains(part, index, kAllDomains)) {
      if (std::ranges::count(first, domain) == 0 && succeedsIn(domain)) return true;
    }
  }
  return false;
}

// The domains worth trying, best first: exactly `most` of them, or all.
std::vector<int> GangSearch::rankDomains(int part, int index, size_t most) {
  const Level& level = levelAt(topology(part), index);
  if (anchors_[part] != kNone) {
    const int domain = level.domainOf(anchors_[part]);
    return domain == kNone ? std::vector<int>() : std::vector{domain};
  }

  // The shape that takes most of the room stands for the subgroup.
  struct Lead {
    int group = kNone;
    int needed = 0;
    int wished = 0;
  };
  std::vector<Lead> leads;
  const auto collect = [&](const auto& self, int at) -> void {
    for (const int member : tally_[at].groups) {
      auto lead = std::ranges::find(leads, group(member).shape, [&](const Lead& it) { return group(it.group).shape; });
      if (lead == leads.end()) lead = leads.insert(lead, {member});
      lead->wished += tally_.open(member);
    }
    for (const int child : tally_[at].children) self(self, child);
  };
  collect(collect, part);
  if (leads.empty()) return {};
  for (Lead& lead : leads)
    lead.needed = tally_.leastPods(part, [&](int it) { return group(it).shape == group(lead.group).shape; });
  std::ranges::stable_sort(leads, std::greater(),
                           [&](const Lead& it) { return it.needed * group(it.group).shape->size; });
  // If no shape is sure to be needed, each one's domains are candidates.
  if (leads.front().needed > 0) leads.resize(1);

  struct Candidate {
    Loss loss;
    bool cramped;
    double slots;
    double slotsAround;
    int domain;
  };
  std::vector<Candidate> candidates;
  boost::unordered_flat_set<int> listed;
  for (const Lead& lead : leads) {
    const Shape& shape = *group(lead.group).shape;
    Pool* pool = narrow(shape.filter->pool(), gang_->parentOf(part));
    if (pool == nullptr) continue;
    const Lanes lanes = shape.request.lanes();
    Split* wider = index == 0 ? nullptr : &pool->split(levelAt(topology(part), index - 1));
    if (wider != nullptr) wider->domains();
    Split& split = pool->split(level);
    const Split::Vacancies& vacancies = split.vacancies(shape.request);
    const int needed = std::max(lead.needed, 1);
    std::vector<int> worthTrying(maker_ != nullptr ? split.count() : 0);
    std::iota(worthTrying.begin(), worthTrying.end(), 0);
    if (maker_ == nullptr)
      worthTrying = tightestFirst(vacancies, needed, lead.wished, leads.size() == 1 ? most : split.count());
    std::ranges::sort(worthTrying);
    for (const int at : worthTrying) {
      const Split::Domain& domain = split.at(at);
      const auto slots = static_cast<double>(vacancies.ofDomain[at]);
      if (leads.size() > 1 && !listed.insert(domain.id).second) continue;
      const Loss loss =
          maker_ == nullptr ? Loss{} : maker_->estimate(*split.pool(domain.id), probes_[lead.group], needed);
      const double around =
          wider == nullptr ? 0 : wider->find(wider->level().domainOf(domain.members.front()))->slots(lanes);
      // The tightest that also holds the surplus; failing that, the roomiest.
      const bool cramped = slots < lead.wished;
      candidates.push_back({loss, cramped, cramped ? -slots : slots, around, domain.id});
    }
  }
  std::ranges::stable_sort(
      candidates, {}, [](const Candidate& it) { return std::tuple(it.loss, it.cramped, it.slots, it.slotsAround); });
  std::vector<int> domains;
  domains.reserve(candidates.size());
  for (const Candidate& candidate : candidates) domains.push_back(candidate.domain);
  return domains;
}

// Fills free room in as few domains of each lower level as it can: the roomiest first, and the tightest for the rest.
int GangSearch::placeCompactly(Pool& pool, const model::TopologyConstraint& constraint, int index, int groupIndex,
                               int wanted) {
  if (index >= std::ssize(constraint.levels) || constraint.levels[index].view() == kHostnameLabel) {
    return placeIn(pool, groupIndex, wanted, false);
  }
  const Level& level = levelAt(constraint, index);
  Split& split = pool.split(level);
  const Lanes lanes = group(groupIndex).shape->request.lanes();
  std::vector<std::pair<double, int>> roomy;
  for (const Split::Domain& domain : split.domains()) {
    if (domain.slots(lanes) > 0) roomy.emplace_back(domain.slots(lanes), domain.id);
  }
  std::ranges::sort(roomy);

  const NodeId neighbour = placements_.empty() ? anchors_[0] : placements_.back().node;
  int placed = 0;
  if (Pool* beside = neighbour == kNone ? nullptr : split.pool(level.domainOf(neighbour))) {
    placed = placeCompactly(*beside, constraint, index + 1, groupIndex, wanted);
  }
  while (placed < wanted && !roomy.empty()) {
    const auto next =
        std::ranges::lower_bound(roomy, std::pair(std::min<double>(wanted - placed, roomy.back().first), -1));
    placed += placeCompactly(*split.pool(next->second), constraint, index + 1, groupIndex, wanted - placed);
    roomy.erase(next);
  }
  return placed;
}

}  // namespace muster::engine
