// The part of Writer that sends each request until its outcome is known.
#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "serve/writer.h"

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

}  // namespace

using control::WriteOutcome;

void Writer::sendAtOnce(Call call) {
  call.request.discardReply = true;
  transmit(std::make_shared<Call>(std::move(call)));
}

void Writer::sendInTurn(Call call) {
  call.showsObject = true;
  call.priority = kube::Priority::Normal;
  const auto handle = std::make_shared<Call>(std::move(call));
  const Handle earlier = std::exchange(latest_[describe(handle->object)], handle);
  if (earlier) {
    earlier->next = handle;
    return;
  }
  waiting_.push_back(handle);
  sendWaiting();
}

void Writer::sendWaiting() {
  // This is half of the client's connections, so that a backlog of these never keeps binds waiting.
  constexpr size_t kMostUnderWay = 128;
  for (; !waiting_.empty() && underWay_ < kMostUnderWay; waiting_.pop_front()) {
    ++underWay_;
    const Handle& call = waiting_.front();
    call->prepare ? call->prepare(call) : transmit(call);
  }
}

void Writer::later(const Handle& call, std::function<void()> again) {
  client_.loop().after(Duration{100} << std::min(call->pauses++, 5), std::move(again));
}

void Writer::transmit(const Handle& call) {
  const auto onResponse = [this, call](const kube::Response& response) {
    if (response.ok()) return call->showsObject ? takeReply(call, response) : finish(call, WriteOutcome::Done, {});
    if (response.outcome == kube::Outcome::Unsent || response.status == 401)
      return later(call, [this, call] { transmit(call); });
    if (response.notFound() && !call->showsObject) return finish(call, WriteOutcome::Obsolete, response.message);
    const bool lost = response.outcome == kube::Outcome::Lost;
    call->doubtful |= lost;
    const bool objectTells = call->showsObject ? watches_.watches(*call->object.kind)
                                               : lost || response.conflict() || response.status == 422;
    objectTells ? lookUp(call, response) : retryOrGiveUp(call, response);
  };
  client_.send(call->request, onResponse, call->priority);
}

void Writer::takeReply(const Handle& call, const kube::Response& response) {
  const control::ObjectRef& ref = call->object;
  manifest::Value object;
  try {
    object = response.value();
  } catch (const Error& error) {
    call->doubtful = true;
    return lookUp(call, {.outcome = kube::Outcome::Lost, .status = 500, .message = error.what()});
  }
  const kube::Method method = call->request.method;
  if (isPastItsEnd(object) || (method == kube::Method::Delete && object["metadata"]["deletionTimestamp"].isNull())) {
    watches_.takeRemoval(ref);
    return finish(call, WriteOutcome::Done, {});
  }
  // A custom resource's status takes a patch whatever uid it names.
  const bool replaced = hasOtherUid(object, ref);
  watches_.take(*ref.kind, std::move(object));
  finish(call, replaced ? WriteOutcome::Obsolete : WriteOutcome::Done, {});
}

void Writer::lookUp(const Handle& call, const kube::Response& failure) {
  const auto onObject = [this, call, failure](const kube::Response& response) {
    if (response.notFound()) return judge(call, failure, {});
    // A bind or an eviction must not be given up while it may have happened.
    if (response.status == 403 && call->showsObject) return retryOrGiveUp(call, failure);
    if (!response.ok()) return later(call, [this, call, failure] { lookUp(call, failure); });
    manifest::Value object;
    try {
      object = response.value();
    } catch (const Error& error) {
      return finish(call, WriteOutcome::Refused, error.what());
    }
    judge(call, failure, std::move(object));
  };
  client_.send(kube::Request::get(pathOf(call->object)), onObject, kube::Priority::High);
}

void Writer::judge(const Handle& call, const kube::Response& failure, manifest::Value object) {
  const bool gone = object.isNull();
  const std::optional<WriteOutcome> outcome =
      !gone && hasOtherUid(object, call->object) ? WriteOutcome::Obsolete : call->verdict(object, call->doubtful);
  if (call->showsObject)
    gone ? watches_.takeRemoval(call->object) : watches_.take(*call->object.kind, std::move(object));
  outcome ? finish(call, *outcome, failure.message) : retryOrGiveUp(call, failure);
}

// Without the API server's own answer, the request may yet take effect. Only sending it again settles that.
void Writer::retryOrGiveUp(const Handle& call, const kube::Response& failure) {
  constexpr int kMostServerErrors = 3;
  if (failure.conflict() && call->showsObject) return finish(call, WriteOutcome::Obsolete, failure.message);
  if (failure.status == 500 ? ++call->serverErrors < kMostServerErrors : failure.status == 0 || failure.status > 500)
    return later(call, [this, call] { transmit(call); });
  log::warn("{}: {}", describe(call->object), failure.message);
  finish(call, WriteOutcome::Refused, failure.message);
}

void Writer::finish(const Handle& call, WriteOutcome outcome, const std::string& detail) {
  if (!call->showsObject) return call->done(outcome, detail);
  --underWay_;
  if (call->next) {
    waiting_.push_front(std::move(call->next));
  } else {
    latest_.erase(describe(call->object));
  }
  call->done(outcome, detail);
  sendWaiting();
}

}  // namespace muster::serve
