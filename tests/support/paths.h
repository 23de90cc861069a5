#pragma once

#include <string>
#include <string_view>

namespace muster::test {

std::string musterBinary();
std::string sourcePath(std::string_view relative);
// A path in the folder of shared material beside the repository, or empty where that is absent.
std::string sharedPath(std::string_view relative);

// A private folder that goes away with this object.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const std::string& path() const { return path_; }
  // Returns the new file's path.
  std::string write(std::string_view name, std::string_view content) const;

 private:
  std::string path_;
};

}  // namespace muster::test
