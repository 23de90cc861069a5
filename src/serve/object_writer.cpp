#include "serve/object_writer.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "dialect/kueue/conversion.h"
#include "dialect/kueue/pod_handover.h"
#include "manifest/json.h"

namespace muster::serve {
namespace {

// The reply to a write that completes a deletion still holds the object.
bool isPastItsEnd(const manifest::Value& object) {
  const manifest::Value& metadata = object["metadata"];
  return !metadata["deletionTimestamp"].isNull() && metadata["finalizers"].items().empty() &&
         metadata["deletionGracePeriodSeconds"].integer() == 0;
}

bool hasOtherUid(const manifest::Value& object, const control::ObjectRef& ref) {
  return !ref.uid.empty() && object["metadata"]["uid"].text() != ref.uid;
}

bool showsEffect(const ObjectWriter::Action& action, const manifest::Value& object) {
  if (std::holds_alternative<control::Delete>(action)) return !object["metadata"]["deletionTimestamp"].isNull();
  const auto* patch = std::get_if<control::Patch>(&action);
  if (patch == nullptr) return true;
  manifest::Value patched = object;
  manifest::applyMergePatch(patched, patch->patch);
  patched.at("metadata").at("resourceVersion") = object["metadata"]["resourceVersion"];
  return patched == object;
}

// For a cluster whose CRDs are older than the version that the reconcilers write.
manifest::Value inServedVersion(manifest::Value body, const kube::Resource& resource) {
  if (resource.apiVersion != dialect::kueue::kV1beta1) return body;
  body.at("kind") = resource.kind;
  return dialect::kueue::toV1beta1(std::move(body));
}

}  // namespace

struct ObjectWriter::Call {
  Action action;
  Done done;
  std::string key;
  // The next write to the same object.
  Handle next;
  int pauses = 0;
  int serverErrors = 0;
  // Some transmission may have taken effect.
  bool doubtful = false;

