#include "engine/fit/room.h"

#include <algorithm>
#include <bit>

#include "base/mix.h"

namespace muster::engine {
namespace {

using model::kWholeDevice;

constexpr int kDeviceBits = 64;

DeviceSet deviceBit(int index) { return DeviceSet{1} << index; }

DeviceSet lowestOutside(DeviceSet taken, int64_t count) {
  DeviceSet chosen = 0;
  for (; count > 0 && ~(taken | chosen) != 0; --count) chosen |= deviceBit(std::countr_one(taken | chosen));
  return chosen;
}

}  // namespace

Dim Dimensions::of(const Symbol& resource) {
  const auto found = std::ranges::find(names_, resource);
  if (found != names_.end()) return static_cast<Dim>(found - names_.begin());
  names_.push_back(resource);
  return count() - 1;
}

Request::Request(const model::Needs& needs, Dimensions& dimensions) : share(needs.gpuShare) {
  fingerprint = mix(0, share.devices, share.thousandths, share.memoryMib);
  for (const auto& [resource, value] : needs.requests) {
    const Dim dim = dimensions.of(resource);
    if (dim < kFixedDims) {
      fixed[dim] = value;
    } else {
      others.push_back({dim, value, dimensions.isExtended(dim)});
    }
    fingerprint = mix(fingerprint, dim, value);
  }
  for (const auto& [resource, value] : needs.surcharge) {
    surcharge.push_back({dimensions.of(resource), value, true});
    fingerprint = mix(fingerprint, -surcharge.back().dim, value);
  }
  fixed[kPodsDim] = 1;
}

int64_t Request::amount(Dim dim) const {
  if (dim < kFixedDims) return fixed[dim];
  const auto found = std::ranges::find(others, dim, &Other::dim);
  return found == others.end() ? 0 : found->amount;
}

Lanes Request::lanes() const {
  Lanes lanes{fixed[kCpuDim], fixed[kMemoryDim], std::min<int64_t>(fixed[kGpuDim], 1 << 30) * kWholeDevice, 1, 0};
  if (sharesGpus()) lanes[kGpuDim] += static_cast<int64_t>(share.devices) * std::max(share.thousandths, 1);
  for (const Other& other : others) lanes[kDevicesLane] += other.extended ? other.amount : 0;
  return lanes;
}

Request Request::coarsened() const {
  const auto leadingDigits = [](int64_t amount, int base, int64_t below) {
    int64_t unit = 1;
    while (amount / unit >= below) unit *= base;
    return amount / unit * unit;
  };
  Request coarse = *this;
  coarse.fixed[kCpuDim] = leadingDigits(fixed[kCpuDim], 10, 100);
  coarse.fixed[kMemoryDim] = leadingDigits(fixed[kMemoryDim], 2, 32);
  coarse.fingerprint = mix(1, share.devices, share.thousandths, share.memoryMib);
  for (Other& other : coarse.others) other.amount = other.extended ? other.amount : leadingDigits(other.amount, 2, 32);
  coarse.forEach([&](Dim dim, int64_t amount) { coarse.fingerprint = mix(coarse.fingerprint, dim, amount); });
  return coarse;
}

Request Request::roughened() const {
  Request rough;
  rough.share = share;
  rough.fixed[kGpuDim] = fixed[kGpuDim];
  rough.fixed[kPodsDim] = fixed[kPodsDim];
  std::ranges::copy_if(others, std::back_inserter(rough.others), &Other::extended);
  if (fixed[kGpuDim] == 0 && !sharesGpus() && rough.others.empty()) {
    for (const Dim dim : {kCpuDim, kMemoryDim})
      rough.fixed[dim] = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(fixed[dim])));
  }
  rough.fingerprint = mix(2, share.devices, share.thousandths, share.memoryMib);
  rough.forEach([&](Dim dim, int64_t amount) { rough.fingerprint = mix(rough.fingerprint, dim, amount); });
  return rough;
}

int64_t Room::free(Dim dim) const {
  if (dim < kFixedDims) return fixed_[dim];
  const size_t index = dim - kFixedDims;
  return index < others_.size() ? others_[index].free : 0;
}

