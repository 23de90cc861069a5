#include "sim/attempt_log.h"

#include <algorithm>
#include <tuple>

#include "base/error.h"
#include "base/limits.h"
#include "manifest/json.h"

namespace muster::sim {
namespace {

using dialect::Attempt;
using dialect::kAttemptLogPrefix;

// The whole line around that position.
std::string_view lineAround(std::string_view text, size_t position) {
  const size_t start = text.find_last_of("\r\n", position) + 1;
  return text.substr(start, text.find_first_of("\r\n", position) - start);
}

// Absent where another message only quotes one. Throws InputError.
std::optional<manifest::Value> recordIn(std::string_view line) {
  if (line.size() > kMaxObjectBytes) refuse("the line is longer than {} MiB", kMaxObjectBytes >> 20);
  const std::string_view head = line.substr(0, line.find('{'));
  if (head.contains("Z warning ") || head.contains("Z error ")) return std::nullopt;
  manifest::Value parsed = manifest::parseJson(line.substr(head.size()));
  if (head.ends_with(kAttemptLogPrefix)) return parsed;
  if (!parsed["message"].isText()) refuse("it is not as kubectl logs prints it");
  const std::string_view message = parsed["message"].text();
  if (!message.starts_with(kAttemptLogPrefix)) return std::nullopt;
  return manifest::parseJson(message.substr(kAttemptLogPrefix.size()));
}

}  // namespace

// A manifest may quote a log, but not at the start of a line.
bool AttemptLog::isLog(std::string_view text) {
  for (const std::string_view mark : {"Z info ", "Z warning ", "{\"time\":\""}) {
    const size_t position = text.find(mark);
    if (position == std::string_view::npos) continue;
    const std::string_view line = lineAround(text, position);
    const std::string_view head = line.substr(0, line.find(mark));
    if (head.find_first_of("{\"'#,") == std::string_view::npos && !head.contains(": ") && !head.starts_with(' '))
      return true;
  }
  return false;
}

void AttemptLog::read(std::string_view text, std::string_view file) {
  if (text.starts_with("\x1f\x8b")) refuse("it is compressed; unpack it, or pipe it through zcat to -f -");
  if (text.substr(0, 8).contains('\0') && text.substr(0, 8).find_first_not_of('\0') != std::string_view::npos)
    refuseAt(1, "not UTF-8 text; save the log in UTF-8");
  const std::string mark = std::string(kAttemptLogPrefix) + '{';
  const size_t before = attempts_.size();
  int number = 1;
  for (size_t counted = 0, at = text.find(mark); at != std::string_view::npos; at = text.find(mark, counted)) {
    const std::string_view line = lineAround(text, at);
    const size_t end = line.data() - text.data() + line.size();
    number += static_cast<int>(std::ranges::count(text.substr(counted, end - counted), '\n'));
    counted = end;
    std::optional<manifest::Value> record;
    try {
      record = recordIn(line);
    } catch (const InputError& error) {
      warnings_.push_back(
          fmt::format("warning: {}:{}: an attempt is left out, since its record is cut short or damaged: {}", file,
                      number, error.what()));
    }
    try {
      if (record) attempts_.push_back(dialect::decodeRecord(*record));
    } catch (const InputError& error) {
      refuseAt(number, "cannot read the record of an attempt: {}", error.what());
    }
    if (attempts_.size() > kMaxPods) refuseAt(number, "more than {} attempts", kMaxPods);
  }
  if (attempts_.size() > before) return;
  warnings_.push_back(isLog(text)
                          ? fmt::format("note: {} records no attempt; only the leader logs one, when it ends", file)
                          : fmt::format("warning: {} is no log of muster serve", file));
}

std::vector<Attempt> AttemptLog::take() {
  const auto jobOf = [](const Attempt& it) { return std::tie(it.namespaceName, it.kind, it.name); };
  std::vector<Attempt> all = std::exchange(attempts_, {});
  std::ranges::stable_sort(all, {}, [&](const Attempt& it) { return std::tuple(jobOf(it), it.started, it.recovered); });
  std::vector<Attempt> kept;
  for (Attempt& attempt : all) {
    const bool overlaps = !kept.empty() && jobOf(kept.back()) == jobOf(attempt) && kept.back().overlaps(attempt);
    // The replica that led at the time knew the most.
    if (overlaps && (attempt.recovered || attempt.started == kept.back().started)) continue;
    if (overlaps && kept.back().recovered) kept.pop_back();
    kept.push_back(std::move(attempt));
  }
  std::ranges::stable_sort(kept, {}, &Attempt::started);
  return kept;
}

}  // namespace muster::sim
