#include "launch/jobs/find.h"

#include <re2/re2.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/strings.h"
#include "base/text.h"
#include "dialect/core/fields.h"
#include "dialect/group.h"
#include "dialect/jobs/job.h"
#include "dialect/translate/kinds.h"
#include "launch/cloud/objects.h"
#include "report/table.h"

namespace muster::launch {
namespace {

using manifest::Value;

struct FindableKind {
  std::string_view group;
  std::string_view version;
  std::string_view name;
  std::string plural;

  bool answersTo(const std::string& typed) const {
    const std::string word = typed.substr(0, typed.find('.'));
    return (word == lowerCase(name) || word == plural) && (word == typed || typed.substr(word.size() + 1) == group);
  }
};

std::vector<FindableKind> findableKinds() {
  std::vector<FindableKind> kinds;
  for (const dialect::JobKind& kind : dialect::jobKinds()) {
    if (kind.grouping != dialect::Grouping::Periodic && !kind.neverEvicted)
      kinds.push_back({kind.group, kind.version, kind.name, kind.plural});
  }
  for (const dialect::Kind& kind : dialect::kinds()) {
    if (kind.name == "Pod" || kind.name == "PodGroup" || kind.name == "Workload")
      kinds.push_back({kind.group, kind.version, kind.name, std::string(kind.plural)});
  }
  return kinds;
}

// The kind's usual version, or else every version that its group has. None if the cluster lacks the group.
std::vector<std::string> versionsToAsk(const FindableKind& kind, const Value& groups) {
  if (kind.group.empty()) return {"v1"};
  std::vector<std::string> versions;
  for (const Value& group : groups["groups"].items()) {
    if (group["name"].text() != kind.group) continue;
    for (const Value& served : group["versions"].items()) {
      if (served["version"].text() == kind.version) return {std::string(served["groupVersion"].text())};
      versions.emplace_back(served["groupVersion"].text());
    }
  }
  return versions;
}

std::vector<kube::Resource> resourcesToAsk(kube::Client& client, const std::string& typedKind) {
  std::vector<FindableKind> kinds = findableKinds();
  std::erase_if(kinds, [&](const FindableKind& kind) { return !typedKind.empty() && !kind.answersTo(typedKind); });
  const Value groups = client.get("/apis");
  std::vector<kube::Resource> resources;
  for (const FindableKind& kind : kinds) {
    for (const std::string& version : versionsToAsk(kind, groups))
      resources.push_back({version, std::string(kind.name), kind.plural});
  }
  return resources;
}

// A PodGroup or a Workload often has the name of the job that it was made for.
bool standsFor(const FoundJob& group, const FoundJob& job) {
  if (&group == &job || !isGroupOfPods(group)) return false;
  const auto isJob = [&](const Value& owner) { return owner["uid"].text() == job.uid(); };
  return std::ranges::any_of(group.object["metadata"]["ownerReferences"].items(), isJob) ||
         podGroupOf(job) == group.name();
}

std::vector<FoundJob> wholeJobsAmong(const std::vector<FoundJob>& found) {
  const bool anyWhole = !std::ranges::all_of(found, isPartOfAnother);
  std::vector<FoundJob> jobs;
  for (const FoundJob& job : found) {
    const bool repeated = std::ranges::count(jobs, job.uid(), &FoundJob::uid) > 0;
    const bool standsIn = std::ranges::any_of(found, [&](const FoundJob& other) { return standsFor(job, other); });
    if (!repeated && !standsIn && !(anyWhole && isPartOfAnother(job))) jobs.push_back(job);
  }
  return jobs;
}

// Nothing but its pods tells of a job whose kind muster does not know, so this lists them.
std::vector<FoundJob> unknownJobsNamed(kube::Client& client, const std::string& space, const std::string& reference) {
  const size_t slash = reference.find('/');
  std::vector<FoundJob> jobs;
  for (const Value& pod : listIfAllowed(client, kube::resources::pods().path(space)).value_or(std::vector<Value>())) {
    const dialect::OwnerReference owner = dialect::decodeController(pod["metadata"]);
    if (owner.name.view() != reference.substr(slash + 1) || !dialect::kindOf(owner).name.empty()) continue;
    if (slash != std::string::npos && lowerCase(owner.kind.view()) != lowerCase(reference.substr(0, slash))) continue;
    if (std::ranges::count(jobs, owner.uid.str(), &FoundJob::uid) > 0) continue;
    if (std::optional<FoundJob> job = controllerOf(client, {kube::resources::pods(), pod}))
      jobs.push_back(std::move(*job));
  }
  return jobs;
}

}  // namespace

// The Jobs of a CronJob, or of a workflow, each stand alone.
bool isPartOfAnother(const FoundJob& job) {
  const dialect::OwnerReference owner = dialect::decodeController(job.object["metadata"]);
  return !owner.uid.empty() && (job.resource.kind == "Pod" || isGroupOfPods(job) || dialect::kindOf(owner).watched);
}

bool isGroupOfPods(const FoundJob& job) { return job.resource.kind == "PodGroup" || job.resource.kind == "Workload"; }

std::optional<FoundJob> controllerOf(kube::Client& client, const FoundJob& part) {
  const dialect::OwnerReference owner = dialect::decodeController(part.object["metadata"]);
  const std::optional<kube::Resource> resource = client.resourceFor(owner.apiVersion.view(), owner.kind.view());
  if (!resource || !resource->namespaced) return std::nullopt;
  const kube::Response response = client.call(kube::Request::get(resource->path(part.space(), owner.name.view())));
  if (response.notFound()) return std::nullopt;
  const Value named =
      Value::object({{"name", owner.name.view()}, {"namespace", part.space()}, {"uid", owner.uid.view()}});
  const FoundJob found{*resource, response.status == 403 ? Value::object({{"metadata", named}}) : response.value()};
  return found.uid() == owner.uid.view() ? std::optional(found) : std::nullopt;
}

std::string FoundJob::reference() const { return lowerCase(resource.kind) + "/" + name(); }

JobSearch searchJobs(kube::Client& client, const std::string& space, const std::string& reference) {
  const size_t slash = reference.find('/');
  const std::string name = reference.substr(slash + 1);
  if (name.size() > 253 || !RE2::FullMatch(name, R"([[:alnum:]]([-\w.]*[[:alnum:]])?)")) {
    refuse("\"{:.300}\" cannot be a job's name: that has at most 253 letters, digits, dashes and dots",
           report::printable(name));
  }
  const std::vector<kube::Resource> resources =
      resourcesToAsk(client, slash == std::string::npos ? "" : lowerCase(reference.substr(0, slash)));
  std::vector<FoundJob> found(resources.size());
  std::set<std::string> forbidden;
  client.sendAll(
      resources.size(), [&](size_t index) { return kube::Request::get(resources[index].path(space, name)); },
      [&](size_t index, const kube::Response& response) {
        if (response.status == 403) {
          forbidden.insert(resources[index].plural);
        } else if (!response.notFound()) {
          found[index] = {resources[index], response.value()};
        }
      });
  std::erase_if(found, [](const FoundJob& job) { return job.object.isNull(); });
  return {wholeJobsAmong(found), {forbidden.begin(), forbidden.end()}};
}

FoundJob onlyJobOf(kube::Client& client, JobSearch search, const std::string& space, const std::string& reference) {
  if (search.jobs.empty()) search.jobs = unknownJobsNamed(client, space, reference);
  if (search.jobs.empty()) {
    fail("there is no job named {} in the namespace {}{}", report::printable(reference), space,
         search.forbidden.empty() ? "" : "; you may not read its " + someOf(search.forbidden));
  }
  if (search.jobs.size() == 1) return std::move(search.jobs.front());
  // Several projects have a kind called PodGroup.
  const auto choice = [&](const FoundJob& job) {
    if (std::ranges::count(search.jobs, job.reference(), &FoundJob::reference) == 1) return job.reference();
    return fmt::format("{}.{}/{}", lowerCase(job.resource.kind), dialect::apiGroupOf(job.resource.apiVersion),
                       job.name());
  };
  refuse("{} is the name of more than one job: say {}", search.jobs.front().name(),
         joined(search.jobs, " or ", choice));
}

FoundJob findJob(kube::Client& client, const std::string& space, const std::string& reference) {
  return onlyJobOf(client, searchJobs(client, space, reference), space, reference);
}

std::string podGroupOf(const Value& pod) {
  const std::string_view native = pod["spec"]["schedulingGroup"]["podGroupName"].text();
  if (!native.empty()) return std::string(native);
  const dialect::Pod decoded = dialect::decodePod(pod);
  return std::string(dialect::groupNamedBy(decoded).name);
}

std::string podGroupOf(const FoundJob& job) {
  if (job.resource.kind == "Pod") return podGroupOf(job.object);
  const dialect::JobKind* kind = dialect::findJobKind(job.resource.apiVersion, job.resource.kind);
  if (kind == nullptr) return "";
  const std::vector<dialect::JobPodSet> podSets = dialect::podSetsOf(*kind, job.object);
  return podSets.empty() ? "" : podGroupOf(*podSets.front().podTemplate);
}

}  // namespace muster::launch
