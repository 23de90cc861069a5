#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

namespace muster::manifest {

// Hands over each row that is not blank, the header first, with its line. Throws InputError.
void forEachCsvRow(std::string_view text, const std::function<void(std::span<const std::string>, int line)>& take);

// Far quicker than reading them: the rows that start with a letter or a digit, other than with this heading.
size_t leastCsvRows(std::string_view text, std::string_view heading);

// Quoted where it must be.
std::string toCsvField(std::string_view text);

}  // namespace muster::manifest
