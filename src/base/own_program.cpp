#include "base/own_program.h"

#include <sys/auxv.h>

#include <filesystem>

#include "base/error.h"

namespace muster {

std::string ownProgramFile() {
  // /proc/self/exe would name the loader where the tarball's runs this program.
  const auto* startedAs = reinterpret_cast<const char*>(getauxval(AT_EXECFN));  // NOLINT(performance-no-int-to-ptr)
  std::error_code error;
  const std::filesystem::path file = std::filesystem::canonical(startedAs, error);
  if (error) fail("cannot find this program at {}: {}", startedAs, error.message());
  return file;
}

std::string ownExecutable() {
  const std::filesystem::path file = ownProgramFile();
  const std::filesystem::path folder = file.parent_path();
  const bool inTarball = folder.string().ends_with("/lib/muster") && std::filesystem::exists(folder / "ld.so");
  return inTarball ? folder.parent_path().parent_path() / "bin/muster" : file;
}

}  // namespace muster
