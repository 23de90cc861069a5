#pragma once

#include <string>

namespace muster {

// The file that holds this program's code.
std::string ownProgramFile();
// The file that starts this program. In the tarball the two differ.
std::string ownExecutable();

}  // namespace muster
