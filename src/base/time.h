#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

namespace muster {

// Milliseconds. A Time counts from the Unix epoch, or from the start of a simulation.
using Duration = int64_t;
using Time = int64_t;

inline constexpr Duration kSecond = 1000;
inline constexpr Duration kMinute = 60 * kSecond;
inline constexpr Duration kHour = 60 * kMinute;
// Small enough that the sum of two cannot overflow.
inline constexpr Time kNever = std::numeric_limits<int64_t>::max() / 4;

constexpr double toSeconds(Duration duration) { return static_cast<double>(duration) / kSecond; }

// Go's syntax ("90s", "1h30m", "-1.5h", "0"), and "d" for days.
std::optional<Duration> parseDuration(std::string_view text);
std::string formatDuration(Duration duration);

// RFC 3339.
std::optional<Time> parseTimestamp(std::string_view text);
std::string formatTimestamp(Time time);
std::string formatMicroTimestamp(Time time);

Time wallClock();
// Never steps; only differences mean anything.
Time steadyClock();
int64_t steadyNanoseconds();

}  // namespace muster