  const control::ObjectRef& object() const {
    return std::visit([](const auto& each) -> const control::ObjectRef& { return each.object; }, action);
  }
  bool creates() const { return std::holds_alternative<control::Create>(action); }
  bool deletes() const { return std::holds_alternative<control::Delete>(action); }
  Duration nextPause() { return Duration{100} << std::min(pauses++, 5); }
};

void ObjectWriter::send(Action action, Done done) {
  const auto call = std::make_shared<Call>(Call{std::move(action), std::move(done)});
  call->key = describe(call->object());
  if (const Handle earlier = std::exchange(latest_[call->key], call)) {
    earlier->next = call;
    return;
  }
  waiting_.push_back(call);
  sendWaiting();
}

void ObjectWriter::sendWaiting() {
  // Half of the client's connections, so that a backlog of these never keeps binds waiting.
  constexpr size_t kMostUnderWay = 128;
  for (; !waiting_.empty() && underWay_ < kMostUnderWay; waiting_.pop_front()) {
    ++underWay_;
    completeAndTransmit(waiting_.front());
  }
}

kube::Request ObjectWriter::requestFor(const control::Create& create) const {
  const kube::Resource resource = watches_.resourceOf(*create.object.kind);
  // A Job is a user's template, and a field in it that the server does not know must not vanish.
  const std::string path = kube::withQuery(resource.path(create.object.namespaceName.view()), "fieldValidation",
                                           resource.kind == "Job" ? "Strict" : "");
  if (create.body["apiVersion"].text() == resource.apiVersion) return kube::Request::post(path, create.body);
  manifest::Value body = inServedVersion(create.body, resource);
  body.at("apiVersion") = resource.apiVersion;
  return kube::Request::post(path, body);
}

kube::Request ObjectWriter::requestFor(const control::Patch& patch) const {
  const control::ObjectRef& ref = patch.object;
  const kube::Resource resource = watches_.resourceOf(*ref.kind);
  manifest::Value body = inServedVersion(patch.patch, resource);
  if (!ref.uid.empty()) body.at("metadata").at("uid") = ref.uid;
  return kube::Request::patch(resource.path(ref.namespaceName.view(), ref.name, patch.status ? "status" : ""), body,
                              patch.strategic ? kube::kStrategicPatch : kube::kMergePatch);
}

kube::Request ObjectWriter::requestFor(const control::Delete& removal) const {
  const control::ObjectRef& ref = removal.object;
  manifest::Value options;
  options.at("propagationPolicy") = removal.foreground ? "Foreground" : "Background";
  if (!ref.uid.empty()) options.at("preconditions").at("uid") = ref.uid;
  return kube::Request::remove(watches_.resourceOf(*ref.kind).path(ref.namespaceName.view(), ref.name), options);
}

// Pods are watched in part, and a lone pod's Workload must hold its containers whole.
void ObjectWriter::completeAndTransmit(const Handle& call) {
  auto* create = std::get_if<control::Create>(&call->action);
  const std::string_view pod = create != nullptr ? dialect::kueue::lonePodOf(create->body) : "";
  if (pod.empty()) return transmit(call);
  const auto onPod = [this, call, create](const kube::Response& response) {
    if (!response.ok() && !response.notFound() && response.status != 403) {
      client_.loop().after(call->nextPause(), [this, call] { completeAndTransmit(call); });
      return;
    }
    if (response.ok()) dialect::kueue::copyComparedFields(response.value(), create->body);
    transmit(call);
  };
  client_.send(kube::Request::get(kube::resources::pods().path(create->object.namespaceName.view(), pod)), onPod);
}

void ObjectWriter::transmit(const Handle& call) {
  const auto onResponse = [this, call](const kube::Response& response) {
    if (response.ok()) return takeReply(call, response);
    if (response.outcome == kube::Outcome::Unsent || response.status == 401) {
      client_.loop().after(call->nextPause(), [this, call] { transmit(call); });
      return;
    }
    call->doubtful |= response.outcome == kube::Outcome::Lost;
    watches_.watches(*call->object().kind) ? lookUp(call, response) : judgeFailure(call, response);
  };
  client_.send(std::visit([this](const auto& each) { return requestFor(each); }, call->action), onResponse);
}

void ObjectWriter::takeReply(const Handle& call, const kube::Response& response) {
  const control::ObjectRef& ref = call->object();
  manifest::Value object;
  try {
    object = response.value();
  } catch (const Error& error) {
    call->doubtful = true;
    return lookUp(call, {.outcome = kube::Outcome::Lost, .status = 500, .message = error.what()});
  }
  if (isPastItsEnd(object) || (call->deletes() && object["metadata"]["deletionTimestamp"].isNull())) {
    watches_.takeRemoval(ref);
    return finish(call, control::WriteOutcome::Done, {});
  }
  // A custom resource's status takes a patch whatever uid it names.
  const bool replaced = !call->creates() && hasOtherUid(object, ref);
  watches_.take(*ref.kind, std::move(object));
  finish(call, replaced ? control::WriteOutcome::Obsolete : control::WriteOutcome::Done, {});
}

void ObjectWriter::lookUp(const Handle& call, const kube::Response& failure) {
  const auto onObject = [this, call, failure](const kube::Response& response) {
    using control::WriteOutcome;
    const control::ObjectRef& ref = call->object();
    if (response.notFound() && !call->creates()) {
      watches_.takeRemoval(ref);
      return finish(call, call->deletes() && call->doubtful ? WriteOutcome::Done : WriteOutcome::Obsolete,
                    failure.message);
    }
    if (response.notFound() || response.status == 403) return judgeFailure(call, failure);
    manifest::Value object;
    try {
      object = response.value();
    } catch (const Error&) {
      client_.loop().after(call->nextPause(), [this, call, failure] { lookUp(call, failure); });
      return;
    }
    const bool replaced = call->creates() ? !call->doubtful : hasOtherUid(object, ref);
    const bool done = call->doubtful && showsEffect(call->action, object);
    watches_.take(*ref.kind, std::move(object));
    if (replaced || done) return finish(call, replaced ? WriteOutcome::Obsolete : WriteOutcome::Done, failure.message);
    judgeFailure(call, failure);
  };
  const control::ObjectRef& ref = call->object();
  client_.send(kube::Request::get(watches_.resourceOf(*ref.kind).path(ref.namespaceName.view(), ref.name)), onObject,
               kube::Priority::High);
}

// Without the API server's own answer, the request may yet take effect. Only sending it again settles that.
void ObjectWriter::judgeFailure(const Handle& call, const kube::Response& failure) {
  constexpr int kMostServerErrors = 3;
  if (failure.conflict()) return finish(call, control::WriteOutcome::Obsolete, failure.message);
  if (failure.status == 500 ? ++call->serverErrors < kMostServerErrors : failure.status == 0 || failure.status > 500) {
    client_.loop().after(call->nextPause(), [this, call] { transmit(call); });
    return;
  }
  log::warn("{}: {}", call->key, failure.message);
  finish(call, control::WriteOutcome::Refused, failure.message);
}

void ObjectWriter::finish(const Handle& call, control::WriteOutcome outcome, const std::string& detail) {
  --underWay_;
  if (call->next) {
    waiting_.push_front(std::move(call->next));
  } else {
    latest_.erase(call->key);
  }
  call->done(outcome, detail);
  sendWaiting();
}

}  // namespace muster::serve
