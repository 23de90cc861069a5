#include "launch/inspect/queue_usage.h"

#include <fmt/core.h>

#include <algorithm>

#include "launch/cloud/objects.h"
#include "manifest/json.h"
#include "report/table.h"

namespace muster::launch {
namespace {

using manifest::Value;

// A quantity may be a number or a string.
std::string amountText(const Value& amount) {
  return amount.isNumber() ? manifest::toJson(amount) : std::string(amount.text("0"));
}

const Value& entryNamed(const Value& list, const Value& name) {
  static const Value none;
  const auto found = std::ranges::find_if(list.items(), [&](const Value& entry) { return entry["name"] == name; });
  return found == list.items().end() ? none : *found;
}

Value flavorUsage(const Value& queue, const Value& clusterQueue) {
  Value entries = Value::array();
  for (const Value& group : clusterQueue["spec"]["resourceGroups"].items()) {
    for (const Value& flavor : group["flavors"].items()) {
      const Value& reserved = entryNamed(queue["status"]["flavorsReservation"], flavor["name"])["resources"];
      for (const Value& resource : flavor["resources"].items()) {
        entries.push(Value::object({{"flavor", flavor["name"]},
                                    {"resource", resource["name"]},
                                    {"reserved", amountText(entryNamed(reserved, resource["name"])["total"])},
                                    {"quota", amountText(resource["nominalQuota"])}}));
      }
    }
  }
  return entries;
}

std::string columnOf(const Value& entry) {
  return fmt::format("{}:{}", entry["flavor"].text(), entry["resource"].text());
}

}  // namespace

Value queueUsage(const std::vector<Value>& queues, const std::vector<Value>& clusterQueues) {
  Value usage = Value::array();
  for (const Value& queue : queues) {
    const std::string source(queue["spec"]["clusterQueue"].text(queue["metadata"]["name"].text()));
    const auto clusterQueue = std::ranges::find(clusterQueues, source, objectName);
    usage.push(Value::object(
        {{"name", objectName(queue)},
         {"namespace", queue["metadata"]["namespace"].text()},
         {"admitted", queue["status"]["admittedWorkloads"].integer()},
         {"pending", queue["status"]["pendingWorkloads"].integer()},
         {"flavors", clusterQueue == clusterQueues.end() ? Value::array() : flavorUsage(queue, *clusterQueue)}}));
  }
  return usage;
}

std::string queueUsageTable(const Value& usage) {
  std::vector<std::string> headings{"QUEUE", "ADMITTED_WORKLOADS", "PENDING_WORKLOADS"};
  for (const Value& queue : usage.items()) {
    for (const Value& entry : queue["flavors"].items()) {
      if (std::ranges::count(headings, columnOf(entry)) == 0) headings.push_back(columnOf(entry));
    }
  }
  report::Table table(headings);
  for (const Value& queue : usage.items()) {
    std::vector<std::string> row{std::string(queue["name"].text()), amountText(queue["admitted"]),
                                 amountText(queue["pending"])};
    row.resize(headings.size(), "-");
    for (const Value& entry : queue["flavors"].items()) {
      row[std::ranges::find(headings, columnOf(entry)) - headings.begin()] =
          fmt::format("{}/{}", entry["reserved"].text(), entry["quota"].text());
    }
    table.add(std::move(row));
  }
  return table.render();
}

}  // namespace muster::launch
