#include "fleet/addresses.h"

#include <arpa/inet.h>

#include <algorithm>
#include <bit>
#include <charconv>

#include "base/error.h"

namespace muster::fleet {
namespace {

constexpr int64_t kSmallestRange = 4;
constexpr int64_t kUsualGroups = 256;

}  // namespace

std::optional<uint32_t> parseAddress(std::string_view text) {
  in_addr address{};
  if (inet_pton(AF_INET, std::string(text).c_str(), &address) != 1) return std::nullopt;
  return ntohl(address.s_addr);
}

std::string formatAddress(uint32_t address) {
  return fmt::format("{}.{}.{}.{}", address >> 24, address >> 16 & 255, address >> 8 & 255, address & 255);
}

std::string AddressRange::cidr() const {
  return fmt::format("{}/{}", formatAddress(first), 32 - std::countr_zero(static_cast<uint64_t>(size)));
}

AddressRange parseCidr(std::string_view text) {
  const size_t slash = text.find('/');
  const auto address = parseAddress(text.substr(0, slash));
  const std::string_view digits = slash == std::string_view::npos ? "" : text.substr(slash + 1);
  int bits = 0;
  const char* end = std::from_chars(digits.begin(), digits.end(), bits).ptr;
  if (!address || end != digits.end() || bits < 1 || bits > 30) {
    refuse("the pod CIDR \"{}\" is not an IPv4 range such as 100.64.0.0/10", text);
  }
  const int64_t size = int64_t{1} << (32 - bits);
  return {static_cast<uint32_t>(*address & ~(size - 1)), size};
}

int64_t addressesPerGroup(const Spec& spec) {
  const int64_t size = parseCidr(spec.settings.podCidr).size;
  if (!spec.grouped) return size;
  const auto most = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(size / groupCount(spec))));
  if (most < kSmallestRange) {
    refuse("the pod CIDR {} is too small for {} groups", spec.settings.podCidr, groupCount(spec));
  }
  const auto needed =
      static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(spec.nodesPerController) * spec.pods + 2));
  return std::min(most, std::max({needed, size / kUsualGroups, kSmallestRange}));
}

AddressRange podRangeOf(const Settings& settings, std::optional<int> group) {
  const AddressRange whole = parseCidr(settings.podCidr);
  if (!group) return whole;
  const bool stated = settings.addressesPerGroup > 0;
  const int64_t size = stated ? settings.addressesPerGroup : std::max(whole.size / kUsualGroups, kSmallestRange);
  if (*group >= whole.size / size) refuse("the pod CIDR {} has no room for group {}", settings.podCidr, *group);
  return {static_cast<uint32_t>(whole.first + *group * size), size};
}

bool AddressPool::usable(uint32_t address) const {
  return range_.contains(address) && address != range_.first && address - range_.first != range_.size - 1;
}

std::optional<uint32_t> AddressPool::take() {
  if (std::ssize(holders_) >= range_.size - 2) return std::nullopt;
  while (true) {
    const auto address = static_cast<uint32_t>(range_.first + next_++ % range_.size);
    if (usable(address) && holders_.emplace(address, 1).second) return address;
  }
}

void AddressPool::hold(uint32_t address) {
  if (usable(address)) ++holders_[address];
}

void AddressPool::release(uint32_t address) {
  const auto held = holders_.find(address);
  if (held != holders_.end() && --held->second == 0) holders_.erase(held);
}

}  // namespace muster::fleet
