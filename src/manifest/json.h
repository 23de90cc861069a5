#pragma once

#include <functional>

#include "manifest/value.h"

namespace muster::manifest {

// For what a server sends: the values carry no lines. Throws InputError.
Value parseJson(std::string_view text);

// For what a person wrote: one or more values, with lines, under the same rules as forEachYamlObject.
void forEachJsonObject(std::string_view text, const std::function<void(Value)>& take);

// On one line.
std::string toJson(const Value& value);
void appendJson(std::string& out, const Value& value);
// Indented, with a final newline.
std::string toPrettyJson(const Value& value);

// RFC 7386: null removes a member, objects merge, anything else replaces.
void applyMergePatch(Value& target, const Value& patch);

}  // namespace muster::manifest
