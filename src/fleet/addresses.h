#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/hash_map.h"
#include "fleet/spec.h"

// IPv4 addresses for fake nodes and pods.
namespace muster::fleet {

std::optional<uint32_t> parseAddress(std::string_view text);
std::string formatAddress(uint32_t address);

// Its size is a power of two.
struct AddressRange {
  uint32_t first = 0;
  int64_t size = 0;

  bool contains(uint32_t address) const { return address >= first && address - first < size; }
  std::string cidr() const;
};

// Throws InputError.
AddressRange parseCidr(std::string_view text);

// Where the range allows it, this does not depend on the number of groups, so a fleet can grow under running pods.
int64_t addressesPerGroup(const Spec& spec);
// Without a group, the whole range. Throws InputError if the group lies outside it.
AddressRange podRangeOf(const Settings& settings, std::optional<int> group);

// Hands addresses out in turn, so that a freed one rests for as long as it can.
class AddressPool {
 public:
  explicit AddressPool(AddressRange range) : range_(range) {}

  const AddressRange& range() const { return range_; }
  // Empty when all are in use.
  std::optional<uint32_t> take();
  // For an address that a pod already has. Each hold and each take is undone by one release.
  void hold(uint32_t address);
  void release(uint32_t address);

 private:
  bool usable(uint32_t address) const;

  AddressRange range_;
  int64_t next_ = 0;
  HashMap<uint32_t, int> holders_;
};

}  // namespace muster::fleet
