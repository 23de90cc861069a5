#include "engine/preempt/survey.h"

#include <algorithm>

namespace muster::engine {

bool Survey::cheaper(const PricedNode& left, const PricedNode& right) const {
  if (left.loss != right.loss) return left.loss < right.loss;
  if (left.loss.kind == Loss::Severity::Impossible) return left.node < right.node;
  return nodes_[left.node].spec.name < nodes_[right.node].spec.name;
}

void Survey::fill(std::vector<PricedNode> offers) {
  heap_ = std::move(offers);
  std::ranges::make_heap(heap_, dearer());
}

const PricedNode* Survey::at(size_t rank) {
  while (sorted_.size() <= rank && !heap_.empty()) {
    std::ranges::pop_heap(heap_, dearer());
    sorted_.push_back(heap_.back());
    heap_.pop_back();
  }
  return rank < sorted_.size() ? &sorted_[rank] : nullptr;
}

void Survey::reprice(size_t count, const std::function<Loss(NodeId)>& priceOf) {
  if (count == 0) return;
  for (size_t rank = 0; rank < sorted_.size(); ++rank) {
    heap_.push_back({rank < count ? priceOf(sorted_[rank].node) : sorted_[rank].loss, sorted_[rank].node});
    std::ranges::push_heap(heap_, dearer());
  }
  sorted_.clear();
}

}  // namespace muster::engine
