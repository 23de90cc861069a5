#include "launch/workload/git_ignore.h"

#include <cstdlib>
#include <memory>
#include <optional>

#include "base/error.h"
#include "base/process.h"
#include "base/strings.h"

namespace muster::launch {
namespace {

namespace fs = std::filesystem;

RunResult runGit(const fs::path& folder, std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), {"git", "-C", folder, "--no-optional-locks", "-c", "core.fsmonitor=false"});
  return runProgram(arguments, {.environment = {"LC_ALL=C"}});
}

std::string outputOfGit(const fs::path& folder, const RunResult& result) {
  if (result.exitCode != 0) fail("cannot tell what git ignores in {}: {}", folder.string(), trimmed(result.errors));
  return result.output;
}

// Relative to the repository's top. A folder ends with a slash, and stands for all that it holds.
std::vector<std::string> askWhatIsIgnored(const fs::path& folder, std::vector<std::string> options) {
  options.insert(options.end(), {"status", "--porcelain", "-z", "--ignored=matching", "--untracked-files=all",
                                 "--no-renames", "--ignore-submodules=all", "--", "."});
  const std::string status = outputOfGit(folder, runGit(folder, options));
  std::vector<std::string> paths;
  for (const std::string_view entry : split(status, '\0')) {
    if (entry.starts_with("!! ")) paths.emplace_back(entry.substr(3));
  }
  return paths;
}

// Empty if no repository holds the folder, or if the repository ignores the folder itself, which the user has named.
std::optional<std::vector<std::string>> ignoredInRepository(const fs::path& folder) {
  const RunResult place = runGit(folder, {"rev-parse", "--show-prefix"});
  if (place.exitCode != 0 && place.errors.contains("not a git repository")) return std::nullopt;
  const size_t prefixSize = outputOfGit(folder, place).size() - 1;
  std::vector<std::string> paths = askWhatIsIgnored(folder, {});
  for (std::string& path : paths) {
    if (path.size() <= prefixSize) return std::nullopt;
    path.erase(0, prefixSize);
  }
  return paths;
}

// git reads files of patterns only in a repository, so this lends it an empty one.
class LentRepository {
 public:
  explicit LentRepository(const fs::path& folder) {
    if (mkdtemp(path_.data()) == nullptr) fail("cannot create {}", path_);
    removal_.reset(&path_);
    outputOfGit(folder, runGit(path_, {"init", "--quiet", "--bare", "--template=", "."}));
  }

  std::vector<std::string> options() const { return {"--git-dir=" + path_, "--work-tree=."}; }

 private:
  static void remove(std::string* path) {
    std::error_code ignored;
    fs::remove_all(*path, ignored);
  }

  std::string path_ = fs::temp_directory_path() / "muster-git-XXXXXX";
  std::unique_ptr<std::string, void (*)(std::string*)> removal_{nullptr, remove};
};

}  // namespace

// An unpacked copy of a project still has its .gitignore files.
std::vector<std::string> pathsIgnoredByGit(const fs::path& folder) {
  const std::optional<std::vector<std::string>> known = ignoredInRepository(folder);
  return known ? *known : askWhatIsIgnored(folder, LentRepository(folder).options());
}

std::vector<std::string> pathsIgnoredWith(const fs::path& folder, const fs::path& patterns) {
  const LentRepository lent(folder);
  std::vector<std::string> command = lent.options();
  command.insert(command.end(),
                 {"ls-files", "-z", "--others", "--ignored", "--directory", "--exclude-from=" + patterns.string()});
  const std::string listed = outputOfGit(folder, runGit(folder, command));
  std::vector<std::string> paths;
  for (const std::string_view path : split(listed, '\0')) {
    if (!path.empty()) paths.emplace_back(path);
  }
  return paths;
}

bool isInRepository(fs::path folder) {
  while (!fs::exists(folder / ".git") && folder.has_relative_path()) folder = folder.parent_path();
  return fs::exists(folder / ".git");
}

}  // namespace muster::launch
