// The pods that an operator makes for a job: Kubeflow's, KubeRay, LeaderWorkerSet's and Volcano's.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "manifest/value.h"

namespace muster::dialect {

// These pods are alike, and are named NAME-INDEX.
struct OperatedPods {
  std::string name;
  // This has the labels and annotations that the operator adds.
  manifest::Value podTemplate;
  int count = 0;
  int firstIndex = 0;
  // Each pod has its index under this label, unless that is empty.
  std::string_view indexLabel;
  // They are made once all the pods at these indices run.
  std::vector<size_t> after;
  // The job has succeeded when they have.
  bool decide = false;
};

struct OperatedJob {
  std::vector<OperatedPods> sets;
  // The operator makes this too, unless it is null.
  manifest::Value podGroup;
  // Its other pods are deleted when it has succeeded.
  bool cleansUp = true;
};

// This is absent for any other kind. The object has its name and namespace. It throws InputError, also for what the
// operator's webhook would refuse.
std::optional<OperatedJob> operatedJobOf(const manifest::Value& object);

}  // namespace muster::dialect
