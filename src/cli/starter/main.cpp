// The tarball's bin/muster. A program names its loader by an absolute path, which the tarball cannot know. So this one,
// which is static, finds the tarball's loader and has it run the real program. It sets no variable, so the programs
// that muster starts use the machine's own libraries.
#include <sys/auxv.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <string>
#include <vector>

int main(int count, char** arguments) {
  // Unlike /proc/self/exe, this is there in an empty root.
  const auto* startedAs = reinterpret_cast<const char*>(getauxval(AT_EXECFN));  // NOLINT(performance-no-int-to-ptr)
  std::error_code error;
  const std::filesystem::path self = std::filesystem::canonical(startedAs, error);
  if (error) {
    std::fprintf(stderr, "muster: cannot find %s: %s\n", startedAs, error.message().c_str());
    return 1;
  }
  const std::filesystem::path bundle = self.parent_path().parent_path() / "lib/muster";
  // This is a link to ld.so, and gives the process its name.
  const std::string loader = bundle / "loader/muster";
  const std::string program = bundle / "muster";

  // The loader reads $ORIGIN as the program's folder. The folder's own name might hold a colon, which would split it.
  std::vector<const char*> words{arguments[0], "--library-path", "$ORIGIN", "--argv0", arguments[0], program.c_str()};
  words.insert(words.end(), arguments + 1, arguments + count);
  words.push_back(nullptr);
  execv(loader.c_str(), const_cast<char**>(words.data()));
  std::fprintf(stderr,
               "muster: cannot start %s: %s\nKeep the tarball's folders together, and link to its bin/muster.\n",
               loader.c_str(), std::strerror(errno));
  return 1;
}
