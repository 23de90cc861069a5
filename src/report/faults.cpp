#include "report/faults.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/strings.h"
#include "report/simulation.h"
#include "report/table.h"

namespace muster::report {
namespace {

using manifest::Value;

std::string inWholeSeconds(Duration duration) {
  return roughDuration(std::max<Duration>(duration, 0) / kSecond * kSecond);
}

// The result is absent if the job never got over the fault.
std::optional<Duration> downtimeOf(const dialect::Fault& fault, const sim::Answer& answer) {
  if (fault.ended == kNever && answer.end) return std::nullopt;
  return std::min(fault.ended, std::max(answer.now, fault.began)) - fault.began;
}

std::string failureLogText(const Value& log, Time now) {
  if (log.isNull()) return {};
  const std::string pod = log["rank"].isNull()
                              ? fmt::format("pod {}", log["pod"].text())
                              : fmt::format("rank {} (pod {})", log["rank"].integer(), log["pod"].text());
  const Time failed = parseTimestamp(log["failedAt"].text()).value_or(now);
  std::string text =
      "\n" +
      printable(fmt::format("The last lines of {}, which failed first, {} ago:", pod, inWholeSeconds(now - failed))) +
      "\n";
  const std::string_view lines = log["log"].text();
  for (const std::string_view line : split(lines.substr(0, lines.find_last_not_of("\r\n") + 1), '\n'))
    text += "  " + printable(line) + "\n";
  return text;
}

}  // namespace

std::string faultsText(const sim::Answer& answer) {
  if (answer.faults.empty()) return {};
  Table table({"BEGAN", "DOWN FOR", "WORK LOST", "WHAT"});
  for (const dialect::Fault& fault : answer.faults) {
    const std::optional<Duration> down = downtimeOf(fault, answer);
    table.add({inWholeSeconds(answer.now - fault.began) + " ago",
               down ? inWholeSeconds(*down) + (fault.ended == kNever ? " so far" : "") : "good",
               fault.redone ? inWholeSeconds(*fault.redone) : "unknown",
               fmt::format("pod {} on node {} {}", fault.pod, fault.node, fault.cause)});
  }
  return "\nRecent faults:\n" + table.render("  ") + failureLogText(answer.failureLog, answer.now);
}

void addFaultFields(Value& value, const sim::Answer& answer) {
  Value& faults = value.add("faults", Value::array());
  for (const dialect::Fault& fault : answer.faults) {
    Value& entry = faults.push(dialect::encodeFault(fault));
    if (const std::optional<Duration> down = downtimeOf(fault, answer)) entry.add("downSeconds", *down / kSecond);
  }
  for (const Symbol& node : answer.spares) value.at("spares").push(node.view());
  for (const auto& [field, content] : answer.failureLog.members()) {
    if (field != "apiVersion" && field != "kind" && field != "metadata") value.at("failureLog").add(field, content);
  }
}

}  // namespace muster::report
