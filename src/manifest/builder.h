#pragma once

#include <deque>
#include <functional>

#include "base/hash_map.h"
#include "manifest/value.h"

namespace muster::manifest {

// Turns a parser's events into documents, within the limits of base/limits.h. Shared by the YAML and JSON readers.
class Builder {
 public:
  enum class Lists { Keep, Split };

  // A finished value, with what a copy of it would add to an object.
  struct Piece {
    Value value;
    // Close to its size as JSON.
    size_t bytes = 0;
    int height = 0;
  };

  Builder(Lists lists, std::function<void(Value)> take) : lists_(lists), take_(std::move(take)) {}

  bool wantsKey() const { return !open_.empty() && open_.back().isObject && !open_.back().hasKey; }
  void key(std::string key, int line);
  // YAML's "<<": the next value's members join this mapping.
  void mergeKey(int line);
  // A List's items are handed over as they end, unless the caller needs the collection whole.
  void open(bool isObject, int line, bool neededWhole = false);
  Piece close();
  void add(Piece piece);
  void addScalar(Value value, int line);

  static Piece scalar(Value value, int line);

 private:
  struct Collection {
    bool isObject = false;
    bool splitting = false;
    bool neededWhole = false;
    int line = 0;
    size_t bytes = 2;
    // Of the collections around it, up to the object that it is part of.
    size_t outerBytes = 0;
    int height = 1;
    size_t firstItem = 0;
    std::vector<Member> members;
    // Which members a merge key brought in.
    std::vector<bool> merged;
    // Filled only for large mappings.
    TextMap<size_t> index;
    bool hasKey = false;
    bool merging = false;
    std::string key;
    int keyLine = 0;

    size_t find(const std::string& name);
    void set(std::string name, Value value, bool byMerge);
    void merge(const Value& source);
  };

  void finishDocument(Value document);
  void handOverItem(Value item, std::string_view apiVersion, std::string_view kind);
  Value takeItems(size_t first);
  void checkSize() const;

  Lists lists_;
  std::function<void(Value)> take_;
  std::vector<Collection> open_;
  // Of every open list, outermost first. A long list is then never moved while it grows.
  std::deque<Value> items_;
  // Items that take their kind from the List, which may name its own later.
  std::vector<Value> heldItems_;
};

}  // namespace muster::manifest
