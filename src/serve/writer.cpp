// The part of Writer that says which requests carry out each write, and how to tell whether they took effect.
#include "serve/writer.h"

#include <algorithm>

#include "base/log.h"
#include "base/strings.h"
#include "dialect/kueue/conversion.h"
#include "dialect/kueue/pod_handover.h"
#include "manifest/json.h"
#include "manifest/protobuf.h"

namespace muster::serve {
namespace {

using control::ObjectRef;
using control::WriteOutcome;
using kube::Request;
using manifest::Value;

// The Job controller counts only the failures of pods that carry this, and itself takes it off the pods that it
// deletes.
constexpr std::string_view kJobTrackingFinalizer = "batch.kubernetes.io/job-tracking";

Value uidPrecondition(const ObjectRef& object) {
  return Value::object({{"preconditions", Value::object({{"uid", object.uid}})}});
}

Value patchFor(const ObjectRef& object) { return Value::object({{"metadata", Value::object({{"uid", object.uid}})}}); }

bool isTerminating(const Value& object) { return !object["metadata"]["deletionTimestamp"].isNull(); }

bool isTrackedByJob(const Value& pod) {
  return std::ranges::count(pod["metadata"]["finalizers"].items(), Value(kJobTrackingFinalizer)) > 0;
}

bool showsPatch(const Value& object, const Value& patch) {
  Value patched = object;
  manifest::applyMergePatch(patched, patch);
  patched.at("metadata").at("resourceVersion") = object["metadata"]["resourceVersion"];
  return patched == object;
}

// The verdict on a write that is done if the object passes the test, whoever made it so.
template <typename Test>
auto doneIf(Test test) {
  return [test](const Value& object, bool /*doubtful*/) -> std::optional<WriteOutcome> {
    if (object.isNull()) return WriteOutcome::Obsolete;
    return test(object) ? std::optional(WriteOutcome::Done) : std::nullopt;
  };
}

// For a cluster whose CRDs are older than the version that the reconcilers write.
Value inServedVersion(Value body, const kube::Resource& resource) {
  if (resource.apiVersion != dialect::kueue::kV1beta1) return body;
  body.at("kind") = resource.kind;
  return dialect::kueue::toV1beta1(std::move(body));
}

}  // namespace

std::string Writer::pathOf(const ObjectRef& object, std::string_view subresource) const {
  return watches_.resourceOf(*object.kind).path(object.namespaceName.view(), object.name, subresource);
}

void Writer::send(control::Bind bind, BindHook& hook, Done done) {
  if (!hook.concerns(bind)) return postBinding(bind, std::move(done));
  const auto shared = std::make_shared<const control::Bind>(std::move(bind));
  hook.prepare(*shared, [this, &hook, shared, done = std::move(done)](const std::string& refusal) {
    const auto conclude = [&hook, shared, done](WriteOutcome outcome, const std::string& detail) {
      if (outcome != WriteOutcome::Done) hook.abandoned(*shared);
      done(outcome, detail);
    };
    if (refusal.empty()) return postBinding(*shared, conclude);
    conclude(WriteOutcome::Refused, refusal);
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
  if (bind.unrecorded) metadata.erase("annotations");
  binding.add("target", Value::object({{"kind", "Node"}, {"name", bind.node.view()}}));

  const auto verdict = [node = bind.node](const Value& pod, bool /*doubtful*/) -> std::optional<WriteOutcome> {
    const std::string_view actual = pod["spec"]["nodeName"].text();
    if (actual == node.view()) return WriteOutcome::Done;
    return pod.isNull() || !actual.empty() || isTerminating(pod) ? std::optional(WriteOutcome::Obsolete) : std::nullopt;
  };
  sendAtOnce({{.method = kube::Method::Post,
               .path = pathOf(bind.pod, "binding"),
               .body = manifest::encodeProtobuf(binding),
               .contentType = kube::kProtobuf},
              bind.pod,
              verdict,
              std::move(done),
              kube::Priority::Normal});
}

void Writer::postEviction(const ObjectRef& pod, Value options, Done done) {
  const Value eviction = Value::object({{"apiVersion", "policy/v1"},
                                        {"kind", "Eviction"},
                                        {"metadata", Value::object({{"name", pod.name}})},
                                        {"deleteOptions", std::move(options)}});
  sendAtOnce({Request::post(pathOf(pod, "eviction"), eviction), pod, doneIf(isTerminating), std::move(done)});
}

void Writer::rehearseEviction(const ObjectRef& pod, Done done) {
  Value options = uidPrecondition(pod);
  options.at("dryRun").push("All");
  postEviction(pod, std::move(options), std::move(done));
}

// A finalizer may keep the pod in sight, and its owner then waits for it to have ended.
void Writer::abandonPod(const ObjectRef& pod, Done done) {
  const Done markFailed = [this, pod, done = std::move(done)](WriteOutcome outcome, const std::string& detail) {
    if (outcome != WriteOutcome::Done) return done(outcome, detail);
    Value patch = patchFor(pod);
    patch.add("status", Value::object({{"phase", "Failed"}, {"reason", "NodeLost"}}));
    const auto verdict = doneIf([](const Value& object) { return object["status"]["phase"] == "Failed"; });
    sendAtOnce({Request::patch(pathOf(pod, "status"), patch), pod, verdict,
                [done](WriteOutcome marked, const std::string& why) {
                  done(marked == WriteOutcome::Obsolete ? WriteOutcome::Done : marked, why);
                }});
  };
  Value options = uidPrecondition(pod);
  options.add("gracePeriodSeconds", 0);
  const auto verdict =
      doneIf([](const Value& object) { return object["metadata"]["deletionGracePeriodSeconds"] == 0; });
  sendAtOnce({Request::remove(pathOf(pod), options), pod, verdict, markFailed});
}

void Writer::removePod(const control::Evict& evict, Done done) {
  if (evict.abandoned) return abandonPod(evict.pod, std::move(done));
  const Done deleteIfRefused = [this, evict, done = std::move(done)](WriteOutcome outcome, const std::string& detail) {
    if (outcome != WriteOutcome::Refused || !evict.force) return done(outcome, detail);
    sendAtOnce(
        {Request::remove(pathOf(evict.pod), uidPrecondition(evict.pod)), evict.pod, doneIf(isTerminating), done});
  };
  postEviction(evict.pod, uidPrecondition(evict.pod), deleteIfRefused);
}

void Writer::releaseFromJob(const ObjectRef& pod, Done done) {
  Value patch = patchFor(pod);
  patch.at("metadata").at("$deleteFromPrimitiveList/finalizers").push(kJobTrackingFinalizer);
  sendAtOnce({Request::patch(pathOf(pod), patch, kube::kStrategicPatch), pod, doneIf(std::not_fn(isTrackedByJob)),
              std::move(done)});
}

void Writer::returnToJob(const ObjectRef& pod, Done done) {
  Value patch = patchFor(pod);
  patch.at("metadata").at("finalizers").push(kJobTrackingFinalizer);
  sendAtOnce({Request::patch(pathOf(pod), patch, kube::kStrategicPatch), pod, doneIf(isTrackedByJob), std::move(done)});
}

void Writer::send(control::Evict evict, Done done) {
  log::info("evicting {}: {}", describe(evict.pod), evict.message);
  if (!evict.uncounted) return removePod(evict, std::move(done));
  const Done retrackIfRefused = [this, pod = evict.pod, done](WriteOutcome outcome, const std::string& detail) {
    if (outcome != WriteOutcome::Refused) return done(outcome, detail);
    returnToJob(pod, [done, detail](WriteOutcome, const std::string&) { done(WriteOutcome::Refused, detail); });
  };
  const Done removeIfUntracked = [this, evict, retrackIfRefused, done](WriteOutcome outcome,
                                                                       const std::string& detail) {
    if (outcome == WriteOutcome::Done) return removePod(evict, retrackIfRefused);
    done(outcome, "its Job would count the eviction as a failure, since the finalizer cannot be removed: " + detail);
  };
  const Done untrack = [this, pod = evict.pod, removeIfUntracked, done = std::move(done)](WriteOutcome outcome,
                                                                                          const std::string& detail) {
    if (outcome != WriteOutcome::Done) return done(outcome, detail);
    releaseFromJob(pod, removeIfUntracked);
  };
  if (evict.force) return untrack(WriteOutcome::Done, {});
  rehearseEviction(evict.pod, untrack);
}

void Writer::send(control::Suspend suspend, Done done) {
  // Its controller will delete the pods without asking any budget, so one is asked here.
  if (!suspend.guarded.empty()) {
    const ObjectRef pod = std::move(suspend.guarded.back());
    suspend.guarded.pop_back();
    rehearseEviction(pod, [this, rest = std::move(suspend), done = std::move(done)](WriteOutcome outcome,
                                                                                    const std::string& detail) mutable {
      if (outcome == WriteOutcome::Refused) return done(outcome, detail);
      send(std::move(rest), std::move(done));
    });
    return;
  }
  const ObjectRef& workload = suspend.workload;
  log::info("suspending {}: {}", describe(workload), suspend.message);
  Value patch = dialect::suspensionForEviction(*workload.kind->job, suspend.message);
  patch.at("metadata").at("uid") = workload.uid;
  const auto verdict = doneIf(dialect::isSuspendedForEviction);
  sendAtOnce({Request::patch(pathOf(workload), patch), workload, verdict, std::move(done)});
}

void Writer::send(const control::Resume& resume, Done done) {
  const ObjectRef& workload = resume.workload;
  log::info("resuming {}", describe(workload));
  const Value patch = dialect::guardedResumptionAfterEviction(*workload.kind->job, workload.uid, resume.leftToQueue);
  const auto verdict = doneIf(std::not_fn(dialect::isSuspendedForEviction));
  sendAtOnce({Request::patch(pathOf(workload), patch, kube::kJsonPatch), workload, verdict, std::move(done)});
}

void Writer::send(const control::Nominate& nominate, Done done) {
  const ObjectRef& pod = nominate.pod;
  Value patch = patchFor(pod);
  patch.at("status").at("nominatedNodeName") = nominate.node.empty() ? Value() : Value(nominate.node.view());
  const auto verdict = doneIf([](const Value& object) { return !object["spec"]["nodeName"].text().empty(); });
  sendAtOnce({Request::patch(pathOf(pod, "status"), patch), pod, verdict, std::move(done)});
}

Request Writer::requestFor(const control::Create& create) const {
  const kube::Resource resource = watches_.resourceOf(*create.object.kind);
  // A Job is a user's template, and a field in it that the server does not know must not vanish.
  const std::string path = kube::withQuery(resource.path(create.object.namespaceName.view()), "fieldValidation",
                                           resource.kind == "Job" ? "Strict" : "");
  if (create.body["apiVersion"].text() == resource.apiVersion) return Request::post(path, create.body);
  Value body = inServedVersion(create.body, resource);
  body.at("apiVersion") = resource.apiVersion;
  return Request::post(path, body);
}

void Writer::send(control::Create create, Done done) {
  const auto verdict = [](const Value& object, bool doubtful) -> std::optional<WriteOutcome> {
    if (object.isNull()) return std::nullopt;
    return doubtful ? WriteOutcome::Done : WriteOutcome::Obsolete;
  };
  Call call{{}, create.object, verdict, std::move(done)};
  // The API server chooses the uid.
  call.object.uid.clear();
  if (dialect::kueue::lonePodOf(create.body).empty()) {
    call.request = requestFor(create);
  } else {
    call.prepare = [this, shared = std::make_shared<control::Create>(std::move(create))](const Handle& due) {
      completeFromPod(due, shared);
    };
  }
  sendInTurn(std::move(call));
}

// Pods are watched in part, and a lone pod's Workload must hold its containers whole.
void Writer::completeFromPod(const Handle& call, const std::shared_ptr<control::Create>& create) {
  const auto onPod = [this, call, create](const kube::Response& response) {
    if (!response.ok() && !response.notFound() && response.status != 403)
      return later(call, [this, call, create] { completeFromPod(call, create); });
    if (response.ok()) dialect::kueue::copyComparedFields(response.value(), create->body);
    call->request = requestFor(*create);
    transmit(call);
  };
  const std::string_view pod = dialect::kueue::lonePodOf(create->body);
  client_.send(Request::get(kube::resources::pods().path(create->object.namespaceName.view(), pod)), onPod);
}

void Writer::send(control::Patch patch, Done done) {
  const ObjectRef& ref = patch.object;
  Value body = inServedVersion(patch.patch, watches_.resourceOf(*ref.kind));
  if (!ref.uid.empty()) body.at("metadata").at("uid") = ref.uid;
  Request request = Request::patch(pathOf(ref, patch.status ? "status" : ""), body,
                                   patch.strategic ? kube::kStrategicPatch : kube::kMergePatch);
  auto verdict = [wanted = std::move(patch.patch)](const Value& object, bool doubtful) -> std::optional<WriteOutcome> {
    if (object.isNull()) return WriteOutcome::Obsolete;
    return doubtful && showsPatch(object, wanted) ? std::optional(WriteOutcome::Done) : std::nullopt;
  };
  sendInTurn({std::move(request), ref, std::move(verdict), std::move(done)});
}

void Writer::send(const control::Delete& removal, Done done) {
  const ObjectRef& ref = removal.object;
  Value options = ref.uid.empty() ? Value() : uidPrecondition(ref);
  options.at("propagationPolicy") = removal.foreground ? "Foreground" : "Background";
  const auto verdict = [](const Value& object, bool doubtful) -> std::optional<WriteOutcome> {
    if (doubtful && (object.isNull() || isTerminating(object))) return WriteOutcome::Done;
    return object.isNull() ? std::optional(WriteOutcome::Obsolete) : std::nullopt;
  };
  sendInTurn({Request::remove(pathOf(ref), options), ref, verdict, std::move(done)});
}

}  // namespace muster::serve
