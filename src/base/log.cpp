#include "base/log.h"

#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

namespace muster::log {

void write(Level level, std::string_view message) {
  static const auto logger = [] {
    auto made = spdlog::stderr_color_mt("muster");
    made->set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %^%l%$ %v", spdlog::pattern_time_type::utc);
    return made;
  }();
  static constexpr std::array kLevels{spdlog::level::info, spdlog::level::warn, spdlog::level::err};
  logger->log(kLevels[static_cast<size_t>(level)], message);
}

}  // namespace muster::log
