#include "control/history/noticer.h"

#include <algorithm>

#include "dialect/core/fields.h"
#include "dialect/core/job_annotations.h"
#include "dialect/jobs/job.h"
#include "dialect/translate/queue_directory.h"

namespace muster::control::history {
namespace {

using dialect::Notice;

// A job that has ended changes no condition afterwards.
Time endTimeOf(const manifest::Value& job) {
  Time latest = dialect::decodeTime(job["metadata"]["creationTimestamp"], 0);
  for (const manifest::Value& condition : job["status"]["conditions"].items())
    latest = std::max(latest, parseTimestamp(condition["lastTransitionTime"].text()).value_or(0));
  return dialect::latestMomentOf(latest);
}

Notice::Type noticeTypeOf(Attempt::Ending outcome) {
  switch (outcome) {
    case Attempt::Ending::Succeeded:
      return Notice::Type::Succeeded;
    case Attempt::Ending::Failed:
      return Notice::Type::Failed;
    case Attempt::Ending::Evicted:
      return Notice::Type::Evicted;
    default:
      return Notice::Type::Deleted;
  }
}

}  // namespace

void Noticer::observe(const ObjectRef& ref, const manifest::Value& object) {
  if (!options_.onNotice || ref.kind->job == nullptr || !isSubmitted(*ref.kind->job)) return;
  const manifest::Value& metadata = object["metadata"];
  const std::string_view url = metadata["annotations"][dialect::kNotifyAnnotation].text();
  if (url.empty() && jobs_.empty()) return;
  const NoticedKey key{ref.namespaceName, ref.kind->name, ref.name};
  if (url.empty() || isSubmitted(dialect::kindOf(dialect::decodeController(metadata)))) {
    jobs_.erase(key);
    return;
  }
  std::shared_ptr<NoticedJob>& job = jobs_[key];
  const bool isNew = !job || job->draft.uid.view() != ref.uid;
  if (isNew) {
    const Notice draft{.apiVersion = object["apiVersion"].text(),
                       .kind = ref.kind->name,
                       .namespaceName = ref.namespaceName,
                       .name = ref.name,
                       .uid = ref.uid,
                       .user = metadata["annotations"][dialect::kUserAnnotation].text()};
    job = std::make_shared<NoticedJob>(NoticedJob{.draft = draft, .observed = true});
  }
  const bool redirected = std::exchange(job->draft.url, url) != url;
  if (job->over) return;
  const std::optional<dialect::JobEnd> end = dialect::endOf(*ref.kind->job, object);
  if (!end) {
    if (redirected) said_.push_back({job, Notice::Type::Requested});
    return;
  }
  job->over = true;
  const Time at = isNew ? endTimeOf(object) : kNever;
  if (end->succeeded) return said_.push_back({job, Notice::Type::Succeeded, at});
  said_.push_back({job, Notice::Type::Failed, at, end->message.empty() ? end->reason : end->message});
}

void Noticer::forget(const ObjectRef& ref) {
  if (jobs_.empty()) return;
  const auto found = jobs_.find({ref.namespaceName, ref.kind->name, ref.name});
  if (found == jobs_.end() || !found->second->observed) return;
  if (!found->second->over) said_.push_back({found->second, Notice::Type::Deleted});
  jobs_.erase(found);
}

void Noticer::adopt(const Attempt& attempt, const Symbol& apiVersion, std::string_view url) {
  if (!options_.onNotice || url.empty() || jobOf(attempt) != nullptr) return;
  const auto job = std::make_shared<NoticedJob>(Notice{.url = std::string(url),
                                                       .apiVersion = apiVersion,
                                                       .kind = attempt.job.kind,
                                                       .namespaceName = attempt.namespaceName,
                                                       .name = attempt.job.name,
                                                       .uid = attempt.job.uid,
                                                       .user = attempt.user});
  jobs_[{attempt.namespaceName, attempt.job.kind, attempt.job.name}] = job;
  tell(*job, Notice::Type::Requested, attempt.started);
}

void Noticer::noteRunning(const Attempt& attempt, Time at) {
  NoticedJob* job = jobOf(attempt);
  if (job == nullptr || std::exchange(job->running, true)) return;
  job->draft.queue = dialect::queueNameOf(attempt.queueId);
  job->draft.firstFailure.reset();
  tell(*job, Notice::Type::Started, at);
}

void Noticer::noteEnd(const Attempt& attempt) {
  NoticedJob* job = jobOf(attempt);
  if (job == nullptr) return;
  if (attempt.outcome == Attempt::Ending::Failed) job->draft.firstFailure = attempt.firstFailure;
  if (!job->observed) {
    tell(*job, noticeTypeOf(attempt.outcome), attempt.ended, attempt.message.view());
    jobs_.erase({attempt.namespaceName, attempt.job.kind, attempt.job.name});
  } else if (attempt.outcome == Attempt::Ending::Evicted || attempt.outcome == Attempt::Ending::Suspended) {
    // The pods of a sweep may be evicted together, each as an attempt.
    const bool wasRunning = std::exchange(job->running, false);
    if (wasRunning && !job->over && attempt.outcome == Attempt::Ending::Evicted)
      tell(*job, Notice::Type::Evicted, attempt.ended, attempt.message.view());
  }
}

void Noticer::conclude(Time now) {
  for (const JobStatement& said : std::exchange(said_, {}))
    tell(*said.job, said.type, std::min(said.at, now), said.reason);
}

Noticer::NoticedJob* Noticer::jobOf(const Attempt& attempt) const {
  if (jobs_.empty()) return nullptr;
  const auto found = jobs_.find({attempt.namespaceName, attempt.job.kind, attempt.job.name});
  return found != jobs_.end() && found->second->draft.uid == attempt.job.uid ? found->second.get() : nullptr;
}

void Noticer::tell(const NoticedJob& job, Notice::Type type, Time at, std::string_view reason) const {
  if (!confinement_.covers(job.draft.namespaceName)) return;
  Notice notice = job.draft;
  notice.type = type;
  notice.at = at;
  notice.reason = reason;
  if (type != Notice::Type::Failed) notice.firstFailure.reset();
  options_.onNotice(notice);
}

}  // namespace muster::control::history
