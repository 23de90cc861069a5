#pragma once

#include "control/overview/job_list.h"
#include "control/overview/start_forecast.h"

namespace muster::control {

// Some nodes have accelerators of this model.
struct ModelOffer {
  // This is the node label that names the model. It is empty for nodes that name none.
  model::Label label;
  Symbol resource;
  int nodes = 0;
  int64_t mostPerNode = 0;
};

// This answers users' questions about their jobs, as of the controller's last step. Each answer costs a pass over all
// jobs or nodes.
class Overview {
 public:
  Overview(Controller& controller, Context& context, QueuedJobs& admission)
      : controller_(controller), context_(context), admission_(admission) {}

  Controller& controller() const { return controller_; }
  std::vector<JobSummary> jobs(const JobFilter& filter) const {
    return listJobs(controller_, context_, admission_, filter);
  }
  // This gives the handles of the jobs that have that name. An empty namespace stands for all.
  std::vector<ObjectRef> jobsNamed(const Symbol& namespaceName, const std::string& name) const;
  // This lists the job that the object is a part of, with all its owners, pods, groups and Workloads.
  std::vector<ObjectRef> partsAround(const ObjectRef& object) const;
  // The pod waits as this gang, if the engine knows it.
  model::GangId gangOf(const Symbol& namespaceName, std::string_view pod) const;
  // These are the queues that the namespace's LocalQueues lead to, or that its jobs are in.
  std::vector<model::QueueState> queuesOf(const Symbol& namespaceName) const;
  bool isNamespace(const Symbol& name) const;

  std::vector<ModelOffer> models() const;
  std::set<std::string> nodeLabelKeys() const;
  std::vector<std::string> podPriorityClasses() const;
  bool isRationed(const Symbol& priorityClass) const { return context_.priorities.isRationed(priorityClass); }
  std::vector<std::string> workloadPriorityClasses() const;

  // This is the last question that can be asked. See forecastStarts().
  StartForecast forecast(Time now, std::set<model::GangId> awaited, const std::function<bool()>& outOfTime = {}) const {
    return forecastStarts(context_, admission_, now, std::move(awaited), outOfTime);
  }

 private:
  Controller& controller_;
  Context& context_;
  QueuedJobs& admission_;
};

}  // namespace muster::control
