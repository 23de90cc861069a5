#include "cli/check.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "base/files.h"
#include "base/strings.h"
#include "cli/cluster_flags.h"
#include "cli/engine_flags.h"
#include "control/brakes.h"
#include "dialect/core/fields.h"
#include "dialect/kueue/config.h"
#include "dialect/kueue/enqueue.h"
#include "install/take_over.h"
#include "kube/transport.h"
#include "manifest/json.h"
#include "report/simulation.h"
#include "report/table.h"
#include "serve/leftovers.h"
#include "serve/name_owners.h"
#include "serve/peer_settings.h"
#include "serve/peers.h"
#include "serve/stored_state.h"
#include "sim/snapshot.h"
#include "sim/snapshot_file.h"

namespace muster::cli {
namespace {

struct CheckFlags {
  ClusterFlags cluster;
  EngineFlags engine;
  std::vector<std::string> schedulerNames;
  std::string saveTo;
  std::string output = "table";
};

void adoptKueueConfiguration(kube::Client& client, control::Options& options, Incumbents& incumbents) {
  const auto found = install::findKueueConfiguration(client);
  if (!found) return;
  const auto add = [&](const std::string& message) {
    incumbents.unsupported.push_back({message, "ConfigMap", found->space, found->name});
  };
  try {
    const std::string text = dialect::kueue::withDefaultsOf(found->release, found->text);
    options.kueue = std::make_shared<const dialect::kueue::Config>(dialect::kueue::parseConfig(text));
    for (const dialect::kueue::ConfigNote& note : options.kueue->notes) add(note.message);
  } catch (const InputError& error) {
    add(error.what());
  }
}

std::string checkTables(const std::set<sim::Finding>& findings, const std::vector<std::string>& warnings) {
  std::map<std::string_view, std::vector<std::string>> byMessage;
  for (const sim::Finding& finding : findings) byMessage[finding.message].push_back(finding.title());
  std::string text = findings.empty() ? "Nothing that muster does not support was found.\n" : "Not supported:\n";
  for (const auto& [message, titles] : byMessage)
    text += fmt::format("  {}\n    {}\n", report::printable(message), report::printable(someOf(titles)));
  if (!warnings.empty()) text += "\nBefore taking over:\n";
  for (const std::string& warning : warnings) text += fmt::format("  - {}\n", report::printable(warning));
  return text + "\n";
}

manifest::Value checkValue(const std::set<sim::Finding>& findings, const std::vector<std::string>& warnings,
                           const std::vector<sim::Move>& moves) {
  using manifest::Value;
  Value result;
  for (const char* list : {"unsupported", "warnings", "admit", "start", "evict", "waiting"})
    result.at(list) = Value::array();
  for (const auto& [message, kind, space, name] : findings) {
    result.at("unsupported")
        .push(Value::object({{"kind", kind}, {"namespace", space}, {"name", name}, {"message", message}}));
  }
  for (const std::string& warning : warnings) result.at("warnings").push(warning);
  for (const auto& [action, space, name, queue, node, message] : moves) {
    result.at(action == "leave waiting" ? "waiting" : action)
        .push(Value::object(
            {{"namespace", space}, {"name", name}, {"queue", queue}, {"node", node}, {"message", message}}));
  }
  return result;
}

int runCheck(const CheckFlags& flags) {
  control::Options options{.maxEvicted = control::kAutomaticEvictionLimit};
  flags.engine.applyTo(options);
  if (!flags.schedulerNames.empty()) options.schedulerNames = withOwnName(flags.schedulerNames);
  if (flags.saveTo == "-") refuse("--save needs a file, since the result goes to standard output");
  kube::EventLoop loop;
  kube::Client client(loop, flags.cluster.load());
  client.transport().guardWrites([] { return false; });
  client.checkConnection();

  std::set<sim::Finding> findings;
  sim::SnapshotFile snapshot;
  sim::Loader loader({}, true);
  std::vector<manifest::Value> foreignWorkloads;
  sim::requireRights(sim::takeSnapshot(client, loader, {}, [&](const manifest::Value& object) {
    for (sim::Finding& finding : sim::unsupportedIn(object)) findings.insert(std::move(finding));
    if (!flags.saveTo.empty()) snapshot.add(object);
    if (object["kind"] == "Workload" && dialect::kueue::needsKueue(object, {}) && !dialect::isTrue(object, "Finished"))
      foreignWorkloads.push_back(object);
  }));
  sim::Scenario scenario = loader.finish();
  if (!flags.saveTo.empty()) {
    writeFile(flags.saveTo, snapshot.text(scenario.origin, serve::readStoredState(client)), 0600);
    fmt::print(stderr, "Saved a snapshot to {}\n", flags.saveTo);
  }

  const bool replacesVolcano = flags.schedulerNames.empty() || std::ranges::count(flags.schedulerNames, "volcano") > 0;
  const std::string note =
      replacesVolcano && !flags.engine.statesActions() ? serve::followVolcanoActions(client, options) : "";
  Incumbents incumbents = inspectIncumbents(client, options);
  if (!note.empty()) incumbents.warnings.push_back(note);
  findings.insert(incumbents.unsupported.begin(), incumbents.unsupported.end());
  // `install --take-over` refuses to go on while there are any.
  int status = 0;
  for (const manifest::Value& workload : foreignWorkloads) {
    if (options.kueue && !dialect::kueue::needsKueue(workload, *options.kueue)) continue;
    findings.insert(
        sim::Finding::about(workload, dialect::kueue::whyKueueIsNeeded(workload) + ", so a take-over would stop"));
    status = 1;
  }
  const auto simulation = sim::rehearseTakeover(std::move(scenario), options);
  std::set<std::string> listed;
  for (const sim::Finding& finding : findings) listed.insert(fmt::format("{}: {}", finding.title(), finding.message));
  for (const std::string& remark : simulation->remarks()) {
    if (listed.insert(sim::withoutLevel(remark)).second) incumbents.warnings.push_back(sim::withoutLevel(remark));
  }
  if (flags.output == "json") {
    fmt::print("{}", manifest::toPrettyJson(checkValue(findings, incumbents.warnings, sim::movesOf(*simulation))));
    return status;
  }
  if (options.schedulerNames.empty())
    fmt::print(stderr, "note: as if muster scheduled every pod; --scheduler-name narrows that\n");
  fmt::print("{}{}", checkTables(findings, incumbents.warnings),
             report::whatIfTables(*simulation, sim::summarise(*simulation)));
  return status;
}

void addCheck(Command root) {
  const auto flags = std::make_shared<CheckFlags>();
  Command command = root.subcommand("check", "See what muster would do on taking over a cluster, and write nothing");
  flags->cluster.addTo(command);
  command.option("--save", flags->saveTo, "Also save a snapshot for simulate, without environment, commands or secrets")
      .valueName("FILE");
  command.option("-o,--output", flags->output, "The form of the result").oneOf({"table", "json"}).valueName("FORMAT");
  command.option("--scheduler-name", flags->schedulerNames, "A schedulerName to take over, besides muster; else all")
      .commaSeparated()
      .valueName("NAME");
  flags->engine.addTo(command);
  command.run([flags] { return runCheck(*flags); });
}

const Registration kCheck(44, addCheck);

}  // namespace

Incumbents inspectIncumbents(kube::Client& client, control::Options& options) {
  Incumbents incumbents;
  std::vector<std::string>& warnings = incumbents.warnings;
  incumbents.unsupported = serve::unsupportedPeerSettings(client, options.settings, warnings);
  if (!options.kueue) adoptKueueConfiguration(client, options, incumbents);

  const control::Peers active = serve::PeerWatch(client, serve::PeerWatch::Log::Nothing).active();
  if (active.kueue) warnings.emplace_back("Kueue is running, and muster admits nothing until it has stopped");
  if (active.jobSet) warnings.emplace_back("JobSet's controller is running, and muster leaves JobSets to it");
  std::ranges::move(serve::describeLeftovers(client, active), std::back_inserter(warnings));
  const std::vector<std::string> usual{"default-scheduler", "kai-scheduler", "volcano"};
  const serve::NameOwners owners(client, options.schedulerNames.empty() ? usual : options.schedulerNames, true);
  std::ranges::copy(owners.obstacles(), std::back_inserter(warnings));
  return incumbents;
}

}  // namespace muster::cli
