#include "manifest/builder.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/limits.h"

namespace muster::manifest {
namespace {

[[noreturn]] void refuseNesting(int line) { refuseAt(line, "nested more than {} deep", kMaxNesting); }

// kubectl's test, which does not look at the kind.
bool isList(const Value& document) {
  if (!document.isObject()) return false;
  const Value& kind = document["kind"];
  return document["items"].isArray() || (kind.isText() && kind.text() == "List");
}

}  // namespace

size_t Builder::Collection::find(const std::string& name) {
  if (members.size() < 32) return std::ranges::find(members, name, &Member::key) - members.begin();
  for (size_t next = index.size(); next < members.size(); ++next) index.emplace(members[next].key, next);
  const auto found = index.find(name);
  return found == index.end() ? members.size() : found->second;
}

void Builder::Collection::set(std::string name, Value value, bool byMerge) {
  const size_t at = find(name);
  if (at == members.size()) {
    members.push_back({std::move(name), std::move(value)});
    merged.push_back(byMerge);
    return;
  }
  if (!byMerge && !merged[at] && members[at].value != value) {
    const bool startsObject = name == "apiVersion" || name == "kind" || name == "metadata";
    refuseAt(keyLine, "\"{:.60}\" is given twice, with another value at line {}{}", name, members[at].value.line(),
             startsObject ? "; is a --- missing between two objects?" : "");
  }
  // As in kubectl, and unlike in the YAML specification, a merge also overrides the keys above it.
  members[at].value = std::move(value);
  merged[at] = byMerge;
}

void Builder::Collection::merge(const Value& source) {
  if (!source.isObject()) refuseAt(keyLine, "<< takes a mapping or a list of mappings");
  for (const Member& member : source.members()) set(member.key, member.value, true);
}

void Builder::key(std::string key, int line) {
  Collection& mapping = open_.back();
  mapping.bytes += key.size() + 3;
  mapping.key = std::move(key);
  mapping.keyLine = line;
  mapping.hasKey = true;
  mapping.merging = false;
}

void Builder::mergeKey(int line) {
  key("<<", line);
  open_.back().merging = true;
}

void Builder::open(bool isObject, int line, bool neededWhole) {
  const bool inList = open_.size() > 1 && open_[1].splitting;
  if (std::ssize(open_) - (inList ? 2 : 0) >= kMaxNesting) refuseNesting(line);
  const bool splitting = lists_ == Lists::Split && !isObject && !neededWhole && open_.size() == 1 &&
                         open_[0].isObject && !open_[0].neededWhole && open_[0].key == "items";
  const bool startsObject = open_.empty() || open_.back().splitting;
  open_.push_back({.isObject = isObject,
                   .splitting = splitting,
                   .neededWhole = neededWhole,
                   .line = line,
                   .outerBytes = startsObject ? 0 : open_.back().outerBytes + open_.back().bytes,
                   .firstItem = items_.size()});
}

Value Builder::takeItems(size_t first) {
  std::vector<Value> items(std::move_iterator(items_.begin() + static_cast<ptrdiff_t>(first)),
                           std::move_iterator(items_.end()));
  items_.resize(first);
  return Value::fromItems(std::move(items));
}

Builder::Piece Builder::close() {
  Collection& done = open_.back();
  Piece piece{done.isObject ? Value::fromMembers(std::move(done.members)) : takeItems(done.firstItem), done.bytes,
              done.height};
  piece.value.setLine(done.line);
  open_.pop_back();
  return piece;
}

Builder::Piece Builder::scalar(Value value, int line) {
  value.setLine(line);
  const size_t bytes = value.isText() ? value.text().size() + 3 : 2;
  return {std::move(value), bytes, 0};
}

void Builder::addScalar(Value value, int line) { add(scalar(std::move(value), line)); }

void Builder::add(Piece piece) {
  if (piece.height > kMaxNesting) refuseNesting(open_.empty() ? piece.value.line() : open_.back().line);
  if (open_.empty()) return finishDocument(std::move(piece.value));
  Collection& parent = open_.back();
  if (parent.splitting) {
    if (heldItems_.empty() && piece.value.isObject() && !piece.value["kind"].isNull()) {
      return handOverItem(std::move(piece.value), {}, {});
    }
    heldItems_.push_back(std::move(piece.value));
    return;
  }
  parent.bytes += piece.bytes;
  parent.height = std::max(parent.height, piece.height + 1);
  checkSize();
  parent.hasKey = false;
  if (!parent.isObject) {
    items_.push_back(std::move(piece.value));
  } else if (!parent.merging) {
    parent.set(std::move(parent.key), std::move(piece.value), false);
  } else if (piece.value.isArray()) {
    for (const Value& source : piece.value.items() | std::views::reverse) parent.merge(source);
  } else {
    parent.merge(piece.value);
  }
}

void Builder::checkSize() const {
  if (open_.back().outerBytes + open_.back().bytes <= kMaxObjectBytes) return;
  const size_t object = open_.size() > 2 && open_[1].splitting ? 2 : 0;
  refuseAt(open_[object].line, "the object is larger than {} MiB", kMaxObjectBytes >> 20);
}

void Builder::finishDocument(Value document) {
  if (lists_ == Lists::Keep) return take_(std::move(document));
  if (document.isNull()) return;
  if (!isList(document)) return take_(std::move(document));
  const std::string apiVersion(document["apiVersion"].text());
  std::string kind(document["kind"].text());
  kind.resize(kind.ends_with("List") ? kind.size() - 4 : 0);
  for (Value& item : std::exchange(heldItems_, {})) handOverItem(std::move(item), apiVersion, kind);
  for (Value& item : document.at("items").editItems()) handOverItem(std::move(item), apiVersion, kind);
}

void Builder::handOverItem(Value item, std::string_view apiVersion, std::string_view kind) {
  if (!kind.empty() && item.isObject() && item["kind"].isNull()) {
    item.at("apiVersion") = apiVersion;
    item.at("kind") = kind;
  }
  finishDocument(std::move(item));
}

}  // namespace muster::manifest
