#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

namespace muster::manifest {

// Hands over each row that is not blank, the header first, with its line. Throws InputError.
void forEachCsvRow(std::string_view text, const std::function<void(std::span<const std::string>, int line)>& take);

// Quoted where it must be.
std::string toCsvField(std::string_view text);

}  // namespace muster::manifest
