#pragma once

#include <optional>

#include "bench/object_template.h"
#include "bench/scenario.h"

namespace muster::bench {

// On everything that a run makes, with the run's id.
inline constexpr std::string_view kRunLabel = "muster.dev/bench-run";

// What a job must reach to be done.
enum class Goal { Scheduled, Running, Finished };

// The objects of a scenario. A "job" is one Job, or one gang of bare pods.
class Workload {
 public:
  // Reads and checks the templates, and needs no cluster. Throws InputError with file and line.
  explicit Workload(Scenario scenario);

  const Scenario& scenario() const { return scenario_; }
  bool usesJobs() const { return usesJobs_; }
  Goal goal() const { return goal_; }
  // How many of its pods run at once.
  int widthOf(int job) const { return widths_[job % widths_.size()]; }
  int64_t podCount() const;
  int namespaceCount() const { return std::min(scenario_.namespaces, scenario_.jobCount); }
  // The first job of each template.
  int sampleCount() const { return static_cast<int>(templates_.size()); }
  const std::string& fileOf(int job) const { return templates_[job % templates_.size()].file(); }
  // The name that the pods ask for.
  const std::string& schedulerName() const { return schedulerName_; }

  // Its PodGroup if it has one, then its Job or its pods.
  std::vector<manifest::Value> objectsOf(int job, const std::string& run, const std::string& space) const;
  // Null without DRA.
  manifest::Value claimTemplate(const std::string& run, const std::string& space) const;

 private:
  void inspect(const ObjectTemplate& source);
  void chooseGoal();
  void preparePod(manifest::Value& pod, const std::string& run, const std::string& group) const;
  manifest::Value podGroup(int width) const;

  Scenario scenario_;
  std::vector<ObjectTemplate> templates_;
  std::optional<ObjectTemplate> claim_;
  std::vector<int> widths_;
  std::string schedulerName_;
  bool usesJobs_ = true;
  Goal goal_ = Goal::Finished;
};

std::string namespaceOf(const std::string& run, int index);
// The job that a Job or pod of this name belongs to.
std::optional<int> jobOfName(std::string_view name);

}  // namespace muster::bench
