#include "dialect/kueue/ranks.h"

#include <algorithm>

#include "dialect/core/fields.h"
#include "dialect/jobs/job_kind.h"
#include "dialect/kueue/names.h"

namespace muster::dialect::kueue {
namespace {

constexpr std::string_view kIndexOffsetAnnotation = "kueue.x-k8s.io/pod-index-offset";

bool startsEachPodSetFromZero(const Symbol& indexLabel) {
  return std::ranges::any_of(dialect::jobKinds(), [&](const JobKind& kind) {
    return kind.ranks.indexLabel == indexLabel.view() && !kind.ranks.leaderIsCounted;
  });
}

}  // namespace

PodRank rankInWorkload(const Pod& pod, const std::vector<model::PodSet>& podSets) {
  PodRank rank{.podSet = labelOf(pod, kPodSetLabel)};
  if (rank.podSet.empty()) rank.podSet = roleOf(pod);
  auto podSet = podSets.begin();
  if (podSets.size() != 1) podSet = std::ranges::find(podSets, Symbol(rank.podSet), &model::PodSet::name);
  if (podSet == podSets.end()) return rank;

  // Where the Workload names no label, those that the pod's controller sets will do.
  const model::RankLabels& labels = podSet->ranks;
  const std::string_view jobLabel = labels.jobIndex.empty() ? kJobIndexLabel : labels.jobIndex.view();
  rank.job = std::max(parseInteger(labelOf(pod, jobLabel)).value_or(-1), -1);
  const std::optional<int> index = labels.index.empty() ? rankOf(pod) : parseInteger(labelOf(pod, labels.index.view()));
  const int first = parseInteger(annotationOf(pod, kIndexOffsetAnnotation)).value_or(labels.firstIndex);
  if (index && first >= 0 && *index >= first) rank.index = *index - first;
  return rank;
}

void numberOnFromLeaders(std::vector<model::PodSet>& podSets) {
  for (auto second = podSets.begin(); second != podSets.end(); ++second) {
    if (second->topology.group.empty()) continue;
    const auto isPartner = [&](const model::PodSet& other) { return other.topology.group == second->topology.group; };
    const auto first = std::find_if(podSets.begin(), second, isPartner);
    if (first == second) continue;
    model::PodSet& workers = first->count > second->count ? *first : *second;
    if (!startsEachPodSetFromZero(workers.ranks.index))
      workers.ranks.firstIndex = std::min(first->count, second->count);
  }
}

}  // namespace muster::dialect::kueue
