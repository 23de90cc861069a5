#pragma once

#include <map>

#include "dialect/core/pod.h"
#include "dialect/core/policies.h"

namespace muster::control {

// The two system-critical classes have this value or a higher one, which no other class may have.
inline constexpr int kCriticalPriority = 2'000'000'000;

class Priorities {
 public:
  Priorities();

  // Without a class, it removes the name.
  void set(const Symbol& name, const std::optional<dialect::PriorityClass>& priorityClass);
  // Whether anything changed since the last call.
  bool commit() { return std::exchange(changed_, false); }
  bool changed() const { return changed_; }

  // Null if there is none.
  const dialect::PriorityClass* find(const Symbol& name) const;
  const dialect::PriorityClass* globalDefault() const { return default_; }
  // A class that does not exist counts as none.
  dialect::PriorityClass of(const dialect::PodSpec& pod) const;

 private:
  std::map<Symbol, dialect::PriorityClass> classes_;
  const dialect::PriorityClass* default_ = nullptr;
  bool changed_ = false;
};

}  // namespace muster::control
