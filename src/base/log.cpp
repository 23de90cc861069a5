#include "base/log.h"

#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <atomic>

#include "base/log_format.h"

namespace muster::log {
namespace {

std::atomic<Formatter> chosenFormatter = nullptr;

}  // namespace

void useFormatter(Formatter formatter) { chosenFormatter = formatter; }

void write(Level level, std::string_view message) {
  if (const Formatter formatter = chosenFormatter) {
    const std::string line = formatter(level, message) + '\n';
    std::fwrite(line.data(), 1, line.size(), stderr);
    return;
  }
  static const auto logger = [] {
    auto made = spdlog::stderr_color_mt("muster");
    made->set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %^%l%$ %v", spdlog::pattern_time_type::utc);
    return made;
  }();
  static constexpr std::array kLevels{spdlog::level::info, spdlog::level::warn, spdlog::level::err};
  logger->log(kLevels[static_cast<size_t>(level)], message);
}

}  // namespace muster::log
