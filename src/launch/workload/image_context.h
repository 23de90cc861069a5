#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace muster::launch {

// What stays out of an image that is built from a folder.
struct ImageExclusions {
  // The folder's own .dockerignore, and then patterns for `.git`, `.env`, inspector files and what git ignores.
  std::string dockerignore;
  // Relative to the folder.
  std::vector<std::string> ignoredByGit;
};

bool isInspectorFile(const std::filesystem::path& path, const std::filesystem::file_status& status);

// `variablesFile`, if any, is left out too. Throws Error where it cannot tell what git ignores.
ImageExclusions exclusionsFor(const std::string& folder, const std::string& variablesFile);

}  // namespace muster::launch
