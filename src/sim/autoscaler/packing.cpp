#include "sim/autoscaler/packing.h"

#include <algorithm>

#include "dialect/core/fields.h"
#include "engine/fit/filter.h"

namespace muster::sim {
namespace {

int64_t podsThatFit(const model::Needs& needs, const model::Node& node, const model::Resources& used) {
  if (node.cordoned || !node.ready || !engine::matchesSelector(needs.nodes, node) ||
      !engine::matchesAffinity(needs.nodes, node) || engine::untoleratedTaint(needs.nodes, node) != nullptr) {
    return 0;
  }
  const auto left = [&](std::string_view name) {
    return std::max<int64_t>(model::amountOf(node.allocatable, name) - model::amountOf(used, name), 0);
  };
  int64_t most = left(model::kPods);
  for (const auto& [resource, value] : needs.requests) {
    if (value > 0) most = std::min(most, left(resource.view()) / value);
  }
  return most;
}

}  // namespace

void Provisioner::Packing::addUse(model::Resources& used, const model::Needs& needs, int64_t count) {
  for (const auto& [resource, value] : needs.requests) model::amountFor(used, resource) += value * count;
  model::amountFor(used, model::kPods) += count;
}

Provisioner::Packing::Packing(Provisioner& owner, Growth growth)
    : owner_(owner), vacant_(owner.samples_.size()), gained_(vacant_.size()) {
  for (size_t i = 0; i < vacant_.size() && growth != Growth::None; ++i) {
    const Pool& pool = owner.options_.pools[i];
    if (pool.queued && growth == Growth::ForPods) continue;
    for (int position = pool.first; position < pool.end; ++position) {
      // The pods of a removed node linger for a while.
      const std::string name = pool.prefix + std::to_string(position);
      if (growth == Growth::FromEmpty || (!owner.nodes_.contains(name) && !owner.used_.contains(name))) {
        vacant_[i].push_back(position);
      } else if (pool.whole && (!owner.nodes_.contains(name) || owner.nodes_.at(name).leaving)) {
        vacant_[i].clear();
        break;
      }
    }
  }
}

void Provisioner::Packing::offerNodesOf(std::string_view requestId) {
  for (const auto& [name, known] : owner_.nodes_) {
    if (known.leaving || dialect::valueOf(known.node.labels, kNodeRequestLabel) != requestId) continue;
    const auto used = owner_.used_.find(name);
    bins_.push_back({&known.node, used != owner_.used_.end() ? used->second : model::Resources()});
  }
}

bool Provisioner::Packing::place(const std::vector<Demand>& demands) {
  bool all = true;
  for (const auto& [needs, count] : demands) {
    int64_t left = fill(*needs, count, 0);
    for (size_t i = 0; i < vacant_.size() && left > 0; ++i) {
      const int64_t each = podsThatFit(*needs, owner_.samples_[i], {});
      if (each == 0) continue;
      const int64_t room = std::ssize(vacant_[i]) - gained_[i];
      const int64_t added = owner_.options_.pools[i].whole ? room : std::min(room, (left + each - 1) / each);
      gained_[i] += added;
      bins_.insert(bins_.end(), added, {&owner_.samples_[i]});
      left = fill(*needs, left, bins_.size() - added);
    }
    all = all && left == 0;
  }
  return all;
}

bool Provisioner::Packing::needsNodes() const { return std::ranges::any_of(gained_, std::identity()); }

void Provisioner::Packing::addNodes(std::string_view requestId) {
  for (size_t i = 0; i < vacant_.size(); ++i) {
    for (int64_t n = 0; n < gained_[i]; ++n) owner_.addNode(owner_.options_.pools[i].node(vacant_[i][n]), requestId);
  }
}

void Provisioner::Packing::keepNodesInUse() {
  for (const Bin& bin : bins_) {
    const auto known = owner_.nodes_.find(bin.node->name.view());
    if (bin.chosen && known != owner_.nodes_.end()) known->second.awaited = true;
  }
}

int64_t Provisioner::Packing::fill(const model::Needs& needs, int64_t count, size_t from) {
  for (size_t i = from; i < bins_.size() && count > 0; ++i) {
    const int64_t placed = std::min(count, podsThatFit(needs, *bins_[i].node, bins_[i].used));
    if (placed == 0) continue;
    addUse(bins_[i].used, needs, placed);
    bins_[i].chosen = true;
    count -= placed;
  }
  return count;
}

}  // namespace muster::sim
