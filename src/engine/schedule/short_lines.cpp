#include "engine/schedule/short_lines.h"

#include <ranges>

#include "base/mix.h"
#include "engine/fit/split.h"

namespace muster::engine {

bool ShortLines::add(Line& line, bool mayUseReserved) {
  const Footprint& footprint = *line.footprint;
  if (fits(footprint, mayUseReserved)) return false;
  line.shortOf = mix(reinterpret_cast<uintptr_t>(footprint.filter.get()), reinterpret_cast<uintptr_t>(footprint.level),
                     footprint.request.fingerprint, footprint.pods, footprint.sets, mayUseReserved);
  const auto [entry, added] = shortages_.try_emplace(*line.shortOf);
  Shortage& shortage = entry->second;
  if (added) shortage = {footprint, mayUseReserved};
  offer(shortage, false);
  shortage.lines[line.queue].insert(&line);
  return true;
}

void ShortLines::remove(Line& line) {
  if (!line.shortOf) return;
  const auto shortage = shortages_.find(*line.shortOf);
  line.shortOf.reset();
  const auto lines = shortage->second.lines.find(line.queue);
  lines->second.erase(&line);
  if (lines->second.empty()) shortage->second.lines.erase(lines);
  if (shortage->second.lines.empty()) shortages_.erase(shortage);
}

std::vector<Line*> ShortLines::of(QueueId queue) const {
  std::vector<Line*> found;
  for (const auto& [key, shortage] : shortages_) {
    if (const auto lines = shortage.lines.find(queue); lines != shortage.lines.end())
      found.insert(found.end(), lines->second.begin(), lines->second.end());
  }
  return found;
}

void ShortLines::review() {
  for (auto& [key, shortage] : shortages_) {
    if (moreRoom_ || shortage.fits) offer(shortage, fits(shortage.footprint, shortage.mayUseReserved));
  }
  moreRoom_ = false;
}

std::vector<Line*> ShortLines::withRoom() const {
  // A gang that has been evicted waits in a line of its own.
  constexpr int kMostOfOneQueue = 4;
  std::vector<Line*> offered;
  for (const auto& [key, shortage] : shortages_) {
    if (!shortage.fits) continue;
    const int most = shortage.footprint.level == nullptr ? 1 : kMostOfOneQueue;
    for (const auto& [queue, lines] : shortage.lines)
      std::ranges::copy(lines | std::views::take(most), std::back_inserter(offered));
  }
  return offered;
}

void ShortLines::offer(Shortage& shortage, bool fits) {
  if (!fits && !shortage.fits) return;
  shortage.fits = fits;
  for (auto& [queue, lines] : shortage.lines) setAwake_(**lines.begin(), fits);
}

// Many footprints are tested while nothing moves.
std::span<const ShortLines::ReservedNode> ShortLines::reservedNodes() {
  if (std::exchange(listedAt_, cluster_.nodes.roomChanges().end()) == cluster_.nodes.roomChanges().end())
    return reservedNodes_;
  std::vector<NodeId> nodes;
  for (const GangId reserver : holds_.reservers()) {
    for (const Placement& placement : holds_.of(reserver).front().placements) nodes.push_back(placement.node);
  }
  std::ranges::sort(nodes);
  nodes.erase(std::ranges::unique(nodes).begin(), nodes.end());
  reservedNodes_.clear();
  for (const NodeId node : nodes) reservedNodes_.push_back({node, roomWithoutReservations(cluster_, node)});
  return reservedNodes_;
}

bool ShortLines::fits(const Footprint& footprint, bool mayUseReserved) {
  const Request& request = footprint.request;
  const int podsInSet = footprint.pods / footprint.sets;
  Pool& pool = footprint.filter->pool();
  Split* split = footprint.level == nullptr ? nullptr : &pool.split(*footprint.level);
  int64_t sets = 0;
  if (split == nullptr) {
    sets = pool.slots(request, footprint.pods) / podsInSet;
  } else {
    for (const auto& [slots, domain] : std::views::reverse(split->vacancies(request).ascending)) {
      if (slots < podsInSet || sets >= footprint.sets) break;
      sets += slots / podsInSet;
    }
  }
  if (sets >= footprint.sets || !mayUseReserved) return sets >= footprint.sets;

  HashMap<int, int64_t> byDomain;
  for (const auto& [node, room] : reservedNodes()) {
    const int64_t more = room.slots(request) - cluster_.nodes[node].room.slots(request);
    if (more <= 0 || !pool.contains(node)) continue;
    const int domain = split == nullptr ? 0 : footprint.level->domainOf(node);
    if (domain == kNone) continue;
    const auto [slots, added] = byDomain.try_emplace(domain);
    if (added) slots->second = (split == nullptr ? pool : *split->pool(domain)).slots(request, footprint.pods);
    sets += (slots->second + more) / podsInSet - slots->second / podsInSet;
    slots->second += more;
    if (sets >= footprint.sets) return true;
  }
  return false;
}

}  // namespace muster::engine
