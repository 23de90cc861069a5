#pragma once

#include <filesystem>
#include <string>
#include <vector>

// Asks git what it ignores. Paths are relative to the folder. One that ends with a slash stands for all that it holds.
namespace muster::launch {

// It does not look into submodules or nested repositories. Throws Error where git cannot tell.
std::vector<std::string> pathsIgnoredByGit(const std::filesystem::path& folder);
// What it would ignore if that file had the only patterns, and nothing were committed.
std::vector<std::string> pathsIgnoredWith(const std::filesystem::path& folder, const std::filesystem::path& patterns);
bool isInRepository(std::filesystem::path folder);

}  // namespace muster::launch
