#include "serve/history/pages.h"

#include <algorithm>

#include "base/base64.h"
#include "base/error.h"
#include "base/gzip.h"
#include "base/strings.h"
#include "dialect/core/fields.h"
#include "kube/request.h"
#include "manifest/json.h"

namespace muster::serve {
namespace {

using manifest::Value;

constexpr int kHistoryVersion = 1;
constexpr std::string_view kIndexKey = "index.json";
constexpr std::array<std::string_view, 3> kPartNames{"running", "attempts", "totals"};
// This bounds the time that packing takes on the scheduler's thread.
constexpr size_t kMostPackedAtOnce = size_t{4} << 20;
constexpr size_t kMostUnpackedBytes = size_t{64} << 20;

std::string keyOfPart(HistoryPart part) { return fmt::format("{}.jsonl.gz", kPartNames[static_cast<size_t>(part)]); }

Value historyMap(std::string_view name, Value index) {
  Value map = Value::object({{"apiVersion", "v1"}, {"kind", "ConfigMap"}});
  map.at("metadata").at("name") = name;
  map.at("metadata").at("labels").at(kHistoryLabel) = "true";
  index.add("version", kHistoryVersion);
  map.at("data").at(kIndexKey) = manifest::toJson(index);
  return map;
}

void addPart(Value& map, HistoryPart part, const PackedLines& lines) {
  if (lines.count > 0) map.at("binaryData").at(keyOfPart(part)) = encodeBase64(lines.bytes);
}

Value checkedIndex(const Value& map) {
  Value index = manifest::parseJson(map["data"][kIndexKey].text());
  if (const int64_t version = index["version"].integer(); version != kHistoryVersion)
    refuse("it has version {}, and this muster reads only version {}", version, kHistoryVersion);
  return index;
}

Value encodeSpan(Time from, Time to) {
  return Value::object({{"from", formatMicroTimestamp(from)}, {"to", formatMicroTimestamp(to)}});
}

Value encodePage(const HistoryIndex::Page& page) {
  Value stored = encodeSpan(page.from, page.to);
  stored.add("serial", page.serial);
  return stored;
}

HistoryIndex::Page decodePage(const Value& stored) {
  return {stored["serial"].integer(), dialect::decodeTime(stored["from"], 0), dialect::decodeTime(stored["to"], 0)};
}

}  // namespace

std::string HistoryIndex::nameOf(HistoryPart part, const Page& page) const {
  return fmt::format("{}-{}-{}-{}", kHistoryHead, began / kSecond, kPartNames[static_cast<size_t>(part)],
                     part == HistoryPart::Attempts ? page.serial % kAttemptPages : page.serial);
}

std::string historyPath(std::string_view name) { return kube::resources::configMaps().path("kube-system", name); }

PackedLines packLines(std::span<const std::string> lines, size_t mostBytes) {
  size_t fitting = 0;
  for (size_t bytes = 0; fitting < lines.size() && bytes < kMostPackedAtOnce; ++fitting) bytes += lines[fitting].size();
  for (lines = lines.first(fitting); !lines.empty();) {
    std::string bytes = gzip(joined(lines, "\n") + '\n');
    if (bytes.size() <= mostBytes || lines.size() == 1) return {std::move(bytes), lines.size()};
    lines = lines.first(std::max<size_t>(lines.size() * mostBytes / bytes.size() * 9 / 10, 1));
  }
  return {};
}

void forEachLine(const Value& configMap, HistoryPart part, const std::function<void(const Value&)>& visit,
                 std::span<const std::string> texts) {
  const std::string key = keyOfPart(part);
  const Value& stored = configMap["binaryData"][key];
  if (stored.isNull()) return;
  const std::optional<std::string> text = gunzip(decodeBase64(stored.text()).value_or(""), kMostUnpackedBytes);
  if (!text) refuse("{} is damaged", key);
  for (const std::string_view line : split(*text, '\n')) {
    const auto isInLine = [&](const std::string& wanted) { return line.contains(wanted); };
    if (!line.empty() && std::ranges::all_of(texts, isInLine)) visit(manifest::parseJson(line));
  }
}

Value makeHead(const HistoryIndex& index, const PackedLines& running, const PackedLines& attempts,
               const PackedLines& totals) {
  Value stored = Value::object({{"began", formatMicroTimestamp(index.began)},
                                {"countedUntil", formatMicroTimestamp(index.countedUntil)},
                                {"listsAllRunning", index.listsAllRunning}});
  if (index.attemptsAfter > 0) stored.add("attemptsAfter", formatMicroTimestamp(index.attemptsAfter));
  for (const dialect::Period& gap : index.gaps) stored.at("gaps").push(encodeSpan(gap.since, gap.until));
  for (const HistoryIndex::Page& page : index.attemptPages) stored.at("attemptPages").push(encodePage(page));
  for (const HistoryIndex::Page& page : index.totalPages) stored.at("totalPages").push(encodePage(page));
  Value head = historyMap(kHistoryHead, std::move(stored));
  addPart(head, HistoryPart::Running, running);
  addPart(head, HistoryPart::Attempts, attempts);
  addPart(head, HistoryPart::Totals, totals);
  return head;
}

Value makePage(const HistoryIndex& index, HistoryPart part, const HistoryIndex::Page& page, const PackedLines& lines) {
  Value map = historyMap(index.nameOf(part, page), encodePage(page));
  addPart(map, part, lines);
  return map;
}

HistoryIndex indexIn(const Value& head) {
  const Value stored = checkedIndex(head);
  HistoryIndex index{.began = dialect::decodeTime(stored["began"], 0),
                     .countedUntil = dialect::decodeTime(stored["countedUntil"], 0),
                     .listsAllRunning = stored["listsAllRunning"].boolean(),
                     .attemptsAfter = dialect::decodeTime(stored["attemptsAfter"], 0)};
  if (index.began <= 0 || index.countedUntil < index.began) refuse("its index lacks began or countedUntil");
  for (const Value& gap : stored["gaps"].items())
    index.gaps.push_back({dialect::decodeTime(gap["from"], 0), dialect::decodeTime(gap["to"], 0)});
  for (const Value& page : stored["attemptPages"].items()) index.attemptPages.push_back(decodePage(page));
  for (const Value& page : stored["totalPages"].items()) index.totalPages.push_back(decodePage(page));
  return index;
}

int64_t serialOf(const Value& page) { return checkedIndex(page)["serial"].integer(); }

std::string encodeTotal(Time day, const dialect::UseRow& row) {
  Value line = dialect::encodeRow(row);
  line.add("day", formatTimestamp(day));
  return manifest::toJson(line);
}

Time dayOfTotal(const Value& line) { return dialect::decodeTime(line["day"], 0); }

}  // namespace muster::serve
