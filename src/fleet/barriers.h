#pragma once

#include <functional>
#include <optional>

#include "base/hash_map.h"
#include "dialect/jobset/in_place.h"
#include "kube/watch.h"

namespace muster::fleet {

// Follows the JobSets that restart in place, so that fake pods can play their agents.
class Barriers {
 public:
  // `onChange` gets a JobSet's uid.
  Barriers(kube::Client& client, std::function<void(const std::string&)> onChange)
      : client_(client), onChange_(std::move(onChange)) {}

  // Nothing is watched until a JobSet's pod has come.
  void start();
  // Returns what the agent of a pod at that attempt announces now, if it announces anything.
  std::optional<int> announcement(std::string_view jobSetUid, std::optional<int> attempt) const;

 private:
  void observe(const manifest::Value& jobSet);

  kube::Client& client_;
  std::function<void(const std::string&)> onChange_;
  TextMap<dialect::jobset::Barrier> barriers_;
  std::optional<kube::Watch> watch_;
};

}  // namespace muster::fleet
