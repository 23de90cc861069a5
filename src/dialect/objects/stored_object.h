#pragma once

#include <deque>
#include <memory>
#include <string>

#include "base/time.h"
#include "dialect/translate/kinds.h"
#include "manifest/value.h"

namespace muster::dialect {

// An object kept as JSON, which takes a tenth of the memory of a Value. One that has just changed or been read tends to
// do so again, so the latest few stay as Values.
class StoredObject {
  struct Body {
    // At least one of the two is set.
    manifest::Value value;
    std::string json;
  };

 public:
  // It must outlive its objects.
  class Recent {
   public:
    explicit Recent(size_t most) : most_(most) {}
    void add(const std::shared_ptr<Body>& body);

   private:
    size_t most_;
    std::deque<std::weak_ptr<Body>> bodies_;
  };

  // An object without a creationTimestamp gets `arrival`.
  StoredObject(ObjectRef ref, manifest::Value object, Time arrival, Recent& recent);

  const ObjectRef& ref() const { return ref_; }
  manifest::Value value() const;

 private:
  ObjectRef ref_;
  std::shared_ptr<Body> body_ = std::make_shared<Body>();
  Recent* recent_;
};

}  // namespace muster::dialect
