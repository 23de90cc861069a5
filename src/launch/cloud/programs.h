#pragma once

#include <string>
#include <string_view>
#include <vector>

// The programs that the launcher starts, such as gcloud, and what they print.
namespace muster::launch {

// A program and its arguments. No shell ever reads them.
using Arguments = std::vector<std::string>;

inline void appendTo(Arguments& command, const Arguments& more) {
  command.insert(command.end(), more.begin(), more.end());
}

// Throws Error that says where to get gcloud, docker, kubectl or gcluster.
void requireProgram(const std::string& name);
// A program's complaint, and for a quota, a stock-out, a login or a permission what to do about it.
std::string explainFailure(std::string_view output);
// The lines of a command's output, without empty ones.
std::vector<std::string> linesOf(std::string_view output);

}  // namespace muster::launch
