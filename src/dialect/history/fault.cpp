#include "dialect/history/fault.h"

#include <fmt/core.h>

#include "base/sha1.h"
#include "base/text.h"
#include "dialect/core/fields.h"
#include "dialect/history/stored_list.h"

namespace muster::dialect {

using manifest::Value;

Value encodeFault(const Fault& fault) {
  Value entry = Value::object({{"began", formatTimestamp(fault.began)}});
  if (fault.ended != kNever) entry.add("ended", formatTimestamp(fault.ended));
  entry.add("pod", fault.pod);
  entry.add("node", fault.node);
  entry.add("cause", fault.cause);
  if (fault.redone) entry.add("redoneSeconds", *fault.redone / kSecond);
  return entry;
}

std::vector<Fault> storedFaults(const Value& metadata) {
  std::vector<Fault> faults;
  forEachStored(metadata, kFaultsAnnotation, [&](const Value& entry, Time earliest) {
    Fault fault{decodeTime(entry["began"], -kNever), decodeTime(entry["ended"], kNever),
                std::string(entry["pod"].text()), std::string(entry["node"].text()),
                std::string(entry["cause"].text())};
    if (!entry["redoneSeconds"].isNull()) fault.redone = decodeSeconds(entry["redoneSeconds"], "redoneSeconds", 0);
    if (fault.began >= earliest && fault.ended >= fault.began) faults.push_back(std::move(fault));
  });
  return faults;
}

std::string failureLogName(std::string_view jobKind, std::string_view jobName) {
  constexpr size_t kLongestKept = 200;
  return fmt::format("{}-{}", lowerCase(jobKind),
                     jobName.size() > kLongestKept ? sha1Hex(jobName) : std::string(jobName));
}

}  // namespace muster::dialect
