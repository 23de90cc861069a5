#include "base/symbol.h"

#include "base/hash_map.h"

namespace muster {
namespace {

auto& symbolTable() {
  // Never destroyed: symbols in static storage outlive thread-local objects.
  thread_local auto* table = new boost::unordered_flat_map<std::string_view, Symbol::Entry*, TextHash>;
  return *table;
}

}  // namespace

Symbol::Symbol(std::string_view text) {
  if (text.empty()) return;
  auto& table = symbolTable();
  if (const auto found = table.find(text); found != table.end()) {
    entry_ = found->second;
  } else {
    entry_ = new Entry{std::string(text)};
    table.emplace(entry_->text, entry_);
  }
  ++entry_->uses;
}

void Symbol::release(Entry* entry) {
  symbolTable().erase(entry->text);
  delete entry;
}

}  // namespace muster
