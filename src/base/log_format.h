#pragma once

#include <string>

#include "base/log.h"

namespace muster::log {

// Makes a whole line, without its newline. It runs on whichever thread logs.
using Formatter = std::string (*)(Level level, std::string_view message);

// From now on, in place of the lines that are meant for people.
void useFormatter(Formatter formatter);

}  // namespace muster::log
