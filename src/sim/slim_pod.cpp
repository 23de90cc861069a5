#include "sim/slim_pod.h"

#include <tuple>

namespace muster::sim {
namespace {

template <typename AnyPod>
auto ownFields(AnyPod& pod) {
  return std::tie(pod.namespaceName, pod.name, pod.labels, pod.spec, pod.created, pod.started, pod.goneBy, pod.node,
                  pod.nominatedNode, pod.phase, pod.boundByMuster);
}

}  // namespace

SlimPod::SlimPod(dialect::Pod pod, const SlimPod* like) {
  auto mine = ownFields(*this);
  auto given = ownFields(pod);
  mine.swap(given);
  rest_ = like != nullptr && *like->rest_ == pod ? like->rest_ : std::make_shared<dialect::Pod>(std::move(pod));
}

dialect::Pod& SlimPod::editRest() {
  if (rest_.use_count() > 1) rest_ = std::make_shared<dialect::Pod>(*rest_);
  return *rest_;
}

dialect::Pod SlimPod::whole() const {
  dialect::Pod pod = *rest_;
  ownFields(pod) = ownFields(*this);
  return pod;
}

}  // namespace muster::sim
