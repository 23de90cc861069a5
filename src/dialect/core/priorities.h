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
  // Whether anything changed since the last call.
  bool commit() { return std::exchange(changed_, false); }
  bool changed() const { return changed_; }

  // Null if there is none.
  const PriorityClass* find(const Symbol& name) const;
  const PriorityClass* globalDefault() const { return default_; }
  std::vector<std::string> names() const;
  // A class that does not exist counts as none.
  PriorityClass of(const PodSpec& pod) const;

 private:
  std::map<Symbol, PriorityClass> classes_;
  const PriorityClass* default_ = nullptr;
  bool changed_ = false;
};

}  // namespace muster::dialect
