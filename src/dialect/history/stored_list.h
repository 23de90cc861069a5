#pragma once

#include <string_view>

#include "base/error.h"
#include "dialect/core/fields.h"
#include "manifest/json.h"

namespace muster::dialect {

// Calls `visit` with each entry of an annotation that holds a JSON list, and with the earliest time that can be this
// object's. An entry from before then was copied from an older object. Users can edit the annotation, so an InputError
// only ends the list.
template <typename Visit>
void forEachStored(const manifest::Value& metadata, std::string_view key, const Visit& visit) {
  // The API server's clock is not muster's.
  constexpr Duration kClockSlack = 2 * kSecond;
  const manifest::Value& annotation = metadata["annotations"][key];
  if (annotation.isNull()) return;
  try {
    const Time earliest = decodeTime(metadata["creationTimestamp"], 0) - kClockSlack;
    const manifest::Value list = manifest::parseJson(annotation.text());
    for (const manifest::Value& entry : list.items()) visit(entry, earliest);
  } catch (const InputError&) {
    return;
  }
}

}  // namespace muster::dialect
