#include <map>
#include <set>

#include "base/error.h"
#include "base/strings.h"
#include "base/text.h"
#include "cli/cluster_flags.h"
#include "cli/drain_plan.h"
#include "dialect/core/node.h"
#include "manifest/json.h"
#include "report/table.h"

namespace muster::cli {
namespace {

using manifest::Value;

struct DrainFlags {
  ClusterFlags cluster;
  std::vector<std::string> names;
  std::string selector;
  std::string by;
  Duration timeout = 10 * kMinute;
  bool force = false;
  bool deleteEmptyDirData = false;
  bool dryRun = false;
  std::string output = "table";
};

Time drainDeadline(const std::string& text, Time now) {
  const std::optional<Duration> delay = parseDuration(text);
  const std::optional<Time> time = delay ? now + *delay : parseTimestamp(text);
  if (!time) refuse("--by: \"{:.60}\" is neither a duration such as 6h nor a time such as 2030-01-31T18:00:00Z", text);
  if (*time <= now) refuse("--by: {} is not in the future; to drain at once, leave --by out", text);
  return *time;
}

std::map<std::string, Value> nodesToDrain(kube::Client& client, const DrainFlags& flags) {
  std::map<std::string, Value> nodes;
  for (const std::string& name : flags.names) {
    std::optional<Value> node = name.empty() ? std::nullopt : client.find(kube::resources::nodes().path({}, name));
    if (!node) refuse("there is no node \"{}\"", name);
    nodes[name] = std::move(*node);
  }
  if (flags.selector.empty()) return nodes;
  const std::string path = kube::withQuery(kube::resources::nodes().path(), "labelSelector", flags.selector);
  const kube::Response first = client.call(kube::Request::get(kube::withQuery(path, "limit", "1")));
  if (first.status == 400) refuse("--selector: {}", first.message);
  client.forEach(path, [&](const Value& node) { nodes[std::string(node["metadata"]["name"].text())] = node; });
  if (nodes.empty()) refuse("no node matches {}", flags.selector);
  return nodes;
}

// Empty if the flags allow all that the drain would destroy.
std::string refusalOf(const DrainPlan& plan, const DrainFlags& flags) {
  constexpr size_t kMostNamed = 20;
  std::vector<std::string> reasons;
  if (!flags.force && !plan.ownerless.empty()) {
    reasons.push_back("it would delete pods that nothing recreates (--force allows that): " +
                      someOf(plan.ownerless, kMostNamed));
  }
  if (!flags.deleteEmptyDirData && !plan.withLocalData.empty()) {
    reasons.push_back(
        "it would delete the data in these pods' emptyDir volumes (--delete-emptydir-data allows that): " +
        someOf(plan.withLocalData, kMostNamed));
  }
  return joined(reasons, "; and ");
}

Value drainPatch(Value cordoned, Value time, Value backfills) {
  Value patch;
  patch.at("metadata").at("annotations").at(dialect::kDrainByAnnotation) = std::move(time);
  patch.at("metadata").at("annotations").at(dialect::kBackfillAnnotation) = std::move(backfills);
  patch.at("spec").at("unschedulable") = std::move(cordoned);
  return patch;
}

// Sends nothing for a node whose patch is null.
void patchNodes(kube::Client& client, const std::map<std::string, Value>& nodes,
                const std::function<Value(const Value& node)>& patchFor) {
  std::vector<kube::Request> requests;
  for (const auto& [name, node] : nodes) {
    const Value patch = patchFor(node);
    if (!patch.isNull()) requests.push_back(kube::Request::patch(kube::resources::nodes().path({}, name), patch));
  }
  client.sendAll(requests.size(), [&](size_t index) { return requests[index]; }, kube::checkUnlessGone);
}

// Of the nodes that were open when the command began.
void setCordons(kube::Client& client, const std::map<std::string, Value>& nodes, bool cordoned) {
  patchNodes(client, nodes, [&](const Value& node) {
    return node["spec"]["unschedulable"].boolean() ? Value() : drainPatch(cordoned, {}, {});
  });
}

void markDrained(kube::Client& client, const std::map<std::string, Value>& nodes, Time by, bool backfill) {
  patchNodes(client, nodes, [&](const Value& node) {
    // Someone else's cordon lets nothing in.
    const bool ownCordon = !node["spec"]["unschedulable"].boolean() ||
                           node["metadata"]["annotations"][dialect::kBackfillAnnotation] == "true";
    return drainPatch(true, formatMicroTimestamp(by), backfill && ownCordon ? "true" : Value());
  });
}

void printDrainPlan(const DrainPlan& plan, const std::set<std::string>& nodes, Time by, const DrainFlags& flags) {
  report::Table table({"NAMESPACE", "GANG", "QUEUE", "PODS", "ON THESE NODES", "OUTCOME"});
  Value result = Value::object({{"nodes", Value::array()},
                                {"by", formatTimestamp(by)},
                                {"gangs", Value::array()},
                                {"otherPods", plan.otherPods}});
  for (const std::string& node : nodes) result.at("nodes").push(node);
  for (const DrainedGang& gang : plan.gangs) {
    table.add({gang.namespaceName, gang.name, gang.queue, std::to_string(gang.pods),
               std::to_string(gang.stranded.size()), gang.outcome});
    result.at("gangs").push(Value::object({{"namespace", gang.namespaceName},
                                           {"name", gang.name},
                                           {"queue", gang.queue},
                                           {"pods", gang.pods},
                                           {"podsOnNodes", gang.stranded.size()},
                                           {"outcome", gang.outcome}}));
  }
  if (flags.output == "json") {
    fmt::print("{}", manifest::toPrettyJson(result));
  } else {
    fmt::print("{}", plan.gangs.empty() ? "No gang runs there.\n" : table.render());
    if (plan.otherPods > 0)
      fmt::print("Other schedulers have {} there, which kubectl drain removes.\n", counted(plan.otherPods, "pod"));
  }
  std::fflush(stdout);
}

void awaitDrained(kube::Client& client, const DrainPlan& plan, const std::set<std::string>& nodes, Duration timeout) {
  std::map<std::string, const DrainedGang*> awaited;
  for (const DrainedGang& gang : plan.gangs) {
    for (const std::string& uid : gang.stranded) awaited[uid] = &gang;
  }
  const Time deadline = steadyClock() + timeout;
  std::set<std::string> remaining;
  // Node by node, so that waiting costs the API server one small list at a time.
  for (const std::string& node : awaited.empty() ? std::set<std::string>() : nodes) {
    const std::string path =
        kube::withQuery(kube::resources::pods().path(), "fieldSelector",
                        fmt::format("spec.nodeName={},status.phase!=Succeeded,status.phase!=Failed", node));
    for (;;) {
      std::set<std::string> here;
      client.forEach(path, [&](const Value& pod) {
        if (const auto found = awaited.find(std::string(pod["metadata"]["uid"].text())); found != awaited.end())
          here.insert(fmt::format("{}/{}", found->second->namespaceName, found->second->name));
      });
      if (here.empty() || steadyClock() >= deadline) {
        remaining.merge(here);
        break;
      }
      client.loop().runFor(kSecond / 2);
    }
  }
  if (remaining.empty()) return;
  fail(
      "after {}, these still have pods there: {}. The drain stays in force: check their disruption budgets, and that "
      "muster serve runs and is not paused",
      formatDuration(timeout), joined(remaining, ", "));
}

int drain(const DrainFlags& flags, bool hasDeadline) {
  if (flags.names.empty() == flags.selector.empty()) refuse("name some nodes, or else give --selector");
  const Time by = hasDeadline ? drainDeadline(flags.by, wallClock()) : wallClock();
  kube::EventLoop loop;
  kube::Client client(loop, flags.cluster.load());
  client.checkConnection();
  const std::map<std::string, Value> nodes = nodesToDrain(client, flags);
  std::set<std::string> names;
  for (const auto& [name, node] : nodes) names.insert(name);

  const DrainDue due = hasDeadline ? DrainDue::Later : DrainDue::Now;
  DrainPlan plan = planDrain(client, names, due);
  std::string refusal = refusalOf(plan, flags);
  if (refusal.empty() && !flags.dryRun) {
    // No gang is requeued until every node is cordoned, so none can move to one that is drained next.
    setCordons(client, nodes, true);
    // A pod may have started there since the first look.
    plan = planDrain(client, names, due);
    refusal = refusalOf(plan, flags);
    refusal.empty() ? markDrained(client, nodes, hasDeadline ? by : wallClock(), hasDeadline)
                    : setCordons(client, nodes, false);
  }
  printDrainPlan(plan, names, by, flags);
  if (!refusal.empty()) fail("not draining, since {}", refusal);
  const std::string count = counted(std::ssize(nodes), "node");
  const std::string when =
      hasDeadline ? fmt::format("What still runs there at {} is requeued then.", formatTimestamp(by)) : "";
  fmt::print(stderr, "{} {}.{}{}\n", flags.dryRun ? "Would cordon" : "Cordoned", count, when.empty() ? "" : " ", when);
  if (flags.dryRun || hasDeadline || flags.timeout == 0) return 0;
  awaitDrained(client, plan, names, flags.timeout);
  fmt::print(stderr, "Drained {}. To end the drain, use kubectl uncordon.\n", count);
  return 0;
}

void addDrain(Command root) {
  auto flags = std::make_shared<DrainFlags>();
  Command command = root.subcommand("drain", "Cordon nodes, and requeue each gang on them once");
  command.option("NODE", flags->names, "Nodes, by name");
  command.option("-l,--selector", flags->selector, "Every node with these labels").valueName("SELECTOR");
  const Flag by =
      command.option("--by", flags->by, "Requeue only then, and let in work that ends first: 6h, or RFC 3339")
          .valueName("TIME");
  command.duration("--timeout", flags->timeout, "Without --by, how long to wait for the pods to go; 0 does not wait");
  command.toggle("--force", flags->force, "Go on even if that deletes pods that nothing recreates");
  command.toggle("--delete-emptydir-data", flags->deleteEmptyDirData,
                 "Go on even if that deletes the data in emptyDir volumes");
  command.toggle("--dry-run", flags->dryRun, "List the gangs, and change nothing");
  command.option("-o,--output", flags->output, "The form of the list").oneOf({"table", "json"}).valueName("FORMAT");
  flags->cluster.addTo(command);
  command.run([flags, by] { return drain(*flags, by.given()); });
}

const Registration kDrain(49, addDrain);

}  // namespace
}  // namespace muster::cli
