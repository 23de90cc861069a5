#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace muster {

// Keeps objects by small reusable id. They never move, and a free slot holds a default object.
template <typename Item, typename Index = int32_t>
class Slots {
 public:
  Index add() {
    if (!unused_.empty()) {
      const Index id = unused_.back();
      unused_.pop_back();
      return id;
    }
    if (end_ % kChunk == 0) chunks_.emplace_back(kChunk);
    return static_cast<Index>(end_++);
  }
  void remove(Index id) {
    (*this)[id] = Item{};
    unused_.push_back(id);
  }

  Item& operator[](Index id) { return chunks_[id >> kChunkBits][id & (kChunk - 1)]; }
  const Item& operator[](Index id) const { return chunks_[id >> kChunkBits][id & (kChunk - 1)]; }
  // Returns one past the highest id ever given.
  Index end() const { return static_cast<Index>(end_); }

 private:
  static constexpr int kChunkBits = 8;
  static constexpr int32_t kChunk = 1 << kChunkBits;

  std::vector<std::vector<Item>> chunks_;
  std::vector<Index> unused_;
  int32_t end_ = 0;
};

}  // namespace muster
