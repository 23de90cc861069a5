#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace muster::engine {

// Objects by small reusable id. They never move, and a free slot holds a default object.
template <typename Item>
class Slots {
 public:
  int32_t add() {
    if (!unused_.empty()) {
      const int32_t id = unused_.back();
      unused_.pop_back();
      return id;
    }
    if (end_ % kChunk == 0) chunks_.emplace_back(kChunk);
    return end_++;
  }
  void remove(int32_t id) {
    (*this)[id] = Item{};
    unused_.push_back(id);
  }

  Item& operator[](int32_t id) { return chunks_[id >> kChunkBits][id & (kChunk - 1)]; }
  const Item& operator[](int32_t id) const { return chunks_[id >> kChunkBits][id & (kChunk - 1)]; }
  // One past the highest id ever given.
  int32_t end() const { return end_; }

 private:
  static constexpr int kChunkBits = 8;
  static constexpr int32_t kChunk = 1 << kChunkBits;

  std::vector<std::vector<Item>> chunks_;
  std::vector<int32_t> unused_;
  int32_t end_ = 0;
};

}  // namespace muster::engine
