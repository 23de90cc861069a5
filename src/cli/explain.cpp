#include "base/error.h"
#include "cli/consult.h"
#include "cli/past_jobs.h"
#include "cli/scenario_flags.h"
#include "dialect/core/fields.h"
#include "manifest/json.h"
#include "report/answers.h"
#include "sim/outlook.h"
#include "sim/snapshot.h"

namespace muster::cli {
namespace {

struct ExplainFlags {
  ScenarioFlags source;
  std::string target;
  std::string name;
  std::string output = "table";
};

// For a user who cannot see the cluster: what the scheduler wrote on the pod.
void quoteScheduler(sim::Answer& answer, sim::Simulation& simulation, kube::Client& client,
                    std::string_view forbidden) {
  answer.secondHand = true;
  // Without the queues in sight, any PodGroup's would seem to be missing.
  if (answer.state == sim::Answer::State::Waiting && answer.obstacle == sim::Answer::Obstacle::Advised &&
      !answer.awaitsScheduler())
    answer = {.object = answer.object, .secondHand = true};
  if (!answer.awaitsScheduler()) return;
  answer.forecast = fmt::format(
      "muster serve does not answer, and a forecast without it needs the right to list {} in the whole cluster",
      forbidden);
  if (answer.awaitsAdmission()) return;
  const sim::SlimPod& pod = simulation.cluster().find(answer.object.namespaceName, answer.waitingPod)->pod;
  std::string& message = answer.advice.explanation.message;
  message = answer.schedulerMessage;
  if (message.empty()) message = sim::latestSchedulingEvent(client, pod.whole());
  if (message.empty()) message = pod.spec->obstacle;
  if (message.empty()) message = "nothing yet, on the pod or in an event";
}

// The result is null if there is none, or the user may not read it.
manifest::Value failureLogOf(kube::Client& client, const control::ObjectRef& job) {
  const kube::Resource logs{std::string(dialect::kFailureLogVersion), "FailureLog", "failurelogs"};
  const kube::Response response = client.call(
      kube::Request::get(logs.path(job.namespaceName.view(), dialect::failureLogName(job.kind->name, job.name))));
  const manifest::Value log = response.ok() ? response.value() : manifest::Value();
  // An earlier job of that name may have left it.
  return dialect::decodeController(log["metadata"]).uid.view() == job.uid ? log : manifest::Value();
}

// The scenario is loaded. A user who may not list something gets the scheduler's own words in place of a replay.
sim::Answer answerFrom(ScenarioFlags& source, const sim::Target& target, const std::vector<std::string>& forbidden,
                       bool replays) {
  source.obeysPause = true;
  const auto ended = std::make_shared<std::vector<dialect::Attempt>>();
  source.options.onAttempt = [ended](const dialect::Attempt& attempt) { ended->push_back(attempt); };
  const bool present = source.asksAboutPresent();
  sim::Simulation& simulation = present ? source.observe(source.scenario) : source.runToQuestion();
  sim::Answer answer = sim::lookUp(simulation, target, *ended);
  // A cluster's own faults are reported on its objects, and most are not this user's.
  if (!source.input.paths.empty()) source.printRemarks();
  // What the scheduler wrote is about the cluster as it was.
  if (!present) answer.schedulerMessage.clear();
  if (!forbidden.empty()) {
    quoteScheduler(answer, simulation, source.client(), forbidden[0]);
  } else if (replays && answer.awaitsScheduler()) {
    sim::investigate(present ? source.runToQuestion() : simulation, answer);
  }
  return answer;
}

sim::Answer answerOfFiles(ScenarioFlags& source, sim::Target target) {
  source.loadFiles();
  target.namespaceName = source.input.defaultNamespace;
  target.anyNamespace = !source.namesNamespace();
  return answerFrom(source, target, {}, /*replays=*/true);
}

sim::Answer answerOfCluster(ScenarioFlags& source, sim::Target target) {
  source.requireFilesForWhatIf();
  target.namespaceName = source.clusterNamespace();
  if (!source.changesSettings() && loadJobAlone(source, target)) {
    sim::Answer answer = answerFrom(source, target, {}, /*replays=*/false);
    if (consultScheduler(source.client(), answer)) return answer;
  }
  const std::vector<std::string> forbidden = source.loadCluster();
  if (!forbidden.empty()) source.loadOwnNamespace();
  return answerFrom(source, target, forbidden, /*replays=*/true);
}

void printAnswer(const ExplainFlags& flags, const sim::Answer& answer) {
  fmt::print("{}",
             flags.output == "json" ? manifest::toPrettyJson(report::answerValue(answer)) : report::answerText(answer));
}

// Returns whether the history has such a job. Of several, it takes the latest.
bool explainDeleted(ExplainFlags& flags, const sim::Target& target) {
  using Outcome = dialect::Attempt::Ending;
  constexpr size_t kMostAttemptsShown = 10;
  std::vector<dialect::PastJob> jobs = pastJobs(flags.source.client(), flags.source.clusterNamespace(), target.name);
  std::erase_if(jobs, [&](const dialect::PastJob& job) {
    return !target.anyKind && std::ranges::count(target.kinds, job.kind, &control::Kind::name) == 0;
  });
  if (jobs.empty()) return false;
  const dialect::PastJob& job = jobs.back();
  const control::Kind kind{.name = job.kind};
  sim::Answer answer{.object = {&kind, job.namespaceName, job.name},
                     .state = sim::Answer::State::Finished,
                     .detail = "it was deleted",
                     .membership = {.group = job.name, .queue = job.queue},
                     .now = wallClock()};
  if (job.outcome == Outcome::Succeeded) {
    answer.end = {sim::Ending::Result::Succeeded};
    answer.detail = "it has completed, and was then deleted";
  } else if (job.outcome == Outcome::Failed) {
    answer.end = {sim::Ending::Result::Failed};
    answer.detail = "it failed, and was then deleted";
  }
  answer.attempts.assign(job.attempts.end() - static_cast<int>(std::min(job.attempts.size(), kMostAttemptsShown)),
                         job.attempts.end());
  printAnswer(flags, answer);
  return true;
}

int explain(ExplainFlags& flags) {
  ScenarioFlags& source = flags.source;
  const sim::Target target = sim::parseTarget(flags.name.empty() ? flags.target : flags.target + "/" + flags.name);
  if (!source.input.paths.empty()) {
    printAnswer(flags, answerOfFiles(source, target));
    return 0;
  }
  try {
    sim::Answer answer = answerOfCluster(source, target);
    if (answer.faultHolder) answer.failureLog = failureLogOf(source.client(), *answer.faultHolder);
    printAnswer(flags, answer);
  } catch (const sim::NoSuchTarget&) {
    if (!explainDeleted(flags, target)) throw;
  }
  return 0;
}

void addExplain(Command root) {
  auto flags = std::make_shared<ExplainFlags>();
  Command command = root.subcommand("explain", "Say why a job waits, when it should start, and how its attempts ended");
  command.option("JOB", flags->target, "A name that `jobs` shows, or job/x, pod/x, jobset/x, workload/x or podgroup/x")
      .required()
      .valueName("");
  command.option("NAME", flags->name, "The name, if the first word is a kind").valueName("");
  flags->source.addTo(command, "With -f, the moment to ask about, instead of the last arrival");
  command.option("-o,--output", flags->output, "The form of the result").oneOf({"table", "json"}).valueName("FORMAT");
  command.run([flags] { return explain(*flags); });
}

const Registration kExplain(30, addExplain);

}  // namespace
}  // namespace muster::cli
