#include "launch/ranks/lookup.h"

#include <re2/re2.h>

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "base/strings.h"
#include "base/text.h"
#include "dialect/core/fields.h"
#include "dialect/jobs/job_kind.h"

namespace muster::launch {
namespace {

using manifest::Value;

struct RankedKind {
  // Empty where only the pods' label tells of the job.
  std::string apiVersion;
  std::string name;
  std::string podLabel;
  bool labelHoldsName = true;
};

std::vector<RankedKind> listRankedKinds() {
  std::vector<RankedKind> kinds;
  for (const dialect::JobKind& kind : dialect::jobKinds()) {
    if (kind.ranks.indexLabel.empty()) continue;
    const bool named = !kind.nameLabels.empty();
    for (const std::string_view version : {kind.version, kind.olderVersion}) {
      if (version.empty()) continue;
      kinds.push_back({fmt::format("{}/{}", kind.group, version), std::string(kind.name),
                       std::string(named ? kind.nameLabels.front() : kind.memberLabel), named});
    }
  }
  kinds.push_back({"", "SkyPilot", "skypilot-cluster"});
  return kinds;
}

struct RankedMatch {
  const RankedKind* kind = nullptr;
  Value owner;
};

std::string podsPathOf(const RankedKind& kind, const std::string& space, const std::string& name) {
  return kube::withQuery(kube::resources::pods().path(space), "labelSelector",
                         kind.podLabel + (kind.labelHoldsName ? "=" + name : ""));
}

// All kinds are asked at once, without discovery: a kind that the cluster lacks is a 404 too.
std::vector<RankedMatch> jobsNamed(kube::Client& client, const std::vector<const RankedKind*>& kinds,
                                   const RankedJob& job) {
  std::vector<RankedMatch> matches;
  std::string refusal;
  const auto hasOwner = [&](size_t i) { return !kinds[i]->apiVersion.empty(); };
  client.sendAll(
      kinds.size(),
      [&](size_t i) {
        const kube::Resource resource{kinds[i]->apiVersion, kinds[i]->name, lowerCase(kinds[i]->name) + "s"};
        return kube::Request::get(hasOwner(i) ? resource.path(job.space, job.name)
                                              : podsPathOf(*kinds[i], job.space, job.name) + "&limit=1");
      },
      [&](size_t i, const kube::Response& response) {
        if (response.status == 403) refusal = "; " + response.message;
        if (response.status == 403 || response.notFound()) return;
        Value found = response.value();
        if (hasOwner(i) || !found["items"].items().empty())
          matches.push_back({kinds[i], hasOwner(i) ? std::move(found) : Value()});
      });
  if (matches.empty()) fail("there is no job named {} in the namespace {}{}", job.name, job.space, refusal);
  std::ranges::sort(matches, {}, &RankedMatch::kind);
  // A LeaderWorkerSet owns a StatefulSet of its own name, and an MPIJob may be served in two versions.
  std::vector<RankedMatch> distinct;
  for (const RankedMatch& match : matches) {
    const Value& metadata = match.owner["metadata"];
    const std::string parent = dialect::decodeController(metadata).uid.str();
    const auto has = [](std::string_view uid) {
      return [uid](const RankedMatch& it) { return !uid.empty() && it.owner["metadata"]["uid"] == uid; };
    };
    if (std::ranges::none_of(matches, has(parent)) && std::ranges::none_of(distinct, has(metadata["uid"].text()))) {
      distinct.push_back(match);
    }
  }
  return distinct.empty() ? matches : distinct;
}

}  // namespace

RankedJob findRankedJob(kube::Client& client, const std::string& space, const std::string& reference) {
  const size_t slash = reference.find('/');
  RankedJob job{
      {}, space, slash == std::string::npos ? "" : lowerCase(reference.substr(0, slash)), reference.substr(slash + 1)};
  if (!RE2::FullMatch(job.name, R"([[:alnum:]]([-\w.]{0,61}[[:alnum:]])?)")) {
    refuse("\"{}\" cannot be a job's name: that has at most 63 letters, digits, dashes, dots and underscores",
           job.name);
  }
  std::vector<const RankedKind*> kinds;
  std::vector<std::string> known;
  const std::vector<RankedKind> rankedKinds = listRankedKinds();
  for (const RankedKind& kind : rankedKinds) {
    const std::string name = lowerCase(kind.name);
    if (job.kind.empty() || job.kind == name) kinds.push_back(&kind);
    if (std::ranges::count(known, name) == 0) known.push_back(name);
  }
  if (kinds.empty()) refuse("\"{}\" is not one of these kinds: {}", job.kind, joined(known, ", "));

  const std::vector<RankedMatch> matches = jobsNamed(client, kinds, job);
  job.kind = lowerCase(matches.front().kind->name);
  if (matches.size() > 1) {
    refuse("{0} is the name of more than one job: say {1}/{0} or {2}/{0}", job.name, job.kind,
           lowerCase(matches[1].kind->name));
  }
  std::vector<Value> pods = client.list(podsPathOf(*matches.front().kind, space, job.name));
  if (!matches.front().kind->labelHoldsName) {
    std::erase_if(pods,
                  [&](const Value& pod) { return dialect::decodeController(pod["metadata"]).name.view() != job.name; });
  }
  static_cast<RankedPods&>(job) = orderByRank(matches.front().owner, std::move(pods));
  return job;
}

}  // namespace muster::launch
