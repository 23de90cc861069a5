#include "base/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "base/error.h"

namespace muster {

std::string readFile(const std::string& path) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(path == "-" ? fdopen(dup(0), "r") : fopen(path.c_str(), "re"),
                                                   fclose);
  if (!file) refuse("cannot read {}: {}", path, std::strerror(errno));
  std::string content;
  // Growing by doubling would take up to three times a large file's size.
  if (struct stat status{}; fstat(fileno(file.get()), &status) == 0 && S_ISREG(status.st_mode))
    content.reserve(status.st_size);
  std::array<char, 1 << 16> chunk{};
  while (const size_t size = fread(chunk.data(), 1, chunk.size(), file.get())) content.append(chunk.data(), size);
  if (ferror(file.get()) != 0) refuse("cannot read {}: {}", path, std::strerror(errno));
  return content;
}

void writeFile(const std::string& path, std::string_view content, unsigned mode) {
  // Renaming over a link or a device such as /dev/stdout would replace it.
  struct stat existing{};
  const bool inPlace = lstat(path.c_str(), &existing) == 0 && !S_ISREG(existing.st_mode);
  const std::string draft = inPlace ? path : fmt::format("{}.{}.tmp", path, getpid());
  const int descriptor = open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode);
  FILE* file = descriptor < 0 ? nullptr : fdopen(descriptor, "w");
  if (file == nullptr) fail("cannot write {}: {}", path, std::strerror(errno));
  const bool complete = fwrite(content.data(), 1, content.size(), file) == content.size();
  if (fclose(file) == 0 && complete && (inPlace || rename(draft.c_str(), path.c_str()) == 0)) return;
  const int cause = errno;
  if (!inPlace) unlink(draft.c_str());
  fail("cannot write {}: {}", path, std::strerror(cause));
}

}  // namespace muster
