#pragma once

#include <string>

#include "base/time.h"
#include "dialect/translate/kinds.h"
#include "manifest/value.h"

namespace muster::dialect {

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

}  // namespace muster::dialect
