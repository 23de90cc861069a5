#include "report/queues.h"

#include <algorithm>
#include <cmath>

#include "base/hash_map.h"
#include "base/text.h"
#include "report/simulation.h"
#include "report/table.h"

namespace muster::report {
namespace {

using manifest::Value;
using model::QueueAmounts;
using model::QueueState;

bool isGoverned(const QueueAmounts& amounts) {
  return std::isfinite(amounts.limit) || (amounts.quota > 0 && std::isfinite(amounts.quota));
}

bool isInDemand(const QueueAmounts& amounts) { return amounts.used + amounts.pending > 0; }

// GPUs come first. Another resource gets a line where the queue sets a bound on it, or where there are no GPUs to show.
std::vector<QueueAmounts> amountsWorthShowing(const QueueState& queue) {
  std::vector<QueueAmounts> shown;
  for (const QueueAmounts& amounts : queue.amounts) {
    if (amounts.resource.view() == model::kGpu && (isGoverned(amounts) || isInDemand(amounts)))
      shown.push_back(amounts);
  }
  const bool usesGpus = std::ranges::any_of(shown, isInDemand);
  for (const QueueAmounts& amounts : queue.amounts) {
    if (amounts.resource.view() == model::kGpu) continue;
    if (isGoverned(amounts) || (!usesGpus && isInDemand(amounts) && amounts.resource.view() != model::kPods))
      shown.push_back(amounts);
  }
  return shown;
}

// The cells from RESOURCE to BACKLOG.
std::vector<std::string> amountCells(const QueueAmounts& amounts) {
  const std::string_view resource = amounts.resource.view();
  std::vector<std::string> cells{std::string(resource == model::kGpu ? "gpu" : resource),
                                 amounts.flavor.empty() ? "-" : amounts.flavor.str()};
  for (const double amount : {amounts.quota, amounts.limit, amounts.fairShare, amounts.used, amounts.pending})
    cells.push_back(std::isfinite(amount) ? model::formatAmount(resource, amount) : "unlimited");
  return cells;
}

std::vector<std::vector<std::string>> rowsOfQueue(const QueueState& queue) {
  constexpr size_t kAmountCells = 7;
  std::vector<std::vector<std::string>> rows;
  for (const QueueAmounts& amounts : amountsWorthShowing(queue)) rows.push_back(amountCells(amounts));
  if (rows.empty()) rows.emplace_back(kAmountCells, "-");
  for (std::vector<std::string>& row : rows) row.insert(row.begin(), "");
  std::vector<std::string>& first = rows[0];
  first[0] = std::string(2 * queue.depth, ' ') + queue.name + (queue.open ? "" : " (closed)");
  first.push_back(counted(queue.runningPods, "pod"));
  first.push_back(counted(queue.pendingPods, "pod"));
  first.push_back(queue.pendingPods > 0 ? roughDuration(queue.longestWait) : "-");
  return rows;
}

bool hasFlavors(const QueueState& queue) {
  return std::ranges::any_of(queue.amounts, [](const QueueAmounts& amounts) { return !amounts.flavor.empty(); });
}

// Adds the amounts to those that `resources` has of that resource.
void addAmounts(Value& resources, const QueueAmounts& amounts) {
  const double unit = amounts.resource.view() == model::kCpu ? 1000 : 1;
  Value& figures = resources.at(amounts.resource.view());
  const auto add = [&](std::string_view name, double amount) {
    const double sum = figures[name].number() + amount / unit;
    figures.at(name) = sum;
  };
  add("quota", amounts.quota);
  add("limit", amounts.limit);
  add("fairShare", amounts.fairShare);
  add("used", amounts.used);
  add("pending", amounts.pending);
}

}  // namespace

std::string queueTable(const std::vector<QueueState>& queues) {
  constexpr ptrdiff_t kFlavorColumn = 2;
  const bool showsFlavors = std::ranges::any_of(queues, hasFlavors);
  Table table;
  const auto add = [&](std::vector<std::string> row) {
    if (!showsFlavors) row.erase(row.begin() + kFlavorColumn);
    table.add(std::move(row));
  };
  add({"QUEUE", "RESOURCE", "FLAVOR", "QUOTA", "LIMIT", "FAIR SHARE", "USED", "BACKLOG", "RUNNING", "WAITING",
       "LONGEST WAIT"});
  for (const QueueState& queue : queues) {
    const bool idleDefault = queue.id.empty() && queue.runningPods + queue.pendingPods == 0;
    if (idleDefault && queues.size() > 1) continue;
    for (std::vector<std::string>& row : rowsOfQueue(queue)) add(std::move(row));
  }
  return table.render();
}

Value queuesValue(const std::vector<QueueState>& queues) {
  HashMap<Symbol, std::string_view> names;
  Value list = Value::array();
  for (const QueueState& queue : queues) {
    names[queue.id] = queue.name;
    Value resources = Value::object();
    Value flavors = Value::object();
    for (const QueueAmounts& amounts : queue.amounts) {
      addAmounts(resources, amounts);
      if (!amounts.flavor.empty()) addAmounts(flavors.at(amounts.flavor.view()), amounts);
    }
    list.push(Value::object({{"name", queue.name},
                             {"parent", queue.parent.empty() ? "" : names[queue.parent]},
                             {"depth", queue.depth},
                             {"open", queue.open},
                             {"runningPods", queue.runningPods},
                             {"pendingPods", queue.pendingPods},
                             {"pendingGangs", queue.pendingGangs},
                             {"longestWaitSeconds", toSeconds(queue.longestWait)},
                             {"resources", std::move(resources)},
                             {"flavors", std::move(flavors)}}));
  }
  return Value::object({{"queues", std::move(list)}});
}

}  // namespace muster::report
