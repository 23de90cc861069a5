#pragma once

#include <functional>

#include "manifest/value.h"

namespace muster::manifest {

// What -f means: a file, "-" for standard input, or a folder's .yaml, .yml, .json and .csv files in name order.
std::vector<std::string> listInputFiles(const std::string& path);

// How messages name an input file.
std::string displayName(const std::string& file);

// Hands over the Kubernetes objects of YAML or JSON text. Each has an apiVersion and a kind.
void forEachObject(std::string_view text, const std::function<void(Value)>& take);

// Far quicker than reading them: the core objects of this kind, in JSON or in YAML as kubectl prints it.
size_t leastObjectsOfKind(std::string_view text, std::string_view kind);

// forEachObject for all that -f PATH names. An InputError, also one from `take`, gains the file's name.
void readObjects(const std::string& path, const std::function<void(Value, const std::string& file)>& take);

}  // namespace muster::manifest
