#include "cli/engine_flags.h"

#include <algorithm>

#include "base/error.h"

namespace muster::cli {

void EngineFlags::addTo(Command command) {
  command.option("--actions", actions_, "What the scheduler may do")
      .commaSeparated()
      .oneOf({"allocate", "reserve", "preempt", "reclaim", "consolidate"})
      .valueName("LIST");
  command.option("--policy", policy_, "How to choose among the nodes that fit")
      .oneOf({"fragmentation", "pack", "spread"})
      .valueName("NAME");
  command.duration("--reserve-after", reserveAfter_, "How long the first gang in line waits before it holds nodes");
  command.duration("--usage-half-life", usageHalfLife_,
                   "Let past use lower a queue's share, fading by half in this time; 0 turns it off");
}

model::Settings EngineFlags::settings() const {
  if (reserveAfter_ < 0) refuse("--reserve-after must not be negative");
  if (usageHalfLife_ < 0) refuse("--usage-half-life must not be negative");
  const auto has = [&](std::string_view action) { return std::ranges::find(actions_, action) != actions_.end(); };
  model::Settings settings{.allocate = has("allocate"),
                           .reserve = has("reserve"),
                           .preempt = has("preempt"),
                           .reclaim = has("reclaim"),
                           .consolidate = has("consolidate"),
                           .reserveAfter = reserveAfter_,
                           .usageHalfLife = usageHalfLife_};
  if (policy_ == "pack") settings.policy = model::Policy::Pack;
  if (policy_ == "spread") settings.policy = model::Policy::Spread;
  return settings;
}

}  // namespace muster::cli
