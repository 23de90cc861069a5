#pragma once

#include <string>
#include <string_view>

namespace muster {

// "-" is standard input. Throws InputError, naming the path.
std::string readFile(const std::string& path);
// Replaces the file in one step, so a reader never sees half of it.
void writeFile(const std::string& path, std::string_view content, unsigned mode = 0644);

}  // namespace muster
