#include "support/paths.h"

#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "base/files.h"

namespace muster::test {

std::string musterBinary() { return MUSTER_BINARY_DIR "/muster"; }

std::string sourcePath(std::string_view relative) { return MUSTER_SOURCE_DIR "/" + std::string(relative); }

std::string sharedPath(std::string_view relative) {
  const std::string path = sourcePath("../shared/") + std::string(relative);
  return std::filesystem::exists(path) ? path : "";
}

ScratchFolder::ScratchFolder() : path_(std::filesystem::temp_directory_path() / "muster-test-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) fail("cannot create {}", path_);
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string ScratchFolder::write(std::string_view name, std::string_view content) const {
  const auto file = std::filesystem::path(path_) / name;
  std::filesystem::create_directories(file.parent_path());
  writeFile(file, content);
  return file;
}

}  // namespace muster::test
