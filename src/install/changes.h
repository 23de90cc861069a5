#pragma once

#include <functional>
#include <string>

#include "kube/client.h"

namespace muster::install {

// Not serve's own name, or each would take away the fields that the other has set.
inline constexpr std::string_view kFieldManager = "muster-install";

// Hears of each object, as "deployment/muster", and what became of it.
using Progress = std::function<void(const std::string& object, std::string_view outcome)>;

// How a take-over or an uninstall writes to a cluster, and tells the user.
struct Changes {
  kube::Client& client;
  bool dryRun = false;
  Progress progress;
  // What the user must know or do.
  std::function<void(const std::string& sentence)> note;

  // These send nothing in a dry run, and throw Error.
  void make(const manifest::Value& object, kube::Request request, std::string_view outcome) const;
  // Silent if it is not there.
  void remove(const manifest::Value& object, std::string_view outcome = "deleted") const;
};

// "deployment/muster"
std::string nameOf(const manifest::Value& object);
bool isDefinition(const manifest::Value& object);
manifest::Value objectNamed(std::string_view apiVersion, std::string_view kind, std::string_view space,
                            std::string_view name);
// False if the time ran out first.
bool waitUntil(kube::Client& client, Duration timeout, Duration pause, const std::function<bool()>& condition);

}  // namespace muster::install
