#pragma once

#include <map>
#include <optional>
#include <utility>

#include "dialect/core/pod.h"
#include "dialect/core/policies.h"

namespace muster::dialect {

// The two system-critical classes have this value or a higher one, which no other class may have.
inline constexpr int kCriticalPriority = 2'000'000'000;

class Priorities {
 public:
  Priorities();

  // Without a class, it removes the name.
  void set(const Symbol& name, const std::optional<PriorityClass>& priorityClass);
  // Call this for each ResourceQuota, with a null object once it is gone. Throws InputError.
  void setQuota(const Symbol& namespaceName, std::string_view name, const manifest::Value& quota);
  // Whether anything changed since the last call.
  bool commit() { return std::exchange(changed_, false); }
  bool changed() const { return changed_; }

  // Null if there is none.
  const PriorityClass* find(const Symbol& name) const;
  const PriorityClass* globalDefault() const { return default_; }
  // Kubernetes limits who may use a class through their pods, so no annotation may name such a class. That holds for
  // the system's own, and for any that a ResourceQuota of any namespace is scoped to.
  bool isRationed(const Symbol& name) const;
  std::vector<std::string> names() const;
  // A class that does not exist counts as none.
  PriorityClass of(const PodSpec& pod) const;

 private:
  std::map<Symbol, PriorityClass> classes_;
  // These are the PriorityClass terms of each quota's scopes.
  std::map<std::pair<Symbol, std::string>, model::Selector> scopes_;
  const PriorityClass* default_ = nullptr;
  bool changed_ = false;
};

}  // namespace muster::dialect
