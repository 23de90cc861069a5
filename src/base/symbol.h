#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace muster {

// An interned string: one word, compared by address, freed with its last use. It stays on the thread that made it.
class Symbol {
 public:
  Symbol() = default;
  Symbol(std::string_view text);
  Symbol(const std::string& text) : Symbol(std::string_view(text)) {}
  Symbol(const char* text) : Symbol(std::string_view(text)) {}
  Symbol(const Symbol& other) : entry_(other.entry_) {
    if (entry_ != nullptr) ++entry_->uses;
  }
  Symbol(Symbol&& other) noexcept : entry_(std::exchange(other.entry_, nullptr)) {}
  Symbol& operator=(Symbol other) noexcept {
    std::swap(entry_, other.entry_);
    return *this;
  }
  ~Symbol() {
    if (entry_ != nullptr && --entry_->uses == 0) release(entry_);
  }

  std::string_view view() const { return entry_ != nullptr ? std::string_view(entry_->text) : std::string_view(); }
  std::string str() const { return std::string(view()); }
  bool empty() const { return entry_ == nullptr; }

  bool operator==(const Symbol& other) const = default;
  // By text, so that no order depends on addresses.
  std::strong_ordering operator<=>(const Symbol& other) const { return view() <=> other.view(); }
  friend size_t hash_value(const Symbol& symbol) { return reinterpret_cast<uintptr_t>(symbol.entry_); }

  struct Entry {
    std::string text;
    size_t uses = 0;
  };

 private:
  static void release(Entry* entry);

  Entry* entry_ = nullptr;
};

}  // namespace muster