void Room::add(Dim dim, int64_t amount, bool extended) {
  if (dim < kFixedDims) {
    fixed_[dim] += amount;
    return;
  }
  const size_t index = dim - kFixedDims;
  if (index >= others_.size()) others_.resize(index + 1);
  others_[index] = {others_[index].free + amount, extended};
}

bool Room::fits(const Request& request) const {
  for (Dim dim = 0; dim < kFixedDims; ++dim) {
    if (request.fixed[dim] > 0 && request.fixed[dim] > fixed_[dim]) return false;
  }
  for (const Request::Other& other : request.others) {
    if (other.amount > free(other.dim)) return false;
  }
  return !request.sharesGpus() || shareFits(request);
}

bool Room::lacks(const Request& request, Dim dim) const {
  if (dim == kGpuDim && request.sharesGpus() && !shareFits(request)) return true;
  return request.amount(dim) > std::max<int64_t>(free(dim), 0);
}

int Room::thousandths(const model::GpuShare& share) const {
  if (share.memoryMib == 0) return share.thousandths;
  if (share.memoryMib > gpuMemoryMib_) return kWholeDevice + 1;
  return static_cast<int>((share.memoryMib * 100 + gpuMemoryMib_ - 1) / gpuMemoryMib_) * 10;
}

DeviceSet Room::devicesInUse() const {
  DeviceSet inUse = wholeDevices_;
  for (const SharedDevice& device : shared_) inUse |= deviceBit(device.index);
  return inUse;
}

int Room::openableDevices(const Request& request) const {
  return static_cast<int>(
      std::clamp<int64_t>(fixed_[kGpuDim] - request.fixed[kGpuDim], 0, kDeviceBits - std::popcount(devicesInUse())));
}

bool Room::shareFits(const Request& request) const {
  const int part = thousandths(request.share);
  if (part > kWholeDevice || fixed_[kGpuDim] < 0) return false;
  const auto roomy = std::ranges::count_if(shared_, [&](const auto& it) { return it.used + part <= kWholeDevice; });
  return roomy + openableDevices(request) >= request.share.devices;
}

int64_t Room::slots(const Request& request) const {
  if (!fits(request)) return 0;
  int64_t count = fixed_[kPodsDim];
  request.forEach([&](Dim dim, int64_t amount) { count = std::min(count, free(dim) / amount); });
  if (!request.sharesGpus()) return count;
  const int part = std::max(thousandths(request.share), 1);
  int64_t parts = static_cast<int64_t>(openableDevices(request)) * (kWholeDevice / part);
  for (const SharedDevice& device : shared_) parts += std::max(kWholeDevice - device.used, 0) / part;
  return std::min(count, parts / request.share.devices);
}

DeviceSet Room::chooseDevices(const Request& request, bool emptiest) const {
  if (!request.sharesGpus())
    return request.fixed[kGpuDim] > 0 ? lowestOutside(devicesInUse(), request.fixed[kGpuDim]) : 0;
  const int part = thousandths(request.share);
  std::vector<SharedDevice> roomy = shared_;
  std::erase_if(roomy, [&](const SharedDevice& device) { return device.used + part > kWholeDevice; });
  std::ranges::stable_sort(roomy, {},
                           [&](const SharedDevice& device) { return emptiest ? device.used : -device.used; });
  const int wanted = request.share.devices;
  const int opened =
      std::max(wanted - static_cast<int>(roomy.size()), emptiest ? std::min(wanted, openableDevices(request)) : 0);
  DeviceSet chosen = lowestOutside(devicesInUse(), opened);
  for (int i = 0; i < wanted - opened; ++i) chosen |= deviceBit(roomy[i].index);
  return chosen;
}

