#pragma once

#include <compare>
#include <memory>

#include "sim/simulation.h"

// What `check` and `serve --dry-run` find out about a cluster that muster has yet to take over.
namespace muster::sim {

// A field or a setting that muster does not honour.
struct Finding {
  std::string message;
  std::string kind;
  std::string namespaceName;
  std::string name;

  static Finding about(const manifest::Value& object, std::string message);
  // "Job team/train"
  std::string title() const;
  auto operator<=>(const Finding&) const = default;
};

// Those of a pod are laid at its controller's door. Work that has finished has none.
std::vector<Finding> unsupportedIn(const manifest::Value& object);

// Long enough for victims to leave and their claimants to start, and for short gangs to be released.
inline constexpr Duration kTakeoverHorizon = 5 * kMinute;

// Runs the scenario that far. Nothing arrives, and only declared limits end a pod.
std::unique_ptr<Simulation> rehearseTakeover(Scenario scenario, control::Options options);

// One thing that muster would do.
struct Move {
  // "admit", "start", "evict" or "leave waiting".
  std::string_view action;
  std::string namespaceName;
  // Of the pod, or of the job that is admitted.
  std::string name;
  std::string queue;
  std::string node;
  std::string message;
};

std::vector<Move> movesOf(Simulation& simulation);

// A remark without its "note: " or "warning: ".
std::string withoutLevel(std::string_view remark);

}  // namespace muster::sim
