#pragma once

#include "control/controller.h"
#include "sim/store.h"

namespace muster::sim {

// Stands in for the API server's call to muster's webhook, which suspends a queued job and gates a queued pod.
class Webhook {
 public:
  Webhook(const Store& store, const control::Options& options);

  // Cheap. False for most objects.
  bool mayConcern(const Symbol& namespaceName, const manifest::Value& metadata) const;
  // For a new object. Throws InputError.
  void intercept(manifest::Value& object) const;
  // For a later copy of an object. Throws InputError.
  void interceptChange(manifest::Value& object, const manifest::Value& before) const;

 private:
  bool hasDefaultQueue(std::string_view namespaceName) const;

  const Store& store_;
  std::shared_ptr<const dialect::kueue::Config> config_;
  model::Selector namespaces_;
  const control::Kind* localQueue_;
};

}  // namespace muster::sim
