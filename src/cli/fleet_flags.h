#pragma once

#include <functional>
#include <vector>

#include "cli/command.h"
#include "fleet/spec.h"

namespace muster::cli {

// The flags that describe a fleet, shared by `up` and the `fleet` commands.
class FleetFlags {
 public:
  FleetFlags() { values_.gpus = 8; }

  void addName(Command& command);
  void addCount(Command& command);
  void addShape(Command& command);
  void addGroups(Command& command);
  void addSettings(Command& command);
  void addPlacement(Command& command);

  const std::string& name() const { return values_.name; }
  bool countGiven() const { return count_ && count_->given(); }
  // The first name of each flag that the user gave.
  std::vector<std::string> given() const;
  // The defaults, changed by the flags that were given.
  fleet::Spec spec() const;
  // The same, with another spec in place of the defaults.
  fleet::Spec over(fleet::Spec base) const;

 private:
  // The owner is the spec or its settings.
  template <typename Field, typename Owner>
  Flag add(Command& command, const std::string& names, Field Owner::* field, const std::string& help);

  fleet::Spec values_;
  std::string controller_ = "muster";
  std::string poolsFile_;
  std::optional<Flag> count_;
  std::vector<std::pair<std::string, Flag>> flags_;
  std::vector<std::function<void(fleet::Spec&)>> overrides_;
};

}  // namespace muster::cli
