#include "base/error.h"
#include "cli/scenario_flags.h"
#include "manifest/json.h"
#include "report/answers.h"
#include "sim/past_attempts.h"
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
void quoteScheduler(sim::Answer& answer, kube::Client& client, std::string_view forbidden) {
  answer.secondHand = true;
  answer.forecast = fmt::format("a forecast and suggestions need the right to list {} in the whole cluster", forbidden);
  if (answer.pod == nullptr || answer.awaitsAdmission()) return;
  std::string& message = answer.advice.explanation.message;
  message = answer.pod->pod.rest().unschedulableMessage.view();
  if (message.empty()) message = sim::latestSchedulingEvent(client, answer.pod->pod.whole());
  if (message.empty()) message = answer.pod->pod.spec->obstacle;
  if (message.empty()) message = "nothing yet, on the pod or in an event";
}

int explain(ExplainFlags& flags) {
  ScenarioFlags& source = flags.source;
  sim::Target target = sim::parseTarget(flags.name.empty() ? flags.target : flags.target + "/" + flags.name);
  const bool live = source.input.paths.empty();
  std::vector<std::string> forbidden;
  if (live) {
    if (!source.input.nodeGroups.empty()) refuse("--nodes needs -f; for a cluster, use simulate --from-cluster");
    forbidden = source.loadCluster();
    if (!forbidden.empty()) source.loadOwnNamespace();
  } else {
    source.loadFiles();
  }
  target.namespaceName = source.input.defaultNamespace;
  target.anyNamespace = !live && !source.namesNamespace();

  source.obeysPause = true;
  const auto ended = std::make_shared<std::vector<control::Attempt>>();
  source.options.onAttempt = [ended](const control::Attempt& attempt) { ended->push_back(attempt); };
  sim::Simulation& simulation = source.start();
  // Without the queues in sight, Workloads are only read.
  if (!forbidden.empty()) simulation.controller().setPeers({.kueue = true});
  source.runToQuestion();
  sim::Answer answer = sim::lookUp(simulation, target, live);
  answer.attempts = sim::attemptsOf(simulation, answer, *ended, source.isCluster());
  if (forbidden.empty()) {
    // A cluster's own faults are reported on its objects, and most are not this user's.
    if (!live) source.printRemarks();
    sim::investigate(simulation, answer);
  } else {
    quoteScheduler(answer, source.client(), forbidden[0]);
  }
  fmt::print("{}",
             flags.output == "json" ? manifest::toPrettyJson(report::answerValue(answer)) : report::answerText(answer));
  return 0;
}

void addExplain(Command root) {
  auto flags = std::make_shared<ExplainFlags>();
  Command command = root.subcommand("explain", "Say why a job waits, when it should start, and how its attempts ended");
  command.option("KIND", flags->target, "What to explain: job/train, pod/x, jobset/x, workload/x or podgroup/x")
      .required()
      .valueName("");
  command.option("NAME", flags->name, "The name, if it does not follow the kind after a slash").valueName("");
  flags->source.addTo(command, "With -f, the moment to ask about, instead of the last arrival");
  command.option("-o,--output", flags->output, "The form of the result").oneOf({"table", "json"}).valueName("FORMAT");
  command.run([flags] { return explain(*flags); });
}

const Registration kExplain(30, addExplain);

}  // namespace
}  // namespace muster::cli
