#include "dialect/kueue/workload_history.h"

#include <algorithm>
#include <span>

#include "base/error.h"
#include "base/strings.h"
#include "dialect/core/fields.h"
#include "dialect/kueue/workload.h"
#include "dialect/kueue/workload_status.h"
#include "manifest/json.h"

namespace muster::dialect::kueue {

using manifest::Value;

std::vector<Symbol> failedFlavorsOf(const Value& object) {
  const std::string_view text = object["metadata"]["annotations"][kFailedFlavorsAnnotation].text();
  if (text.empty()) return {};
  const std::vector<std::string_view> names = split(text, ',');
  return {names.begin(), names.end()};
}

void noteFailedFlavors(Value& object) {
  if (!isTrue(object, kEvicted) || causeOf(object, kEvicted).reason != "PodsReadyTimeout" || !holdsQuota(object))
    return;
  if (causeOf(object, kPodsReady).reason == "WaitForRecovery") return;
  std::vector<Symbol> failed = failedFlavorsOf(object);
  for (const std::string& flavor : flavorsOf(decodeGrant(object))) {
    std::erase(failed, Symbol(flavor));
    failed.emplace_back(flavor);
  }
  setAnnotation(object, kFailedFlavorsAnnotation, joined(failed, ",", &Symbol::view));
}

std::string encodeEvictedBy(const model::Workload& workload, const std::vector<std::string>& uids) {
  // An object's annotations may hold 256 KiB in all.
  constexpr size_t kMostUids = 1000;
  if (uids.empty()) return {};
  Value record = Value::object({{"queue", workload.queue.view()}, {"priority", workload.priority}});
  for (const std::string& uid : std::span(uids).last(std::min(uids.size(), kMostUids))) record.at("uids").push(uid);
  return manifest::toJson(record);
}

model::GangHistory decodeHistory(const Value& object, const model::Workload& workload) {
  model::GangHistory history;
  try {
    for (const Value& counted : object["status"]["schedulingStats"]["evictions"].items()) {
      if (counted["reason"].text() != "Preempted") continue;
      history.evictions = std::max(history.evictions, decodeCount(counted["count"], "count", 0));
    }
    for (const Value& node : object["status"]["unhealthyNodes"].items())
      history.lostNodes.emplace_back(node["name"].text());
    const std::string_view text = object["metadata"]["annotations"][kEvictedByAnnotation].text();
    if (text.empty()) return history;
    const Value record = manifest::parseJson(text);
    if (record["queue"].text() != workload.queue.view() || record["priority"].integer() < workload.priority) {
      return history;
    }
    for (const Value& uid : record["uids"].items()) history.evictedBy.emplace_back(uid.text());
  } catch (const InputError&) {
    history.evictedBy.clear();
  }
  return history;
}

}  // namespace muster::dialect::kueue
