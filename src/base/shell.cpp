#include "base/shell.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "base/error.h"
#include "base/strings.h"

namespace muster {

std::string shellQuoted(std::string_view text) {
  const auto isPlain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("/._-=,:@+").contains(c);
  };
  if (!text.empty() && std::ranges::all_of(text, isPlain)) return std::string(text);
  std::string quoted = "'";
  for (const char c : text) quoted += c == '\'' ? "'\\''" : std::string(1, c);
  return quoted + "'";
}

std::string shellLine(const std::vector<std::string>& words) { return joined(words, " ", shellQuoted); }

std::vector<std::string> shellWords(std::string_view line) {
  std::vector<std::string> words;
  bool inWord = false;
  char quote = 0;
  const auto word = [&]() -> std::string& { return std::exchange(inWord, true) ? words.back() : words.emplace_back(); };
  for (size_t i = 0; i < line.size(); ++i) {
    const char c = line[i];
    const bool escapes = c == '\\' && i + 1 < line.size() &&
                         (quote == 0 || (quote == '"' && std::string_view("\"\\$`\n").contains(line[i + 1])));
    if (escapes) {
      if (line[++i] != '\n') word() += line[i];
    } else if (quote != 0 ? c == quote : c == '"' || c == '\'') {
      word();
      quote = quote != 0 ? '\0' : c;
    } else if (quote == 0 && std::isspace(static_cast<unsigned char>(c)) != 0) {
      inWord = false;
    } else {
      word() += c;
    }
  }
  if (quote != 0) refuse("a {} is not closed in: {}", quote, line);
  return words;
}

}  // namespace muster
