#include "engine/place/domains.h"

#include <algorithm>
#include <numeric>

#include "engine/fit/split.h"

namespace muster::engine {
namespace {

// The first of these nearly always takes the gang, so the other domains are ranked only once they have all failed.
constexpr size_t kShortlist = 16;
constexpr size_t kAllDomains = std::numeric_limits<size_t>::max();

// Returns the indices of the domains that hold `needed` pods: the tightest that hold `wished`, and then the roomiest.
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

std::vector<int> formerFirst(const SearchState& search, const Level& level, std::vector<int> domains) {
  if (search.former.empty()) return domains;
  HashMap<int, int> vacancies;
  for (const Restart::Home& home : search.former) vacancies[level.domainOf(home.node)] += search.vacanciesOn(home);
  std::ranges::stable_sort(domains, {}, [&](int domain) { return -vacancies[domain]; });
  return domains;
}

// Returns the domains worth trying, best first: exactly `most` of them, or all.
std::vector<int> rankDomains(SearchState& search, int part, int index, size_t most) {
  const Level& level = search.levelAt(search.topology(part), index);
  if (search.anchors[part] != kNone) {
    const int domain = level.domainOf(search.anchors[part]);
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
    for (const int member : search.tally[at].groups) {
      auto lead = std::ranges::find(leads, search.group(member).shape,
                                    [&](const Lead& it) { return search.group(it.group).shape; });
      if (lead == leads.end()) lead = leads.insert(lead, {member});
      lead->wished += search.tally.open(member);
    }
    for (const int child : search.tally[at].children) self(self, child);
  };
  collect(collect, part);
  if (leads.empty()) return {};
  for (Lead& lead : leads)
    lead.needed =
        search.tally.leastPods(part, [&](int it) { return search.group(it).shape == search.group(lead.group).shape; });
  std::ranges::stable_sort(leads, std::greater(),
                           [&](const Lead& it) { return it.needed * search.group(it.group).shape->size; });
  // If no shape is sure to be needed, each one's domains are candidates.
  if (leads.front().needed > 0) leads.resize(1);

  struct RankedDomain {
    Loss loss;
    bool cramped;
    double slots;
    double slotsAround;
    int domain;
  };
  std::vector<RankedDomain> candidates;
  boost::unordered_flat_set<int> listed;
  for (const Lead& lead : leads) {
    const Shape& shape = *search.group(lead.group).shape;
    Pool* pool = search.narrow(shape.filter->pool(), search.gang->parentOf(part));
    if (pool == nullptr) continue;
    const Lanes lanes = shape.request.lanes();
    Split* wider = index == 0 ? nullptr : &pool->split(search.levelAt(search.topology(part), index - 1));
    if (wider != nullptr) wider->domains();
    Split& split = pool->split(level);
    const Split::Vacancies& vacancies = split.vacancies(shape.request);
    const int needed = std::max(lead.needed, 1);
    std::vector<int> worthTrying(search.maker != nullptr ? split.count() : 0);
    std::iota(worthTrying.begin(), worthTrying.end(), 0);
    if (search.maker == nullptr)
      worthTrying = tightestFirst(vacancies, needed, lead.wished, leads.size() == 1 ? most : split.count());
    std::ranges::sort(worthTrying);
    for (const int at : worthTrying) {
      const Split::Domain& domain = split.at(at);
      const auto slots = static_cast<double>(vacancies.ofDomain[at]);
      if (leads.size() > 1 && !listed.insert(domain.id).second) continue;
      const Loss loss = search.maker == nullptr
                            ? Loss{}
                            : search.maker->estimate(*split.pool(domain.id), search.probes[lead.group], needed);
      const double around =
          wider == nullptr ? 0 : wider->find(wider->level().domainOf(domain.members.front()))->slots(lanes);
      // The best is the tightest that also holds the surplus, or else the roomiest.
      const bool cramped = slots < lead.wished;
      candidates.push_back({loss, cramped, cramped ? -slots : slots, around, domain.id});
    }
  }
  std::ranges::stable_sort(
      candidates, {}, [](const RankedDomain& it) { return std::tie(it.loss, it.cramped, it.slots, it.slotsAround); });
  std::vector<int> domains;
  domains.reserve(candidates.size());
  for (const RankedDomain& candidate : candidates) domains.push_back(candidate.domain);
  return domains;
}

}  // namespace

bool tryScopes(SearchState& search, int part, Levels levels, const std::function<bool()>& attempt) {
  const model::TopologyConstraint& constraint = search.topology(part);
  const SearchState::Checkpoint start = search.checkpoint();
  const int narrowest =
      levels == Levels::RequiredOnly ? constraint.required : std::max(constraint.preferred, constraint.required);
  for (int index = narrowest; index >= constraint.required; --index) {
    const Level* level = index < 0 ? nullptr : &search.levelAt(constraint, index);
    const auto succeedsIn = [&](int domain) {
      search.setScope(part, {level, domain, index});
      if (attempt()) return true;
      search.rewind(start);
      return false;
    };
    const size_t most = search.former.empty() ? kShortlist : kAllDomains;
    const std::vector<int> first = level == nullptr
                                       ? std::vector<int>{kNone}
                                       : formerFirst(search, *level, rankDomains(search, part, index, most));
    if (std::ranges::any_of(first, succeedsIn)) return true;
    if (first.size() != most) continue;
    for (const int domain : rankDomains(search, part, index, kAllDomains)) {
      if (std::ranges::count(first, domain) == 0 && succeedsIn(domain)) return true;
    }
  }
  return false;
}

}  // namespace muster::engine
