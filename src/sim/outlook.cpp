#include "sim/outlook.h"

#include <fmt/core.h>

namespace muster::sim {
namespace {

// A cluster does not show all the room that its scheduler holds or reserves, so that scheduler's word stands.
void deferToScheduler(Answer& answer) {
  answer.obstacle = Answer::Obstacle::Scheduler;
  answer.advice = {};
  answer.advice.explanation.message = answer.schedulerMessage;
  if (answer.schedulerMessage.empty())
    answer.advice.explanation.message = "the scheduler has yet to start it, or to say why it waits";
  answer.forecast =
      "a replay of this moment starts it, and the scheduler has not; it is keeping the room for other work, has yet to "
      "catch up, or is not running";
}

bool waitsForResume(Answer& answer) {
  if (answer.advice.explanation.blocker != model::Blocker::Paused) return false;
  answer.forecast = "not before `muster resume`";
  return true;
}

void investigateAdmission(Simulation& simulation, Answer& answer) {
  using enum control::Queueing::Stage;
  constexpr bool kWithAdvice = true;
  const control::ObjectRef& queued = answer.queued;
  control::Controller& controller = simulation.controller();
  std::optional<control::Queueing> place =
      controller.queueing(*queued.kind, queued.namespaceName, queued.name, kWithAdvice);
  if (!place || place->stage > answer.queueing->stage) return deferToScheduler(answer);
  answer.advice = place->advice;
  if (waitsForResume(answer)) return;

  const Time now = simulation.cluster().now();
  bool reachesChecks = place->stage == Reserved;
  simulation.forgetFuture();
  simulation.run(kNever, [&] {
    place = controller.queueing(*queued.kind, queued.namespaceName, queued.name);
    reachesChecks |= place && place->stage == Reserved;
    return !place || place->stage >= Admitted;
  });
  if (place && place->stage == Admitted) answer.expectedStart = simulation.cluster().now() - now;
  answer.forecast =
      "no declared time limit (activeDeadlineSeconds, max-exec-time-seconds) of running work would let it start";
  if (reachesChecks) answer.forecast = "that is up to its admission checks";
}

void investigatePod(Simulation& simulation, Answer& answer) {
  const SimPod* pod = simulation.cluster().find(answer.object.namespaceName, answer.waitingPod);
  if (pod == nullptr || pod->boundInRun) return deferToScheduler(answer);
  answer.advice = simulation.controller().advise(pod->pod.namespaceName, pod->pod.name);
  if (waitsForResume(answer)) return;

  const Time now = simulation.cluster().now();
  simulation.forgetFuture();
  simulation.run(kNever, [&] { return pod->boundInRun || !pod->live(); });
  if (pod->boundInRun) {
    answer.expectedStart = pod->pod.started - now;
  } else if (pod->failedWithJob) {
    answer.forecast = fmt::format("in {}, and before any declared time limit makes room, {}",
                                  formatDuration(simulation.cluster().now() - now), pod->message.view());
  } else {
    answer.forecast = "no declared time limit (activeDeadlineSeconds) of running work would let it start";
  }
}

}  // namespace

void investigate(Simulation& simulation, Answer& answer) {
  if (answer.awaitsAdmission()) return investigateAdmission(simulation, answer);
  investigatePod(simulation, answer);
}

}  // namespace muster::sim
