#pragma once

#include <string>
#include <vector>

#include "manifest/value.h"

// What stands in for a container, which never runs on a fake node.
namespace muster::fleet {

class FakeContainer {
 public:
  // Throws Error if the pod has not started that container.
  FakeContainer(manifest::Value pod, std::string_view name);

  bool running() const { return status_["state"]["terminated"].isNull(); }
  std::string hostname() const;
  // NAME=value: those that the pod spells out or takes from its own fields, and HOSTNAME.
  std::vector<std::string> environment() const;
  // A line for its start, and one for its end.
  std::vector<std::string> log(bool timestamps) const;

 private:
  manifest::Value pod_;
  manifest::Value spec_;
  manifest::Value status_;
};

}  // namespace muster::fleet
