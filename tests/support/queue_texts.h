#pragma once

#include <string>

// Kueue's objects and queued Jobs, as YAML documents. Arguments named after a field are extra members of it, in flow
// style. Everything is in the namespace `default`, and quota is of CPUs.
namespace muster::test {

std::string kueueObjectText(const std::string& kind, const std::string& name, const std::string& members = "");
// A ClusterQueue over the flavor "any", and a LocalQueue of the same name.
std::string clusterQueueText(const std::string& name, int cpus, const std::string& spec = "",
                             const std::string& quota = "");
// The flavor "any", and the WorkloadPriorityClasses "low" and "high".
std::string flavorAndClassesText(const std::string& flavorSpec = "");
// `members` are in block style.
std::string configurationText(const std::string& members);

// Each pod asks for one CPU.
struct QueuedJobText {
  std::string name;
  std::string queue = "team";
  int pods = 1;
  std::string priority;
  std::string labels;
  std::string annotations;
  std::string podAnnotations;
  std::string podSpec;
  bool suspended = true;

  std::string text() const;
  std::string podTemplate() const;
};

}  // namespace muster::test
