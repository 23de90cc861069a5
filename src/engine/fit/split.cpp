#include "engine/fit/split.h"

#include <cmath>

namespace muster::engine {

double Split::Domain::slots(const Lanes& wanted) const {
  double count = free[kPodsDim];
  for (size_t lane = 0; lane < wanted.size(); ++lane) {
    if (wanted[lane] > 0) count = std::min(count, free[lane] / static_cast<double>(wanted[lane]));
  }
  return std::floor(count + 1e-6);
}

Split::Split(Nodes& nodes, const std::vector<NodeId>& members, const Level& level)
    : nodes_(nodes), members_(members), level_(level), domainOfMember_(members.size(), kNone) {
  for (size_t at = 0; at < members.size(); ++at) {
    const int domain = level.domainOf(members[at]);
    if (domain == kNone) continue;
    const auto [entry, added] = indexOfDomain_.try_emplace(domain, static_cast<int>(domains_.size()));
    if (added) domains_.push_back({.id = domain});
    domains_[entry->second].members.push_back(members[at]);
    domainOfMember_[at] = entry->second;
  }
}

std::span<const Split::Domain> Split::domains() {
  if (domains_.empty()) return {};
  counted_.resize(members_.size());
  follower_.catchUp(nodes_, members_, [&](size_t at) {
    const int index = domainOfMember_[at];
    Lanes& before = counted_[at];
    if (index == kNone) return;
    const Lanes now = nodes_[members_[at]].room.lanes();
    for (size_t lane = 0; lane < now.size(); ++lane)
      domains_[index].free[lane] += static_cast<double>(now[lane] - before[lane]);
    before = now;
  });
  return domains_;
}

const Split::Vacancies& Split::vacancies(const Request& request) {
  constexpr size_t kMostSizes = 48;
  Request coarse = request.coarsened();
  auto found = std::ranges::find(vacancies_, coarse.fingerprint, [](const auto& it) { return it.request.fingerprint; });
  if (found == vacancies_.end()) {
    if (vacancies_.size() == kMostSizes) vacancies_.pop_back();
    found = vacancies_.insert(vacancies_.end(), {.request = std::move(coarse),
                                                 .ofDomain = std::vector<int64_t>(domains_.size()),
                                                 .ofMember = std::vector<int>(members_.size())});
  }
  vacancies_.splice(vacancies_.begin(), vacancies_, found);
  Vacancies& sized = vacancies_.front();
  if (domains_.empty()) return sized;

  // Changes come in runs within a domain, which is listed again only when its run ends.
  int unlisted = kNone;
  const auto list = [&] {
    if (unlisted != kNone && sized.ofDomain[unlisted] > 0) sized.ascending.emplace(sized.ofDomain[unlisted], unlisted);
  };
  sized.follower.catchUp(nodes_, members_, [&](size_t at) {
    const int index = domainOfMember_[at];
    const auto slots = static_cast<int>(std::min<int64_t>(nodes_[members_[at]].room.slots(sized.request), 1 << 30));
    if (index == kNone || slots == sized.ofMember[at]) return;
    if (index != unlisted) {
      list();
      unlisted = index;
      sized.ascending.erase({sized.ofDomain[index], index});
    }
    sized.ofDomain[index] += slots - std::exchange(sized.ofMember[at], slots);
  });
  list();
  return sized;
}

const Split::Domain* Split::find(int domain) const {
  const auto found = indexOfDomain_.find(domain);
  return found == indexOfDomain_.end() ? nullptr : &domains_[found->second];
}

Pool* Split::pool(int domain) {
  const auto found = indexOfDomain_.find(domain);
  if (found == indexOfDomain_.end()) return nullptr;
  Domain& chosen = domains_[found->second];
  if (!chosen.pool) chosen.pool = std::make_unique<Pool>(nodes_, chosen.members);
  return chosen.pool.get();
}

}  // namespace muster::engine
