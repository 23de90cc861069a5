#include "report/jobs.h"

#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "cli/ask.h"
#include "cli/past_jobs.h"
#include "cli/scenario_flags.h"
#include "control/overview/overview.h"
#include "manifest/json.h"

namespace muster::cli {
namespace {

using manifest::Value;

constexpr Duration kJobsWatchInterval = 2 * kSecond;
constexpr Duration kOwnForecastTime = 3 * kSecond;

struct JobsFlags {
  ScenarioFlags source;
  bool allNamespaces = false;
  bool mine = false;
  std::string user;
  bool all = false;
  bool watch = false;
  std::string output = "table";
};

std::string ownUserName(kube::Client& client) {
  const Value review = Value::object({{"apiVersion", "authentication.k8s.io/v1"}, {"kind", "SelfSubjectReview"}});
  const Value self =
      client.call(kube::Request::post("/apis/authentication.k8s.io/v1/selfsubjectreviews", review)).value();
  return std::string(self["status"]["userInfo"]["username"].text());
}

Value jobsIn(sim::Simulation& simulation, const JobsFlags& flags, const std::string& namespaceName, bool seesCluster) {
  const control::Overview overview = simulation.controller().overview();
  std::vector<control::JobSummary> jobs = overview.jobs({.namespaceName = namespaceName, .user = flags.user});
  for (control::JobSummary& job : jobs) {
    if (seesCluster || job.state != control::JobSummary::State::Waiting || !job.after.empty()) continue;
    // Without the nodes and queues, these would be wrong.
    job.gang = model::kNone;
    job.place = 0;
    job.blocker = model::Blocker::None;
    job.message.clear();
  }
  const report::JobListing listing(std::move(jobs), flags.all);
  const auto outOfTime = [end = steadyClock() + kOwnForecastTime] { return steadyClock() > end; };
  return listing.value(overview.forecast(simulation.cluster().now(), listing.waitingGangs(), outOfTime));
}

Value jobsOfFiles(JobsFlags& flags) {
  ScenarioFlags& source = flags.source;
  source.loadFiles();
  source.obeysPause = true;
  source.scenario.showsEveryStatus = true;
  sim::Simulation& simulation = source.asksAboutPresent() ? source.observeUnpaused() : source.runToQuestion();
  source.printRemarks();
  return jobsIn(simulation, flags, source.namesNamespace() ? source.input.defaultNamespace : "", true);
}

Value jobsOfCluster(JobsFlags& flags, const std::string& namespaceName, bool& warned) {
  ScenarioFlags& source = flags.source;
  if (!source.changesSettings()) {
    const Value filter = Value::object({{"user", flags.user}, {"all", flags.all}});
    if (std::optional<Value> answer = askScheduler(source.client(), namespaceName, "jobs", filter)) return *answer;
  }
  const std::vector<std::string> forbidden = source.loadCluster();
  if (flags.allNamespaces && !forbidden.empty())
    fail("-A needs the right to view every namespace, and you may not list {} there", forbidden[0]);
  if (!forbidden.empty()) source.loadOwnNamespace();
  if (!forbidden.empty() && !std::exchange(warned, true))
    fmt::print(stderr, "note: the scheduler does not answer, so there are no places, start times or reasons\n");
  return jobsIn(source.observeUnpaused(), flags, namespaceName, forbidden.empty());
}

void printJobs(const JobsFlags& flags, const Value& listing, bool withNamespace) {
  const Value& jobs = listing["jobs"];
  if (flags.output == "json") return fmt::print("{}", manifest::toPrettyJson(Value::object({{"jobs", jobs}})));
  if (!jobs.items().empty()) fmt::print("{}", report::jobTable(jobs.items(), withNamespace));
  std::fflush(stdout);
  const int64_t ended = listing["ended"].integer();
  if (jobs.items().empty()) fmt::print(stderr, "No jobs{}.\n", flags.all ? "" : " are waiting or running");
  if (ended > 0)
    fmt::print(stderr, "Add --all to see {} that {} ended.\n", counted(ended, "job"), ended == 1 ? "has" : "have");
}

int listJobs(JobsFlags& flags) {
  ScenarioFlags& source = flags.source;
  if (flags.mine && !flags.user.empty()) refuse("give either --mine or --user");
  if (!source.input.paths.empty()) {
    if (flags.mine || flags.watch) refuse("--mine and --watch need a cluster, and -f reads files");
    const Value listing = jobsOfFiles(flags);
    const auto isElsewhere = [](const Value& job) { return job["namespace"].text() != "default"; };
    printJobs(
        flags, listing,
        flags.allNamespaces || (!source.namesNamespace() && std::ranges::any_of(listing["jobs"].items(), isElsewhere)));
    return 0;
  }
  source.requireFilesForWhatIf();
  if (flags.mine) flags.user = ownUserName(source.client());
  const bool redraws = flags.watch && flags.output == "table" && isatty(STDOUT_FILENO) != 0;
  bool warned = false;
  for (Value shown;; source.client().loop().runFor(kJobsWatchInterval)) {
    const std::string namespaceName = flags.allNamespaces ? "" : source.clusterNamespace();
    Value listing = jobsOfCluster(flags, namespaceName, warned);
    if (flags.all) report::addDeletedJobs(listing, pastJobs(source.client(), namespaceName), flags.user);
    // A pipe gets a new list only when more than the time has changed.
    Value gist = listing;
    for (Value& job : gist.at("jobs").editItems()) {
      if (!flags.watch) break;
      for (const char* key : {"runSeconds", "expectedStartSeconds", "notBeforeSeconds"}) job.erase(key);
    }
    if (redraws) fmt::print("\x1b[H\x1b[2J");
    if (redraws || gist != shown) printJobs(flags, listing, flags.allNamespaces);
    std::fflush(stdout);
    if (!flags.watch) return 0;
    shown = std::move(gist);
  }
}

void addJobs(Command root) {
  auto flags = std::make_shared<JobsFlags>();
  Command command = root.subcommand("jobs", "List jobs of every kind, with their place in line and expected start");
  command.toggle("-A,--all-namespaces", flags->allNamespaces, "List the jobs of every namespace");
  command.toggle("--mine", flags->mine, "List only the jobs that you made");
  command.option("--user", flags->user, "List only the jobs that this user made").valueName("NAME");
  command.toggle("--all", flags->all, "Also list the jobs that have ended or been deleted");
  command.toggle("-w,--watch", flags->watch, "Keep the list up to date");
  command.option("-o,--output", flags->output, "The form of the result").oneOf({"table", "json"}).valueName("FORMAT");
  flags->source.addTo(command, "With -f, the moment to show, instead of the last arrival");
  command.run([flags] { return listJobs(*flags); });
}

const Registration kJobs(25, addJobs);

}  // namespace
}  // namespace muster::cli
