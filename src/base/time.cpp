#include "base/time.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <ctime>

namespace muster {
namespace {

Time readClock(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return now.tv_sec * kSecond + now.tv_nsec / 1'000'000;
}

std::string calendarText(Time time) {
  const time_t seconds = time / kSecond;
  tm parts{};
  gmtime_r(&seconds, &parts);
  std::array<char, 40> text{};
  return {text.data(), strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%S", &parts)};
}

}  // namespace

std::optional<Duration> parseDuration(std::string_view text) {
  static constexpr std::array<std::pair<std::string_view, double>, 8> kUnits{{{"ns", 1e-6},
                                                                              {"us", 1e-3},
                                                                              {"µs", 1e-3},
                                                                              {"ms", 1},
                                                                              {"s", kSecond},
                                                                              {"m", kMinute},
                                                                              {"h", kHour},
                                                                              {"d", 24 * kHour}}};
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  if (text == "0") return 0;
  double total = 0;
  do {
    double count = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), count, std::chars_format::fixed);
    if (error != std::errc() || !(count >= 0)) return std::nullopt;
    text = {end, text.end()};
    const auto* unit = std::ranges::find_if(kUnits, [&](const auto& known) { return text.starts_with(known.first); });
    if (unit == kUnits.end()) return std::nullopt;
    text.remove_prefix(unit->first.size());
    total += count * unit->second;
  } while (!text.empty());
  if (total > 1e15) return std::nullopt;
  return std::llround(negative ? -total : total);
}

std::string formatDuration(Duration duration) {
  if (duration < 0) return "-" + formatDuration(-duration);
  std::string text;
  if (duration >= kHour) text += fmt::format("{}h", duration / kHour);
  if (duration % kHour >= kMinute) text += fmt::format("{}m", duration % kHour / kMinute);
  if (duration % kMinute != 0 || text.empty()) text += fmt::format("{:g}s", toSeconds(duration % kMinute));
  return text;
}

std::optional<Time> parseTimestamp(std::string_view text) {
  const std::string terminated(text);
  tm parts{};
  const char* rest = strptime(terminated.c_str(), "%Y-%m-%dT%H:%M:%S", &parts);
  if (rest == nullptr) return std::nullopt;
  Time time = timegm(&parts) * kSecond;
  if (*rest == '.') {
    Duration scale = 100;
    for (++rest; *rest >= '0' && *rest <= '9'; ++rest, scale /= 10) time += (*rest - '0') * scale;
  }
  rest = strptime(rest, "%z", &parts);
  if (rest == nullptr || *rest != '\0') return std::nullopt;
  return time - parts.tm_gmtoff * kSecond;
}

std::string formatTimestamp(Time time) { return calendarText(time) + "Z"; }

std::string formatMicroTimestamp(Time time) { return fmt::format("{}.{:03}000Z", calendarText(time), time % kSecond); }

Time wallClock() { return readClock(CLOCK_REALTIME); }

int64_t steadyNanoseconds() {
  return std::chrono::steady_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
}

Time steadyClock() { return readClock(CLOCK_MONOTONIC); }

}  // namespace muster
