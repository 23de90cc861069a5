#include "sim/earlier_waits.h"

#include "dialect/core/fields.h"
#include "dialect/kueue/names.h"
#include "dialect/kueue/workload_status.h"
#include "sim/job_state.h"

namespace muster::sim {

EarlierWaits::EarlierWaits(const Simulation& simulation) {
  if (simulation.origin() == 0) return;
  for (const StoredObject& object : simulation.store().objects()) {
    if (object.kind != &workloadKind() || object.applied() == nullptr) continue;
    if (dialect::isTrue(*object.applied(), dialect::kueue::kAdmitted)) continue;
    const Duration waited = simulation.origin() - inLineSince(simulation.store(), *object.applied());
    if (waited > 0) byWorkload_[{object.namespaceName, object.name}].waited = waited;
  }
}

Duration EarlierWaits::of(const SimPod& pod) {
  // A pod that waits behind a gate has existed all along.
  if (byWorkload_.empty() || pod.object != nullptr) return 0;
  const std::string_view workload = dialect::valueOf(pod.pod.spec->annotations, dialect::kueue::kWorkloadAnnotation);
  const auto found = byWorkload_.find({pod.pod.namespaceName, workload});
  if (found == byWorkload_.end()) return 0;
  Earlier& earlier = found->second;
  earlier.firstPodsMade = std::min(earlier.firstPodsMade, pod.pod.created);
  return pod.pod.created == earlier.firstPodsMade ? earlier.waited : 0;
}

}  // namespace muster::sim
