#pragma once

#include <cstddef>

namespace muster {

template <typename Record>
void prefetchRecord(const Record& record) {
  constexpr size_t kCacheLine = 64;
  for (size_t offset = 0; offset < sizeof(Record); offset += kCacheLine)
    __builtin_prefetch(reinterpret_cast<const char*>(&record) + offset);
}

}  // namespace muster
