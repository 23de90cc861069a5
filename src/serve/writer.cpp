#include "serve/writer.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/strings.h"
#include "manifest/protobuf.h"
#include "serve/job_tracking.h"

namespace muster::serve {
namespace {

using control::ObjectRef;
using control::WriteOutcome;
using kube::Priority;
using kube::Request;
using manifest::Value;

Value uidPrecondition(const ObjectRef& object) {
  return Value::object({{"preconditions", Value::object({{"uid", object.uid}})}});
}

std::optional<WriteOutcome> doneIf(bool condition) {
  return condition ? std::optional(WriteOutcome::Done) : std::nullopt;
}

std::optional<WriteOutcome> isTerminating(const Value& pod) {
  return doneIf(!pod["metadata"]["deletionTimestamp"].isNull());
}

bool isTrackedByJob(const Value& pod) {
  return std::ranges::count(pod["metadata"]["finalizers"].items(), Value(kJobTrackingFinalizer)) > 0;
}

}  // namespace

struct Writer::Attempt {
  Request request;
  ObjectRef object;
  Priority priority;
  Verdict verdict;
  Done done;
  int pauses = 0;
  int serverErrors = 0;

  Duration nextPause() { return Duration{100} << std::min(pauses++, 5); }
};

std::string Writer::pathOf(const ObjectRef& object, std::string_view subresource) const {
  return watches_.resourceOf(*object.kind).path(object.namespaceName.view(), object.name, subresource);
}

Writer::Done Writer::settler(control::WriteId id) {
  return [this, id](WriteOutcome outcome, const std::string& detail) {
    --unsettled_;
    if (observer_) observer_(id, outcome);
    controller_.settle(id, outcome, detail);
    onChange_();
  };
}

void Writer::send(control::Write write) {
  ++unsettled_;
  std::visit([&](auto& action) { carryOut(std::move(action), settler(write.id)); }, write.action);
}

void Writer::sendUntilKnown(Request request, const ObjectRef& object, Priority priority, Verdict verdict, Done done) {
  request.discardReply = true;
  transmit(
      std::make_shared<Attempt>(Attempt{std::move(request), object, priority, std::move(verdict), std::move(done)}));
}

void Writer::transmit(const std::shared_ptr<Attempt>& attempt) {
  const auto onResponse = [this, attempt](const kube::Response& response) {
    if (response.ok()) return attempt->done(WriteOutcome::Done, {});
    if (response.outcome == kube::Outcome::Unsent || response.status == 401) {
      client_.loop().after(attempt->nextPause(), [this, attempt] { transmit(attempt); });
    } else if (response.notFound()) {
      attempt->done(WriteOutcome::Obsolete, response.message);
    } else if (response.outcome == kube::Outcome::Lost || response.conflict() || response.status == 422) {
      lookUp(attempt, response);
    } else {
      log::warn("{}: {}", describe(attempt->object), response.message);
      attempt->done(WriteOutcome::Refused, response.message);
    }
  };
  client_.send(attempt->request, onResponse, attempt->priority);
}

void Writer::lookUp(const std::shared_ptr<Attempt>& attempt, const kube::Response& doubtful) {
  constexpr int kMostServerErrors = 3;
  const auto onObject = [this, attempt, doubtful](const kube::Response& response) {
    if (response.notFound()) return attempt->done(WriteOutcome::Obsolete, doubtful.message);
    if (!response.ok()) {
      client_.loop().after(attempt->nextPause(), [this, attempt, doubtful] { lookUp(attempt, doubtful); });
      return;
    }
    Value object;
    try {
      object = response.value();
    } catch (const InputError& error) {
      return attempt->done(WriteOutcome::Refused, error.what());
    }
    if (object["metadata"]["uid"].text() != attempt->object.uid)
      return attempt->done(WriteOutcome::Obsolete, doubtful.message);
    if (const auto outcome = attempt->verdict(object)) return attempt->done(*outcome, doubtful.message);
    // Without the API server's own answer, the request may yet take effect. Only sending it again settles that.
    const bool answered = doubtful.status == 500 ? ++attempt->serverErrors >= kMostServerErrors
                                                 : doubtful.status > 0 && doubtful.status < 500;
    if (answered) {
      log::warn("{}: {}", describe(attempt->object), doubtful.message);
      return attempt->done(WriteOutcome::Refused, doubtful.message);
    }
    client_.loop().after(attempt->nextPause(), [this, attempt] { transmit(attempt); });
  };
  client_.send(Request::get(pathOf(attempt->object)), onObject, Priority::High);
}

void Writer::carryOut(control::Bind bind, Done done) {
  if (hook_ == nullptr || !hook_->concerns(bind)) return postBinding(bind, std::move(done));
  const auto shared = std::make_shared<const control::Bind>(std::move(bind));
  hook_->prepare(*shared, [this, shared, done = std::move(done)](const std::string& refusal) {
    const auto finish = [this, shared, done](WriteOutcome outcome, const std::string& detail) {
      if (outcome != WriteOutcome::Done) hook_->abandoned(*shared);
      done(outcome, detail);
    };
    if (refusal.empty()) return postBinding(*shared, finish);
    finish(WriteOutcome::Refused, refusal);
  });
}

void Writer::postBinding(const control::Bind& bind, Done done) {
  Value binding = Value::object({{"apiVersion", "v1"}, {"kind", "Binding"}});
  Value& metadata = binding.at("metadata");
  metadata.add("name", bind.pod.name);
  metadata.add("uid", bind.pod.uid);
  Value& annotations = metadata.at("annotations");
  annotations.at(dialect::kBoundAtAnnotation) = formatMicroTimestamp(bind.at);
  if (!bind.gpus.empty()) {
    annotations.at(dialect::kGpusAnnotation) =
        joined(bind.gpus, ",", [](int device) { return std::to_string(device); });
  }
  binding.add("target", Value::object({{"kind", "Node"}, {"name", bind.node.view()}}));

  const auto verdict = [node = bind.node](const Value& pod) -> std::optional<WriteOutcome> {
    const std::string_view actual = pod["spec"]["nodeName"].text();
    if (actual == node.view()) return WriteOutcome::Done;
    return !actual.empty() || isTerminating(pod) ? std::optional(WriteOutcome::Obsolete) : std::nullopt;
  };
  sendUntilKnown({.method = kube::Method::Post,
                  .path = pathOf(bind.pod, "binding"),
                  .body = manifest::encodeProtobuf(binding),
                  .contentType = kube::kProtobuf},
                 bind.pod, Priority::Normal, verdict, std::move(done));
}

void Writer::postEviction(const ObjectRef& pod, bool dryRun, Done done) {
  Value options = uidPrecondition(pod);
  if (dryRun) options.at("dryRun").push("All");
  const Value eviction = Value::object({{"apiVersion", "policy/v1"},
                                        {"kind", "Eviction"},
                                        {"metadata", Value::object({{"name", pod.name}})},
                                        {"deleteOptions", std::move(options)}});
  sendUntilKnown(Request::post(pathOf(pod, "eviction"), eviction), pod, Priority::High, isTerminating, std::move(done));
}

void Writer::removePod(const control::Evict& evict, Done done) {
  postEviction(evict.pod, false,
               [this, evict, done = std::move(done)](WriteOutcome outcome, const std::string& detail) {
                 if (outcome != WriteOutcome::Refused || !evict.force) return done(outcome, detail);
                 sendUntilKnown(Request::remove(pathOf(evict.pod), uidPrecondition(evict.pod)), evict.pod,
                                Priority::High, isTerminating, done);
               });
}

void Writer::setJobTracking(const ObjectRef& pod, bool tracked, Done done) {
  const auto verdict = [tracked](const Value& object) { return doneIf(isTrackedByJob(object) == tracked); };
  sendUntilKnown(Request::patch(pathOf(pod), jobTrackingPatch(pod.uid, tracked), kube::kStrategicPatch), pod,
                 Priority::High, verdict, std::move(done));
}

void Writer::carryOut(control::Evict evict, Done done) {
  log::info("evicting {}: {}", describe(evict.pod), evict.message);
  if (!evict.uncounted) return removePod(evict, std::move(done));
  const Done retrackIfRefused = [this, pod = evict.pod, done](WriteOutcome outcome, const std::string& detail) {
    if (outcome != WriteOutcome::Refused) return done(outcome, detail);
    setJobTracking(pod, true,
                   [done, detail](WriteOutcome, const std::string&) { done(WriteOutcome::Refused, detail); });
  };
  const Done removeIfUntracked = [this, evict, retrackIfRefused, done](WriteOutcome outcome,
                                                                       const std::string& detail) {
    if (outcome == WriteOutcome::Done) return removePod(evict, retrackIfRefused);
    done(outcome, "its Job would count the eviction as a failure, since the finalizer cannot be removed: " + detail);
  };
  const Done untrack = [this, pod = evict.pod, removeIfUntracked, done = std::move(done)](WriteOutcome outcome,
                                                                                          const std::string& detail) {
    if (outcome != WriteOutcome::Done) return done(outcome, detail);
    setJobTracking(pod, false, removeIfUntracked);
  };
  if (evict.force) return untrack(WriteOutcome::Done, {});
  postEviction(evict.pod, true, untrack);
}

void Writer::carryOut(control::Suspend suspend, Done done) {
  // Its controller will delete the pods without asking any budget, so one is asked here.
  if (!suspend.guarded.empty()) {
    const ObjectRef pod = std::move(suspend.guarded.back());
    suspend.guarded.pop_back();
    postEviction(pod, true,
                 [this, rest = std::move(suspend), done = std::move(done)](WriteOutcome outcome,
                                                                           const std::string& detail) mutable {
                   if (outcome == WriteOutcome::Refused) return done(outcome, detail);
                   carryOut(std::move(rest), std::move(done));
                 });
    return;
  }
  const ObjectRef& workload = suspend.workload;
  log::info("suspending {}: {}", describe(workload), suspend.message);
  Value patch = dialect::suspensionForEviction(*workload.kind->job, suspend.message);
  patch.at("metadata").at("uid") = workload.uid;
  const auto verdict = [](const Value& object) { return doneIf(dialect::isSuspendedForEviction(object)); };
  sendUntilKnown(Request::patch(pathOf(workload), patch), workload, Priority::High, verdict, std::move(done));
}

void Writer::carryOut(control::Resume resume, Done done) {
  const ObjectRef workload = std::move(resume.workload);
  log::info("resuming {}", describe(workload));
  const Value patch = dialect::guardedResumptionAfterEviction(*workload.kind->job, workload.uid);
  const auto verdict = [](const Value& object) { return doneIf(!dialect::isSuspendedForEviction(object)); };
  sendUntilKnown(Request::patch(pathOf(workload), patch, kube::kJsonPatch), workload, Priority::High, verdict,
                 std::move(done));
}

void Writer::carryOut(control::Nominate nominate, Done done) {
  const ObjectRef pod = std::move(nominate.pod);
  Value patch;
  patch.at("metadata").at("uid") = pod.uid;
  patch.at("status").at("nominatedNodeName") = nominate.node.empty() ? Value() : Value(nominate.node.view());
  const auto verdict = [](const Value& object) { return doneIf(!object["spec"]["nodeName"].text().empty()); };
  sendUntilKnown(Request::patch(pathOf(pod, "status"), patch), pod, Priority::High, verdict, std::move(done));
}

}  // namespace muster::serve
