#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "model/needs.h"

namespace muster::engine {

// A Dim is a resource's index. The resources that nearly every pod uses have fixed ones.
using Dim = int;
inline constexpr Dim kCpuDim = 0;
inline constexpr Dim kMemoryDim = 1;
inline constexpr Dim kGpuDim = 2;
inline constexpr Dim kPodsDim = 3;
inline constexpr Dim kFixedDims = 4;

class Dimensions {
 public:
  Dim of(const Symbol& resource);
  const Symbol& name(Dim dim) const { return names_[dim]; }
  Dim count() const { return static_cast<Dim>(names_.size()); }
  // Says whether a vendor's domain names it, as it does devices.
  bool isExtended(Dim dim) const { return names_[dim].view().contains('/'); }

 private:
  std::vector<Symbol> names_{model::kCpu, model::kMemory, model::kGpu, model::kPods};
};

// The indexes compare lanes: the fixed dimensions, with GPUs in thousandths, then the sum of all other devices.
// A request fits a room only if none of its lanes is larger.
using Lanes = std::array<int64_t, kFixedDims + 1>;
inline constexpr int kDevicesLane = kFixedDims;

// Each of a node's GPUs has one bit. GPUs past the 64th are counted but not told apart.
using DeviceSet = uint64_t;

struct Request {
  struct Other {
    Dim dim;
    int64_t amount;
    bool extended;
  };

  Request() = default;
  Request(const model::Needs& needs, Dimensions& dimensions);

  int64_t amount(Dim dim) const;
  bool sharesGpus() const { return share.devices > 0; }
  Lanes lanes() const;
  // Rounds all but devices down a little, so that requests that are nearly alike share an index.
  Request coarsened() const;
  // Keeps only its devices. Without any, it rounds CPU and memory down to a power of two.
  Request roughened() const;
  // Visits each dimension that it asks for, with the amount. GPU shares are not among them.
  template <typename Visit>
  void forEach(Visit visit) const {
    for (Dim dim = 0; dim < kFixedDims; ++dim) {
      if (fixed[dim] > 0) visit(dim, fixed[dim]);
    }
    for (const Other& other : others) visit(other.dim, other.amount);
  }

  std::array<int64_t, kFixedDims> fixed{};
  std::vector<Other> others;
  // Only queues are charged these. None is of a fixed dimension.
  std::vector<Other> surcharge;
  model::GpuShare share;
  uint64_t fingerprint = 0;
};

// A room is what is free on one node. Amounts are negative while room is held for a pod whose victims have yet to go.
class Room {
 public:
  struct SharedDevice {
    int index;
    int used;
  };

  // A GPU counts as free only if nobody uses any of it.
  int64_t free(Dim dim) const;
  void add(Dim dim, int64_t amount, bool extended);
  void setGpuMemory(int64_t mib) { gpuMemoryMib_ = mib; }

  bool fits(const Request& request) const;
  bool lacks(const Request& request, Dim dim) const;
  // Returns how many such pods fit, at most.
  int64_t slots(const Request& request) const;
  // Returns what the share takes of each device here, or more than a whole device where it cannot be told.
  int thousandths(const model::GpuShare& share) const;

  // Returns the devices that a pod would get: for a share the fullest that fit, or the emptiest.
  DeviceSet chooseDevices(const Request& request, bool emptiest = false) const;
  // Returns one set of devices for each different way to place the share.
  std::vector<DeviceSet> deviceChoices(const Request& request) const;
  // Returns a device of which `used` thousandths are taken, or an unused one for 0.
  DeviceSet deviceAt(int used) const;
  bool fitsOn(const Request& request, DeviceSet devices) const;

  void take(const Request& request, DeviceSet devices) { change(request, devices, 1); }
  void giveBack(const Request& request, DeviceSet devices) { change(request, devices, -1); }

  const std::vector<SharedDevice>& sharedDevices() const { return shared_; }
  int64_t freeThousandths() const;
  Lanes lanes() const;
  // The fingerprint is equal for rooms that fit the same pods.
  uint64_t fingerprint() const;

 private:
  struct FreeAmount {
    int64_t free = 0;
    bool extended = false;
  };

  void change(const Request& request, DeviceSet devices, int sign);
  bool shareFits(const Request& request) const;
  DeviceSet devicesInUse() const;
  int openableDevices(const Request& request) const;

  std::array<int64_t, kFixedDims> fixed_{};
  std::vector<FreeAmount> others_;
  // These ascend by index.
  std::vector<SharedDevice> shared_;
  DeviceSet wholeDevices_ = 0;
  int64_t gpuMemoryMib_ = 0;
};

std::vector<int> deviceIndices(DeviceSet devices);

}  // namespace muster::engine