std::vector<DeviceSet> Room::deviceChoices(const Request& request) const {
  if (!request.sharesGpus()) return {chooseDevices(request)};
  const int part = thousandths(request.share);
  std::vector<SharedDevice> usable = shared_;
  std::erase_if(usable, [&](const SharedDevice& device) { return device.used + part > kWholeDevice; });
  std::ranges::stable_sort(usable, std::greater(), &SharedDevice::used);
  for (const int index : deviceIndices(lowestOutside(devicesInUse(), openableDevices(request))))
    usable.push_back({index, 0});

  constexpr size_t kMostChoices = 256;
  std::vector<DeviceSet> choices;
  const auto extend = [&](const auto& self, size_t first, DeviceSet chosen, int missing) -> void {
    if (missing == 0) return choices.push_back(chosen);
    for (size_t i = first; i + missing <= usable.size() && choices.size() < kMostChoices; ++i) {
      if (i == first || usable[i].used != usable[i - 1].used)
        self(self, i + 1, chosen | deviceBit(usable[i].index), missing - 1);
    }
  };
  extend(extend, 0, 0, request.share.devices);
  return choices;
}

DeviceSet Room::deviceAt(int used) const {
  const auto found = std::ranges::find(shared_, used, &SharedDevice::used);
  return found != shared_.end() ? deviceBit(found->index) : lowestOutside(devicesInUse(), 1);
}

bool Room::fitsOn(const Request& request, DeviceSet devices) const {
  if (!request.sharesGpus() || std::popcount(devices) != request.share.devices || (devices & wholeDevices_) != 0)
    return false;
  const int part = thousandths(request.share);
  for (const SharedDevice& device : shared_) {
    if ((devices & deviceBit(device.index)) != 0 && device.used + part > kWholeDevice) return false;
    devices &= ~deviceBit(device.index);
  }
  return std::popcount(devices) <= openableDevices(request);
}

void Room::change(const Request& request, DeviceSet devices, int sign) {
  for (Dim dim = 0; dim < kFixedDims; ++dim) fixed_[dim] -= sign * request.fixed[dim];
  for (const Request::Other& other : request.others) add(other.dim, -sign * other.amount, other.extended);
  if (!request.sharesGpus()) {
    wholeDevices_ = sign > 0 ? wholeDevices_ | devices : wholeDevices_ & ~devices;
    return;
  }
  const int part = std::clamp(thousandths(request.share), 1, kWholeDevice);
  for (; devices != 0; devices &= devices - 1) {
    const int index = std::countr_zero(devices);
    auto device = std::ranges::lower_bound(shared_, index, {}, &SharedDevice::index);
    if (device == shared_.end() || device->index != index) {
      device = shared_.insert(device, {index, 0});
      --fixed_[kGpuDim];
    }
    device->used += sign * part;
    if (device->used == 0) {
      shared_.erase(device);
      ++fixed_[kGpuDim];
    }
  }
}

int64_t Room::freeThousandths() const {
  if (fixed_[kGpuDim] < 0) return 0;
  int64_t total = std::min<int64_t>(fixed_[kGpuDim], 1 << 30) * kWholeDevice;
  for (const SharedDevice& device : shared_) total += std::max(kWholeDevice - device.used, 0);
  return total;
}

Lanes Room::lanes() const {
  Lanes lanes{};
  for (Dim dim = 0; dim < kFixedDims; ++dim) lanes[dim] = std::max<int64_t>(fixed_[dim], 0);
  lanes[kGpuDim] = freeThousandths();
  for (const FreeAmount& other : others_) lanes[kDevicesLane] += other.extended ? std::max<int64_t>(other.free, 0) : 0;
  return lanes;
}

uint64_t Room::fingerprint() const {
  // These are sums, so that neither the order of devices nor trailing zeros matter.
  uint64_t rest = 0;
  for (size_t i = 0; i < others_.size(); ++i) rest += others_[i].free != 0 ? mix(1, i, others_[i].free) : 0;
  for (const SharedDevice& device : shared_) rest += mix(2, device.used);
  return mix(rest, fixed_[kCpuDim], fixed_[kMemoryDim], fixed_[kGpuDim], fixed_[kPodsDim], gpuMemoryMib_);
}

std::vector<int> deviceIndices(DeviceSet devices) {
  std::vector<int> indices;
  for (; devices != 0; devices &= devices - 1) indices.push_back(std::countr_zero(devices));
  return indices;
}

}  // namespace muster::engine
