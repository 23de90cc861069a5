#include "report/usage.h"

#include "base/error.h"
#include "base/files.h"
#include "cli/cluster_flags.h"
#include "cli/history_source.h"
#include "manifest/json.h"
#include "manifest/reader.h"
#include "report/table.h"
#include "sim/attempt_log.h"

namespace muster::cli {
namespace {

struct UsageFlags {
  ClusterFlags cluster;
  std::vector<std::string> files;
  std::string namespaceName;
  bool allNamespaces = false;
  std::string since;
  std::string until;
  std::string by = "queue";
  std::string output = "table";
};

serve::HistoryQuery usageQuery(const UsageFlags& flags) {
  serve::HistoryQuery query{flags.allNamespaces ? "" : flags.namespaceName};
  const Time now = wallClock();
  if (!flags.since.empty()) query.period.since = parseMoment("--since", flags.since, now);
  if (!flags.until.empty()) query.period.until = parseMoment("--until", flags.until, now);
  if (query.period.since >= query.period.until) refuse("--since must come before --until");
  return query;
}

dialect::UseReport useInLogs(const UsageFlags& flags, const serve::HistoryQuery& query) {
  sim::AttemptLog log;
  for (const std::string& file : flags.files) {
    const std::string text = readFile(file);
    const std::string name = manifest::displayName(file);
    try {
      log.read(text, name);
    } catch (const InputError& error) {
      throw error.inFile(name);
    }
  }
  for (const std::string& warning : log.warnings()) fmt::print(stderr, "{}\n", report::printable(warning));
  dialect::UseReport use;
  for (const dialect::Attempt& attempt : log.take()) {
    if (query.namespaceName.empty() || query.namespaceName == attempt.namespaceName.view())
      use.add(attempt, query.period);
  }
  return use;
}

dialect::UseReport useInCluster(const UsageFlags& flags, serve::HistoryQuery query) {
  kube::EventLoop loop;
  kube::Client client(loop, flags.cluster.load());
  client.checkConnection();
  const HistorySource history(client);
  std::optional<dialect::UseReport> use = history.use(query, flags.by == "job");
  if (!use && query.namespaceName.empty() && !flags.allNamespaces) {
    query.namespaceName = client.config().defaultNamespace;
    use = history.use(query, flags.by == "job");
    if (use) fmt::print(stderr, "note: you may not see all namespaces, so this is namespace {}\n", query.namespaceName);
  }
  if (!use) {
    fail("you may not read the history in kube-system, and no scheduler answers you about {}",
         query.namespaceName.empty() ? "all namespaces" : "namespace " + query.namespaceName);
  }
  return *use;
}

int totalUsage(const UsageFlags& flags) {
  const serve::HistoryQuery query = usageQuery(flags);
  const dialect::UseReport use = flags.files.empty() ? useInCluster(flags, query) : useInLogs(flags, query);
  for (const std::string& warning : use.warnings) fmt::print(stderr, "warning: {}\n", report::printable(warning));
  const report::Usage usage(use, flags.by);
  if (flags.output == "json") {
    fmt::print("{}", manifest::toPrettyJson(usage.value()));
  } else if (flags.output == "csv") {
    fmt::print("{}", usage.csv());
  } else if (!usage.empty()) {
    fmt::print("{}", usage.table());
  } else {
    const std::string_view when = flags.since.empty() && flags.until.empty() ? "" : " in that period";
    fmt::print("{}{}.\n", flags.files.empty() ? "Nothing has run" : "No attempt has ended in these logs", when);
  }
  return 0;
}

void addUsage(Command root) {
  auto flags = std::make_shared<UsageFlags>();
  Command command = root.subcommand("usage", "Total the accelerator hours in the cluster's history, or in logs");
  flags->cluster.addTo(command);
  command.option("--by", flags->by, "What to give a row")
      .oneOf({"queue", "namespace", "job", "user", "model"})
      .valueName("WHAT");
  command.option("--since", flags->since, "Count from this date, time, or duration before now: 2026-01-31, 7d")
      .valueName("WHEN");
  command.option("--until", flags->until, "Count up to this date, time, or duration before now").valueName("WHEN");
  command.option("-n,--namespace", flags->namespaceName, "Count only this namespace").valueName("NAME");
  command.toggle("-A,--all-namespaces", flags->allNamespaces, "Count all namespaces; the default if you may see them");
  command.option("-f,--filename", flags->files, "Read these logs of muster serve instead, or - for standard input")
      .severalValues()
      .valueName("LOG");
  command.option("-o,--output", flags->output, "The form of the result")
      .oneOf({"table", "csv", "json"})
      .valueName("FORMAT");
  command.run([flags] { return totalUsage(*flags); });
}

const Registration kUsage(42, addUsage);

}  // namespace
}  // namespace muster::cli
