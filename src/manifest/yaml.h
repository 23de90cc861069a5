#pragma once

#include <functional>

#include "manifest/value.h"

// YAML as kubectl reads it. Faults are thrown as InputError with a line; add the file with inFile().
namespace muster::manifest {

// The one document of a configuration file; null if it is empty.
Value parseYaml(std::string_view text);

// Every document that is not empty, and in place of a List its items, one at a time.
void forEachYamlObject(std::string_view text, const std::function<void(Value)>& take);

// One document in block style, which reads back as the same value.
std::string toYaml(const Value& value);

}  // namespace muster::manifest
