#include "dialect/history/past_job.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "base/strings.h"
#include "dialect/translate/queue_directory.h"

namespace muster::dialect {
namespace {

double mostAtOnce(const std::vector<Attempt>& attempts, Attempt::DeviceTime Attempt::* devices) {
  std::vector<std::pair<Time, double>> changes;
  double most = 0;
  for (const Attempt& attempt : attempts) {
    const double count = (attempt.*devices).most;
    most = std::max(most, count);
    // One that ends within its second may seem to overlap the next, which took its place.
    if (attempt.ended - attempt.started <= kSecond) continue;
    changes.emplace_back(attempt.started, count);
    changes.emplace_back(attempt.ended - kSecond, -count);
  }
  std::ranges::sort(changes);
  double held = 0;
  for (const auto& [time, more] : changes) {
    held += more;
    most = std::max(most, held);
  }
  return most;
}

std::string reasonOf(const Attempt& last, const std::vector<Attempt>& attempts) {
  if (const auto& failure = last.firstFailure; failure && last.outcome == Attempt::Ending::Failed) {
    std::string reason = fmt::format("pod {} failed", failure->pod);
    if (failure->exitCode) reason += fmt::format(" with exit code {}", *failure->exitCode);
    if (!failure->reason.empty()) reason += fmt::format(" ({})", failure->reason.view());
    return reason;
  }
  const auto failed = std::ranges::count(attempts, Attempt::Ending::Failed, &Attempt::outcome);
  if (!last.message.empty() || failed == 0) return last.message.str();
  return fmt::format("{} of its {} attempts failed", failed, attempts.size());
}

PastJob summariseAttempts(std::vector<Attempt> attempts) {
  const Attempt& last = *std::ranges::max_element(
      attempts, {}, [](const Attempt& it) { return std::pair(it.outcome == Attempt::Ending::Running, it.ended); });
  PastJob job{.namespaceName = last.namespaceName.str(),
              .kind = last.job.kind.str(),
              .name = last.job.name.str(),
              .uid = last.job.uid.str(),
              .queue = std::string(queueNameOf(last.queueId)),
              .gpus = mostAtOnce(attempts, &Attempt::gpus),
              .tpus = mostAtOnce(attempts, &Attempt::tpus),
              .outcome = last.outcome,
              .reason = reasonOf(last, attempts),
              .submitted = kNever,
              .firstStart = attempts.front().started};
  std::set<std::string_view> models;
  for (const Attempt& attempt : attempts) {
    if (job.user.empty()) job.user = attempt.user.view();
    job.submitted = std::min(job.submitted, attempt.submitted);
    job.timeRun += std::max<Duration>(attempt.ended - std::max(attempt.started, job.end), 0);
    job.end = std::max(job.end, attempt.ended);
    for (const Attempt::ModelTime& time : attempt.models) {
      if (!time.model.empty()) models.insert(time.model.view());
    }
  }
  job.model = joined(models, ",");
  job.attempts = std::move(attempts);
  return job;
}

}  // namespace

std::vector<PastJob> jobsOf(std::vector<Attempt> attempts) {
  std::map<std::array<Symbol, 4>, size_t> places;
  std::vector<std::vector<Attempt>> byJob;
  for (Attempt& attempt : attempts) {
    const auto [place, isNew] =
        places.try_emplace({attempt.namespaceName, attempt.job.kind, attempt.job.name, attempt.job.uid}, byJob.size());
    if (isNew) byJob.emplace_back();
    byJob[place->second].push_back(std::move(attempt));
  }
  std::vector<PastJob> jobs;
  jobs.reserve(byJob.size());
  for (std::vector<Attempt>& own : byJob) jobs.push_back(summariseAttempts(std::move(own)));
  return jobs;
}

}  // namespace muster::dialect
