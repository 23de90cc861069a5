#include "launch/cloud/names.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "base/error.h"
#include "report/table.h"

namespace muster::launch {
namespace {

constexpr std::string_view kLabelLetters = "abcdefghijklmnopqrstuvwxyz0123456789-";

}  // namespace

bool isDnsLabel(std::string_view name) {
  return !name.empty() && name.find_first_not_of(kLabelLetters) == name.npos && std::islower(name.front()) != 0 &&
         name.back() != '-';
}

void checkZone(const std::string& zone) {
  if (!isDnsLabel(zone) || std::ranges::count(zone, '-') != 2) {
    refuse("\"{}\" is not a zone such as us-central1-a", report::printable(zone));
  }
}

void checkProject(const std::string& project) {
  if (project.find_first_not_of(std::string(kLabelLetters) + ".:") != project.npos || std::isalnum(project[0]) == 0) {
    refuse("\"{}\" is not a project's ID, which has lower-case letters, digits and dashes", report::printable(project));
  }
}

void checkName(std::string_view what, std::string_view name, size_t longest) {
  if (name.empty()) refuse("give --{}", what);
  if (name.size() > longest) {
    refuse("the {} name \"{}\" has {} characters: shorten it to at most {}", what,
           report::printable(name.substr(0, 100)), name.size(), longest);
  }
  if (!isDnsLabel(name)) {
    refuse(
        "the {} name \"{}\" must have only lower-case letters, digits and dashes, start with a letter and not end "
        "in a dash",
        what, report::printable(name));
  }
}

std::string bareBucket(std::string bucket) {
  if (bucket.starts_with("gs://")) bucket.erase(0, 5);
  if (bucket.ends_with('/')) bucket.pop_back();
  return bucket;
}

std::string stateFolder() {
  if (const char* state = std::getenv("XDG_STATE_HOME"); state != nullptr && *state == '/') {
    return fmt::format("{}/muster", state);
  }
  const char* home = std::getenv("HOME");
  if (home == nullptr || *home == '\0') refuse("neither HOME nor XDG_STATE_HOME is set");
  return fmt::format("{}/.local/state/muster", home);
}

std::string localClusterFolder(std::string_view name) { return fmt::format("{}/clusters/{}", stateFolder(), name); }

}  // namespace muster::launch
