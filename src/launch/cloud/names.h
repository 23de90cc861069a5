#pragma once

#include <string>
#include <string_view>

// The names that users give, and the folders named after them.
namespace muster::launch {

bool isDnsLabel(std::string_view name);
// Throws InputError unless it is a DNS label that starts with a letter and has at most `longest` characters.
// `what` is "cluster" or "workload". Commands that only find a thing should allow 63.
void checkName(std::string_view what, std::string_view name, size_t longest = 40);
// These throw InputError too.
void checkZone(const std::string& zone);
void checkProject(const std::string& project);
// Without gs:// and a last slash.
std::string bareBucket(std::string bucket);

// ~/.local/state/muster, or under XDG_STATE_HOME.
std::string stateFolder();
std::string localClusterFolder(std::string_view name);

}  // namespace muster::launch
