#pragma once

#include <map>
#include <set>
#include <string>

#include "control/controller.h"
#include "control/outbox.h"
#include "model/node_demand.h"

namespace muster::control {

// Keeps a placeholder pod for each member of the gangs that an autoscaler cannot see.
class Placeholders {
 public:
  Placeholders(const Options& options, Outbox& outbox);

  void observe(const dialect::Pod& pod);
  void forget(const Symbol& namespaceName, std::string_view name);
  bool any() const { return !existing_.empty(); }
  // Takes out the gangs that are too many, or all while the API server refuses placeholders.
  void keepWhatCanBeShown(std::vector<model::UnseenGang>& gangs, Time now) const;
  void update(const std::vector<model::UnseenGang>& gangs, Time now);

 private:
  struct Existing {
    std::string uid;
    bool marked = false;
  };

  struct Wanted {
    manifest::Value pod;
    int count = 0;
    // The count has been the same since then.
    Time since = 0;
  };

  void create(const std::string& name, manifest::Value pod, Time now);
  void mark(const std::string& name, const Existing& pod, Time now);
  void send(const std::string& name, decltype(Write::action) action, Time now);

  Outbox& outbox_;
  manifest::Value nodeRequirements_;
  std::map<std::string, Existing, std::less<>> existing_;
  // These are by the prefix of their names.
  std::map<std::string, Wanted> wanted_;
  std::set<std::string> underWay_;
  Time refusedUntil_ = 0;
};

}  // namespace muster::control
