#include "engine/place/score.h"

#include <algorithm>
#include <cmath>

#include "base/mix.h"

namespace muster::engine {
namespace {

constexpr size_t kScoreCacheSize = 1 << 16;
constexpr size_t kMostVariants = 100;
constexpr size_t kMostSightings = 4096;
// This part of the measure goes by filling the node. More of it wastes less CPU, and less of it pairs shares better.
constexpr double kFillPart = 0.1;

// Returns the part of the node that stays free after the pod, with devices counting most.
double partLeft(const NodeState& node, const Request& request) {
  static constexpr std::array<double, std::tuple_size_v<Lanes>> kWeights{1, 0.5, 4, 0, 4};
  const Lanes whole = node.whole.lanes();
  const Lanes free = node.room.lanes();
  const Lanes wanted = request.lanes();
  double left = 0;
  for (size_t lane = 0; lane < whole.size(); ++lane) {
    if (whole[lane] > 0)
      left += kWeights[lane] * static_cast<double>(free[lane] - wanted[lane]) / static_cast<double>(whole[lane]);
  }
  return left / 10;
}

}  // namespace

Scorer::Scorer(Nodes& nodes, model::ScorePolicy policy) : nodes_(nodes), policy_(policy), cache_(kScoreCacheSize) {}

void Scorer::observe(const Request& request) {
  const auto whole = static_cast<int>(std::min<int64_t>(request.fixed[kGpuDim], 1 << 20));
  if (whole == 0 && request.share.thousandths == 0) return;
  const std::tuple kind(whole, whole > 0 ? 0 : request.share.thousandths, request.fixed[kCpuDim]);
  if (seen_.size() >= kMostSightings && !seen_.contains(kind)) return;
  Sighting& sighting = seen_[kind];
  ++sighting.count;
  sighting.memory += static_cast<double>(request.fixed[kMemoryDim]);
  ++seenCount_;
}

void Scorer::refresh() {
  if (seenCount_ == 0 || 4 * seenCount_ < 5 * refreshedAt_) return;
  refreshedAt_ = seenCount_;
  std::vector<const decltype(seen_)::value_type*> common;
  common.reserve(seen_.size());
  for (const auto& entry : seen_) common.push_back(&entry);
  std::ranges::stable_sort(common, std::greater(), [](const auto* entry) { return entry->second.count; });
  common.resize(std::min(common.size(), kMostVariants));
  std::ranges::sort(common, {}, [](const auto* entry) { return entry->first; });

  mix_.clear();
  double total = 0;
  for (const auto* entry : common) {
    const auto [whole, thousandths, cpu] = entry->first;
    const auto count = static_cast<double>(entry->second.count);
    if (mix_.empty() || mix_.back().wholeGpus != whole || mix_.back().thousandths != thousandths)
      mix_.push_back({whole, thousandths});
    // Small pods weigh more, since only they can use what the others leave.
    const double weight = count / std::max(whole + static_cast<double>(thousandths) / model::kWholeDevice, 0.05);
    mix_.back().variants.push_back(
        {1 / std::max(static_cast<double>(cpu), 1.0), 1 / std::max(entry->second.memory / count, 1.0), weight});
    total += weight;
  }
  for (Typical& typical : mix_) {
    for (Typical::Variant& variant : typical.variants) variant.weight /= total;
  }
  // With few kinds left to choose from, forget the rare ones so that new ones can be learned.
  if (seen_.size() >= kMostSightings) std::erase_if(seen_, [](const auto& entry) { return entry.second.count <= 2; });
}

Scorer::Score Scorer::score(NodeId node, const Request& request) {
  const uint64_t key = mix(nodes_.fingerprint(node) + refreshedAt_, request.fingerprint);
  Cached& cached = cache_[key % kScoreCacheSize];
  if (cached.key != key) cached = {key, compute(nodes_[node], request)};
  return cached.score;
}

Scorer::Score Scorer::compute(const NodeState& node, const Request& request) {
  const double left = partLeft(node, request);
  if (policy_ == model::ScorePolicy::Spread) return {-left};
  if (policy_ == model::ScorePolicy::Pack || node.room.freeThousandths() == 0) return {left};
  Score score = strandedBy(node.room, request);
  // Losses within a thousandth of a GPU tie, and the fuller node wins.
  score.cost = std::round(score.cost) + left;
  return score;
}

model::GpuCounts Scorer::countGpus() {
  model::GpuCounts counts;
  for (NodeId id{}; id < nodes_.end(); ++id) {
    const NodeState& node = nodes_[id];
    const auto free = static_cast<double>(node.room.freeThousandths());
    double total = static_cast<double>(node.whole.freeThousandths()) / model::kWholeDevice;
    double allocated = total - free / model::kWholeDevice;
    for (const auto& [resource, amount] : node.spec.allocatable) {
      if (resource.view() != model::kAmdGpu && resource.view() != model::kClaimedGpu) continue;
      // A node that offers GPUs in two ways offers the same ones.
      total = std::max(total, static_cast<double>(amount));
      allocated += static_cast<double>(amount - node.room.free(nodes_.dimensions.of(resource)));
    }
    counts.total += total;
    counts.allocated += std::min(allocated, total);
    if (free > 0 && !mix_.empty()) counts.stranded += (free - usable(spareOf(node.room))) / model::kWholeDevice;
  }
  return counts;
}

Scorer::Spare& Scorer::spareOf(const Room& room) {
  Spare& spare = spare_;
  spare.cpu = static_cast<double>(room.free(kCpuDim));
  spare.memory = static_cast<double>(room.free(kMemoryDim));
  spare.wholeGpus = static_cast<int>(std::min<int64_t>(room.free(kGpuDim), 1 << 20));
  spare.parts.clear();
  for (const Room::SharedDevice& device : room.sharedDevices())
    spare.parts.push_back(std::max(model::kWholeDevice - device.used, 0));
  std::ranges::sort(spare.parts);
  return spare;
}

// Counts the thousandths of a GPU that the usual pods could use before this one is placed, and not after.
Scorer::Score Scorer::strandedBy(const Room& room, const Request& request) {
  Spare& spare = spareOf(room);
  const double before = usable(spare);

  spare.cpu -= static_cast<double>(request.fixed[kCpuDim]);
  spare.memory -= static_cast<double>(request.fixed[kMemoryDim]);
  spare.wholeGpus -= static_cast<int>(std::min<int64_t>(request.fixed[kGpuDim], spare.wholeGpus));
  if (request.share.devices != 1) return {before - usable(spare)};

  const int part = room.thousandths(request.share);
  Score best{std::numeric_limits<double>::infinity()};
  const auto consider = [&](int used) {
    const double loss = before - usable(spare);
    if (loss < best.cost - 0.5) best = {loss, used};
  };
  for (size_t i = 0; i < spare.parts.size(); ++i) {
    const int free = spare.parts[i];
    if (free < part || (i > 0 && free == spare.parts[i - 1])) continue;
    spare.parts[i] -= part;
    consider(model::kWholeDevice - free);
    spare.parts[i] = free;
  }
  if (spare.wholeGpus > 0) {
    --spare.wholeGpus;
    spare.parts.push_back(model::kWholeDevice - part);
    consider(0);
  }
  return best;
}

// Blends two measures over the mix: the free thousandths on devices that one such pod could use (that of
// "Beware of Fragmentation", Weng et al., 2023), and those that filling the node with such pods would use.
double Scorer::usable(const Spare& spare) const {
  double total = 0;
  for (const Typical& typical : mix_) {
    int reachable = spare.wholeGpus * model::kWholeDevice;
    int pods = 0;
    if (typical.wholeGpus > 0) {
      pods = spare.wholeGpus / typical.wholeGpus;
    } else {
      pods = spare.wholeGpus * (model::kWholeDevice / typical.thousandths);
      for (const int free : spare.parts) {
        if (free < typical.thousandths) continue;
        reachable += free;
        pods += free / typical.thousandths;
      }
    }
    if (pods == 0) continue;
    const double inReach = (1 - kFillPart) * reachable;
    const double forEachPod = kFillPart * (typical.wholeGpus * model::kWholeDevice + typical.thousandths);
    for (const auto& [perCpu, perMemory, weight] : typical.variants) {
      const double byCpuAndMemory = std::min(spare.cpu * perCpu, spare.memory * perMemory) + 1e-9;
      if (byCpuAndMemory < 1) continue;
      total += weight * (inReach + forEachPod * (byCpuAndMemory < pods ? static_cast<int>(byCpuAndMemory) : pods));
    }
  }
  return total;
}

}  // namespace muster::engine
