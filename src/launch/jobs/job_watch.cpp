#include "launch/jobs/job_watch.h"

#include <algorithm>

#include "dialect/jobs/job.h"
#include "dialect/kueue/names.h"
#include "launch/cloud/objects.h"

namespace muster::launch {
namespace {

using manifest::Value;

// A watch gets over any other failure by itself.
void failIfForbidden(const kube::Response& response) {
  if (response.status == 401 || response.status == 403) response.check();
}

JobEnding endingWith(bool succeeded, std::string_view message) {
  if (succeeded) return {JobEnding::How::Succeeded, "succeeded"};
  return {JobEnding::How::Failed, message.empty() ? "failed" : fmt::format("failed: {}", message)};
}

}  // namespace

std::optional<JobEnding> endingOf(const FoundJob& job) {
  if (job.resource.kind == "Pod") {
    const Value& status = job.object["status"];
    if (status["phase"] != "Succeeded" && status["phase"] != "Failed") return std::nullopt;
    return endingWith(status["phase"] == "Succeeded", status["message"].text());
  }
  if (!statesItsEnd(job)) return std::nullopt;
  const auto end = dialect::endOf(*dialect::findJobKind(job.resource.apiVersion, job.resource.kind), job.object);
  if (!end) return std::nullopt;
  return endingWith(end->succeeded, end->message);
}

bool statesItsEnd(const FoundJob& job) {
  const dialect::JobKind* kind = dialect::findJobKind(job.resource.apiVersion, job.resource.kind);
  return job.resource.kind == "Pod" || (kind != nullptr && !kind->succeeded.value.empty());
}

JobWatch::JobWatch(kube::Client& client, FoundJob job)
    : client_(client), job_(std::move(job)), ending_(endingOf(job_)) {
  if (!job_.object["metadata"]["labels"][dialect::kueue::kQueueLabel].isNull()) watchWorkloads();
  if (!isSkyPilotCluster(job_)) watchJob();
}

bool JobWatch::advance(Duration duration) {
  if (podQueriesOf(job_) != queries_) watchPods();
  client_.loop().runFor(duration);
  const bool synced = std::ranges::all_of(pods_, [](const WatchedPods& pods) { return pods.watch->synced(); });
  return synced && std::exchange(changed_, false);
}

std::vector<Value> JobWatch::pods() const {
  std::vector<Value> all;
  for (const WatchedPods& watched : pods_) {
    for (const auto& [name, pod] : watched.byName) all.push_back(pod);
  }
  return all;
}

void JobWatch::end(JobEnding ending) {
  if (!ending_) ending_ = std::move(ending);
  changed_ = true;
}

void JobWatch::watchJob() {
  const auto onChanged = [this](Value now) {
    if (now["metadata"]["uid"].text() != job_.uid()) return;
    job_.object = std::move(now);
    jobListed_ = true;
    if (const std::optional<JobEnding> ended = endingOf(job_)) end(*ended);
  };
  const auto onGone = [this] { end({JobEnding::How::Deleted, "was deleted"}); };
  jobWatch_.emplace(client_,
                    kube::WatchOptions{.resource = job_.resource,
                                       .space = job_.space(),
                                       .fieldSelector = "metadata.name=" + job_.name(),
                                       .wholeObjects = true},
                    kube::WatchHandlers{.onListStart = [this] { jobListed_ = false; },
                                        .onListEnd =
                                            [this, onGone] {
                                              if (!jobListed_) onGone();
                                            },
                                        .onChanged = onChanged,
                                        .onDeleted =
                                            [onChanged, onGone](Value last) {
                                              onChanged(std::move(last));
                                              onGone();
                                            },
                                        .onFailure = failIfForbidden});
}

// Past its time limit, or rejected by a check, a job stays suspended and never fails.
void JobWatch::watchWorkloads() {
  const std::optional<kube::Resource> workloads = kueueResource(client_, "Workload");
  if (!workloads) return;
  const auto onChanged = [this](const Value& workload) {
    const Value& eviction = trueCondition(workload, "Evicted");
    if (!workload["spec"]["active"].boolean(true) && eviction["reason"].text().starts_with("DeactivatedDueTo"))
      end({JobEnding::How::Stopped, fmt::format("was stopped: {}", eviction["message"].text())});
  };
  workloadWatch_.emplace(
      client_,
      kube::WatchOptions{.resource = *workloads, .space = job_.space(), .labelSelector = workloadSelectorOf(job_)},
      kube::WatchHandlers{.onChanged = onChanged, .onFailure = [](const kube::Response& /*unneeded*/) {}});
}

void JobWatch::watchPods() {
  queries_ = podQueriesOf(job_);
  pods_.clear();
  for (const PodQuery& query : queries_) {
    WatchedPods& watched = pods_.emplace_back();
    const auto onChanged = [this, &watched](const Value& pod) {
      if (!isPodOf(job_, pod)) return;
      watched.byName[objectName(pod)] = pod;
      changed_ = true;
    };
    const auto onDeleted = [this, &watched](const Value& pod) {
      changed_ |= watched.byName.erase(objectName(pod)) > 0;
    };
    watched.watch.emplace(client_,
                          kube::WatchOptions{.resource = kube::resources::pods(),
                                             .space = job_.space(),
                                             .labelSelector = query.labelSelector,
                                             .fieldSelector = query.fieldSelector,
                                             .wholeObjects = true},
                          kube::WatchHandlers{.onListStart = [&watched] { watched.byName.clear(); },
                                              .onListEnd = [this] { changed_ = true; },
                                              .onChanged = onChanged,
                                              .onDeleted = onDeleted,
                                              .onFailure = failIfForbidden});
  }
}

}  // namespace muster::launch
