#pragma once

#include <memory>
#include <span>
#include <vector>

namespace muster::manifest {

// A list whose copies share its items until one of them is edited. Reconcilers copy a whole object to change one field.
template <typename Item>
class SharedList {
 public:
  SharedList() = default;
  explicit SharedList(std::vector<Item> items) : block_(std::make_shared<Block>(std::move(items))) {}
  SharedList(const SharedList& other) : block_(other.share()) {}
  SharedList(SharedList&&) noexcept = default;
  SharedList& operator=(const SharedList& other) {
    if (this != &other) block_ = other.share();
    return *this;
  }
  SharedList& operator=(SharedList&&) noexcept = default;
  ~SharedList() = default;

  std::span<const Item> view() const { return block_ ? std::span<const Item>(block_->items) : std::span<const Item>(); }
  // An earlier view() may go on showing the items as they were.
  std::vector<Item>& edit() {
    if (!block_) block_ = std::make_shared<Block>();
    if (block_.use_count() > 1) block_ = std::make_shared<Block>(block_->items);
    block_->edited = true;
    return block_->items;
  }
  bool sharesWith(const SharedList& other) const { return block_ == other.block_; }

 private:
  struct Block {
    std::vector<Item> items;
    // The editor may still hold a reference to an item, so no copy may share these.
    bool edited = false;
  };

  std::shared_ptr<Block> share() const {
    return block_ && block_->edited ? std::make_shared<Block>(block_->items) : block_;
  }

  std::shared_ptr<Block> block_;
};

}  // namespace muster::manifest
