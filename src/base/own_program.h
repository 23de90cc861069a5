#pragma once

#include <string>

namespace muster {

// The file that holds this program's code. To start the program, use ownExecutable(): in the tarball they differ.
std::string ownProgramFile();

}  // namespace muster
