#pragma once

#include "manifest/value.h"

// What a webhook does with a JobSet. All throw InputError, and any thread may call them.
namespace muster::dialect::jobset {

// For a new JobSet only: most of these fields cannot change later. The controller assumes them where they are absent.
void applyDefaults(manifest::Value& object);

// A setting that muster does not implement is refused too.
void validate(const manifest::Value& object);
void validateChange(const manifest::Value& before, const manifest::Value& after);

}  // namespace muster::dialect::jobset
