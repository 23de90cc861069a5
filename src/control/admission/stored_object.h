#pragma once

#include "control/writes.h"

namespace muster::control::admission {

// An object kept as JSON, which takes a tenth of the memory of a Value.
class StoredObject {
 public:
  // An object without a creationTimestamp gets `arrival`.
  StoredObject(ObjectRef ref, manifest::Value object, Time arrival);

  const ObjectRef& ref() const { return ref_; }
  manifest::Value value() const;

 private:
  ObjectRef ref_;
  std::string json_;
};

// This gives the merge patch between them, which holds only while the object is as `before`, so it may replace lists.
manifest::Value guardedPatch(const manifest::Value& before, const manifest::Value& after);

}  // namespace muster::control::admission
