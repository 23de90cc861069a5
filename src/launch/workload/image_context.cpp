#include "launch/workload/image_context.h"

#include <utf8proc.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <set>

#include "base/error.h"
#include "base/files.h"
#include "base/process.h"
#include "base/strings.h"
#include "launch/inspection_file.h"
#include "launch/workload/git_ignore.h"

namespace muster::launch {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kNeverInImages = "**/.git\n**/.env\n**/.env.*\n**/muster-inspector-*.txt\n";

// A .dockerignore line that matches this path. The format trims lines, and cannot spell every character.
std::string patternOf(std::string_view path) {
  std::string pattern;
  while (!path.empty()) {
    utf8proc_int32_t letter = 0;
    const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(path.data());
    const size_t size = std::max<utf8proc_ssize_t>(1, utf8proc_iterate(bytes, std::ssize(path), &letter));
    const utf8proc_category_t category = utf8proc_category(letter);
    const bool isSpace = category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP;
    if (letter == ' ') {
      pattern += "[ ]";
    } else if (letter < 0 || isSpace || category == UTF8PROC_CATEGORY_CC) {
      pattern += "[^ -~]";
    } else {
      if (std::string_view("*?[]\\^!#+()|{}$").contains(path.front())) pattern += '\\';
      pattern += path.substr(0, size);
    }
    path.remove_prefix(size);
  }
  return pattern + "\n";
}

// One walk over the folder. git does not look into a submodule or a nested repository, so each is asked on its own.
class ContextWalk {
 public:
  explicit ContextWalk(const std::string& folder) : top_(fs::canonical(folder)) {
    if (fs::exists(top_ / ".dockerignore")) exclusions_.dockerignore = readFile(top_ / ".dockerignore") + "\n";
    for (const std::string_view line : split(exclusions_.dockerignore, '\n')) noteOwnRule(trimmed(line));
    exclusions_.dockerignore += kNeverInImages;
  }

  void leaveOut(const fs::path& file) {
    const fs::path path = file.lexically_relative(top_);
    if (!path.empty() && *path.begin() != "..") exclusions_.dockerignore += patternOf(path.string());
  }

  ImageExclusions run() {
    if (hasGit_) askGit(top_);
    if (!hasGit_ && isInRepository(top_)) refuseWithoutGit();
    visit(top_);
    std::ranges::sort(exclusions_.ignoredByGit);
    return exclusions_;
  }

 private:
  void noteOwnRule(std::string_view line) {
    const bool isException = line.starts_with('!');
    fs::path path = (top_ / fs::path(line.substr(isException ? 1 : 0)).relative_path()).lexically_normal();
    if (!path.has_filename()) path = path.parent_path();
    (isException ? wanted_ : unwanted_).insert(path);
  }

  [[noreturn]] void refuseWithoutGit() const {
    fail("git is not on PATH, and is needed to keep what it ignores in {} out of the image", top_.string());
  }

  void askGit(const fs::path& folder) {
    for (std::string name : pathsIgnoredByGit(folder)) {
      if (name.ends_with('/')) name.pop_back();
      const fs::path path = folder / name;
      if (wanted_.contains(path) || !ignored_.insert(path).second) continue;
      leaveOut(path);
      exclusions_.ignoredByGit.push_back(path.lexically_relative(top_));
    }
  }

  void visit(const fs::path& folder) {
    // docker cannot copy a folder that cannot be read either, and says so itself unless the folder is left out.
    std::error_code unreadable;
    if (hasGit_ && folder != top_ && fs::exists(folder / ".git", unreadable)) askGit(folder);
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, unreadable)) {
      const fs::path& path = entry.path();
      // A data set that .dockerignore names may be huge. Only an exception could bring a part of it back.
      if (ignored_.contains(path) || (wanted_.empty() && unwanted_.contains(path))) continue;
      if (!hasGit_ && (path.filename() == ".git" || path.filename() == ".gitignore")) refuseWithoutGit();
      const fs::file_status status = entry.symlink_status(unreadable);
      if (fs::is_directory(status) && path.filename() != ".git") visit(path);
      if (isInspectorFile(path, status)) leaveOut(path);
    }
  }

  const fs::path top_;
  const bool hasGit_ = !findProgram("git").empty();
  // The lines of the folder's own .dockerignore, with and without `!`, read as plain paths.
  std::set<fs::path> wanted_;
  std::set<fs::path> unwanted_;
  std::set<fs::path> ignored_;
  ImageExclusions exclusions_;
};

}  // namespace

// `inspector --output-file` takes any name, but always makes the file private.
bool isInspectorFile(const fs::path& path, const fs::file_status& status) {
  if (!fs::is_regular_file(status) || (status.permissions() & fs::perms::others_read) != fs::perms::none) return false;
  std::string start(64, '\0');
  std::ifstream(path).read(start.data(), std::ssize(start));
  return beginsAnInspection(start);
}

ImageExclusions exclusionsFor(const std::string& folder, const std::string& variablesFile) {
  try {
    ContextWalk walk(folder);
    // A pipe has no such path, and is in no folder.
    std::error_code noPath;
    if (!variablesFile.empty()) walk.leaveOut(fs::canonical(variablesFile, noPath));
    return walk.run();
  } catch (const fs::filesystem_error& error) {
    fail("cannot read {}: {}", folder, error.what());
  }
}

}  // namespace muster::launch
