#include "launch/run/create.h"

#include <re2/re2.h>

#include <csignal>

#include "base/base64.h"
#include "base/certificates.h"
#include "base/error.h"
#include "base/strings.h"
#include "launch/cloud/objects.h"
#include "launch/jobs/job_watch.h"
#include "launch/run/manifest.h"
#include "manifest/yaml.h"

namespace muster::launch {
namespace {

using manifest::Value;

[[noreturn]] void failForTakenName(const std::string& name) {
  fail("there is a job named {0} already. Choose another name, or delete it with `muster cancel {0}`", name);
}

// While this lives, Ctrl-C and its like wait, so that they cannot leave a job without its Secrets.
class DeferredSignals {
 public:
  DeferredSignals() {
    sigset_t deferred;
    sigemptyset(&deferred);
    for (const int number : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&deferred, number);
    pthread_sigmask(SIG_BLOCK, &deferred, &before_);
  }
  DeferredSignals(const DeferredSignals&) = delete;
  DeferredSignals& operator=(const DeferredSignals&) = delete;
  ~DeferredSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

FoundJob postJob(kube::Client& client, const FoundJob& job) {
  const kube::Response response = client.call(kube::Request::post(job.resource.path(job.space()), job.object));
  if (response.conflict() && response.outcome == kube::Outcome::Refused) failForTakenName(job.name());
  if (response.outcome != kube::Outcome::Lost) return {job.resource, response.value()};
  // The name was free a moment ago, and the names of the Secrets are random.
  const auto secretsOf = [](const Value& object) { return object["metadata"]["annotations"][kWorkdirAnnotation]; };
  const std::optional<Value> stored = client.find(job.path());
  if (!stored || secretsOf(*stored) != secretsOf(job.object)) response.check();
  return {job.resource, stored.value_or(Value())};
}

}  // namespace

void requireFreeName(kube::Client& client, const std::string& space, const std::string& name) {
  if (!searchJobs(client, space, name).jobs.empty()) failForTakenName(name);
}

std::string freeName(kube::Client& client, const std::string& space, const std::string& name) {
  const auto isFree = [&](const std::string& wanted) { return searchJobs(client, space, wanted).jobs.empty(); };
  if (isFree(name)) return name;
  std::string stem = name;
  int number = 1;
  RE2::FullMatch(name, R"((.+)-([1-9][0-9]?))", &stem, &number);
  const auto endingIn = [&](const std::string& ending) {
    return jobNameFrom(stem.substr(0, kLongestRunName - ending.size() - 1)) + "-" + ending;
  };
  for (int next = number + 1; next <= number + 20; ++next) {
    if (isFree(endingIn(std::to_string(next)))) return endingIn(std::to_string(next));
  }
  return endingIn(randomHex(3));
}

std::string afterAnnotationFor(kube::Client& client, const std::string& space,
                               const std::vector<std::string>& references) {
  std::vector<std::string> entries;
  for (const std::string& reference : references) {
    const FoundJob job = findJob(client, space, reference);
    if (!statesItsEnd(job))
      refuse("--after cannot wait for {}, since muster knows of no end to a {}", job.name(), job.resource.kind);
    const std::optional<JobEnding> ending = endingOf(job);
    if (ending && ending->how == JobEnding::How::Failed)
      fail("the job would never start: {} {}", job.name(), ending->phrase);
    entries.push_back(fmt::format("{}/{}/{}", job.resource.kind, job.name(), job.uid()));
  }
  return joined(entries, ",");
}

std::vector<Value> secretsHolding(const std::string& archive, const std::string& space, const std::string& job) {
  constexpr size_t kLargestSecret = size_t{1} << 20;
  const std::string stem = fmt::format("{}-workdir-{}", job, randomHex(4));
  std::vector<Value> secrets;
  for (size_t part = 0; part * kLargestSecret < archive.size(); ++part) {
    Value secret = Value::object({{"apiVersion", "v1"}, {"kind", "Secret"}});
    secret.at("metadata") = Value::object({{"name", fmt::format("{}-{}", stem, part)}, {"namespace", space}});
    secret.at("immutable") = true;
    secret.at("data").at(fmt::format("part-{}", part)) =
        encodeBase64(archive.substr(part * kLargestSecret, kLargestSecret));
    secrets.push_back(std::move(secret));
  }
  return secrets;
}

FoundJob printJob(const FoundJob& job, const std::vector<Value>& secrets) {
  fmt::print("---\n{}", manifest::toYaml(job.object));
  for (const Value& secret : secrets) fmt::print("# The Secret {} would hold the workdir.\n", objectName(secret));
  return job;
}

FoundJob createJob(kube::Client& client, const FoundJob& job, std::vector<Value> secrets) {
  const DeferredSignals deferred;
  // The job comes first, so that no Secret is ever without its owner. A pod that starts meanwhile waits for them.
  FoundJob stored = postJob(client, job);
  const Value owner = Value::object({{"apiVersion", job.resource.apiVersion},
                                     {"kind", job.resource.kind},
                                     {"name", job.name()},
                                     {"uid", stored.uid()}});
  try {
    for (Value& secret : secrets) {
      secret.at("metadata").at("ownerReferences").push(owner);
      client.create(secret);
    }
  } catch (const Error& error) {
    deleteJob(client, stored);
    fail("cannot store the workdir, so nothing was submitted: {}", error.what());
  }
  return stored;
}

void deleteJob(kube::Client& client, const FoundJob& job) {
  client.remove(job.path(), Value::object({{"propagationPolicy", "Background"},
                                           {"preconditions", Value::object({{"uid", job.uid()}})}}));
}

}  // namespace muster::launch
