#include "launch/run/workdir.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "base/error.h"
#include "base/process.h"
#include "base/quantity.h"
#include "base/strings.h"
#include "launch/cloud/objects.h"
#include "launch/workload/git_ignore.h"
#include "launch/workload/image_context.h"

namespace muster::launch {
namespace {

namespace fs = std::filesystem;

// These two bound the work that is done before the archive's size is known.
constexpr uintmax_t kMostUnpackedBytes = uintmax_t{64} << 20;
constexpr size_t kMostWorkdirFiles = 20'000;

class WorkdirWalk {
 public:
  WorkdirWalk(const std::string& folder, const std::string& variablesFile) : top_(fs::canonical(folder)) {
    std::error_code noPath;
    if (!variablesFile.empty()) ignored_.insert(fs::canonical(variablesFile, noPath));
    if (fs::exists(top_ / ".skyignore")) {
      requireGit();
      ignore(top_, pathsIgnoredWith(top_, top_ / ".skyignore"));
    }
    if (isInRepository(top_)) requireGit();
    if (hasGit_) ignore(top_, pathsIgnoredByGit(top_));
    visit(top_);
    std::ranges::sort(paths_);
  }

  const fs::path& top() const { return top_; }
  // Relative to the top.
  const std::vector<std::string>& paths() const { return paths_; }

  [[noreturn]] void refuseAs(const std::string& excess) const {
    std::multimap<uintmax_t, std::string, std::greater<>> bySize;
    for (const auto& [name, bytes] : bytesUnder_) bySize.emplace(bytes, name);
    std::vector<std::string> largest;
    for (const auto& [bytes, name] : bySize) {
      if (largest.size() < 3) largest.push_back(fmt::format("{} ({})", name, formatBytes(static_cast<double>(bytes))));
    }
    refuse(
        "the folder {} {}. Most of that is in {}. Name what can stay behind in .gitignore, and keep data on a --volume",
        top_.string(), excess, joined(largest, ", "));
  }

 private:
  void requireGit() const {
    if (!hasGit_) fail("git is not on PATH, and is needed to leave out what is ignored in {}", top_.string());
  }

  void ignore(const fs::path& folder, const std::vector<std::string>& names) {
    for (const std::string& name : names) ignored_.insert(folder / name.substr(0, name.find_last_not_of('/') + 1));
  }

  void visit(const fs::path& folder) {
    if (fs::exists(folder / ".git") || fs::exists(folder / ".gitignore")) requireGit();
    if (folder != top_ && fs::exists(folder / ".git")) ignore(folder, pathsIgnoredByGit(folder));
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
      const std::string name = entry.path().filename();
      if (name == ".git" || name == ".env" || name.starts_with(".env.") || ignored_.contains(entry.path())) continue;
      const fs::file_status status = entry.symlink_status();
      if (fs::is_other(status) || isInspectorFile(entry.path(), status)) continue;
      add(entry.path().lexically_relative(top_), fs::is_regular_file(status) ? entry.file_size() : 0);
      if (fs::is_symlink(status)) warnIfOutside(entry.path());
      if (fs::is_directory(status)) visit(entry.path());
    }
  }

  void add(const fs::path& path, uintmax_t bytes) {
    paths_.push_back(path);
    bytes_ += bytes;
    bytesUnder_[*path.begin()] += bytes;
    if (bytes_ > kMostUnpackedBytes)
      refuseAs(fmt::format("holds more than the limit of {} MiB", kMostUnpackedBytes >> 20));
    if (paths_.size() > kMostWorkdirFiles)
      refuseAs(fmt::format("holds more than the limit of {} files", kMostWorkdirFiles));
  }

  void warnIfOutside(const fs::path& link) const {
    const fs::path target = fs::read_symlink(link);
    const fs::path inside = (link.parent_path() / target).lexically_normal().lexically_relative(top_);
    if (!target.is_absolute() && *inside.begin() != "..") return;
    tell(fmt::format("warning: {} is sent as a link to {}, and not with what is there",
                     link.lexically_relative(top_).string(), target.string()));
  }

  const fs::path top_;
  const bool hasGit_ = !findProgram("git").empty();
  std::set<fs::path> ignored_;
  std::vector<std::string> paths_;
  uintmax_t bytes_ = 0;
  // By each name at the top.
  std::map<std::string, uintmax_t> bytesUnder_;
};

}  // namespace

std::string packWorkdir(const std::string& folder, const std::string& variablesFile) try {
  if (!fs::is_directory(folder)) refuse("the workdir {} is not a folder", folder);
  const WorkdirWalk walk(folder, variablesFile);
  if (walk.paths().empty()) tell(fmt::format("warning: the folder {} has nothing to send", folder));
  std::string names;
  for (const std::string& path : walk.paths()) names += "./" + path + '\0';
  RunResult packed =
      runProgram({"tar", "--create", "--gzip", "--file=-", "--directory=" + walk.top().string(), "--owner=0",
                  "--group=0", "--numeric-owner", "--no-recursion", "--null", "--files-from=-"},
                 {.input = names, .environment = {"TAR_OPTIONS="}});
  if (packed.exitCode != 0) fail("cannot pack {}: {}", folder, trimmed(packed.errors));
  if (packed.output.size() > kLargestWorkdir) {
    walk.refuseAs(fmt::format("is {} when compressed, and the limit is {} MiB",
                              formatBytes(static_cast<double>(packed.output.size())), kLargestWorkdir >> 20));
  }
  return std::move(packed.output);
} catch (const fs::filesystem_error& error) {
  refuse("cannot read {}: {}", error.path1().string(), error.code().message());
}

}  // namespace muster::launch
