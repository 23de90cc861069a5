#pragma once

#include <string>
#include <string_view>
#include <vector>

// A folder travels as a compressed archive, in Secrets that its job owns.
namespace muster::launch {

inline constexpr size_t kLargestWorkdir = size_t{4} << 20;

// Leaves out .git, .env, `variablesFile`, and what git or a .skyignore ignores. Throws InputError for a folder that is
// too large, without reading all of it.
std::string packWorkdir(const std::string& folder, const std::string& variablesFile);

}  // namespace muster::launch
