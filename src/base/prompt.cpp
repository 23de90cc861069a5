#include "base/prompt.h"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <cctype>
#include <optional>
#include <string>

#include "base/error.h"
#include "base/signals.h"
#include "base/text.h"

namespace muster {
namespace {

// Empty at the end of input. Unbuffered, so that a later question gets the next line.
std::optional<std::string> readAnswer() {
  std::string line;
  while (true) {
    std::array<pollfd, 2> sources{{{STDIN_FILENO, POLLIN, 0}, {stopDescriptor(), POLLIN, 0}}};
    const bool ready = poll(sources.data(), sources.size(), -1) > 0;
    if (stopRequested()) return std::nullopt;
    if (!ready) continue;
    char letter = 0;
    if (read(STDIN_FILENO, &letter, 1) != 1) return line.empty() ? std::nullopt : std::optional(line);
    if (letter == '\n') return line;
    if (std::isspace(static_cast<unsigned char>(letter)) == 0 && line.size() < 80) line += letter;
  }
}

}  // namespace

void confirmOrFail(std::string_view question) {
  fmt::print(stderr, "{} [y/N] ", question);
  const std::optional<std::string> answer = readAnswer();
  if (!answer || isatty(STDIN_FILENO) == 0) fmt::print(stderr, "\n");
  const std::string said = lowerCase(answer.value_or(""));
  if (said != "y" && said != "yes") fail("nothing was changed. Answer y, or give --force, to go ahead");
}

}  // namespace muster
