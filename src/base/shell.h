#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace muster {

// One word that a POSIX shell reads back unchanged.
std::string shellQuoted(std::string_view text);
std::string shellLine(const std::vector<std::string>& words);
// Splits at blanks, honouring quotes and backslashes as a shell does. Nothing is expanded. Throws InputError for an
// open quote.
std::vector<std::string> shellWords(std::string_view line);

}  // namespace muster
