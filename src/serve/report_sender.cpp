#include "serve/report_sender.h"

#include <algorithm>

#include "base/log.h"
#include "manifest/protobuf.h"

namespace muster::serve {

using kube::Request;
using manifest::Value;

Time ReportSender::pump(Time now, bool writesWaiting) {
  // An event costs the API server about as much as a bind.
  constexpr size_t kWindow = 128;
  constexpr size_t kWindowBesideWrites = 2;
  now_ = now;
  if (now < pausedUntil_) return pausedUntil_;
  const size_t window = writesWaiting ? kWindowBesideWrites : kWindow;
  if (inFlight_ < window && controller_.nextReport() <= now) {
    for (control::Report& report : controller_.takeReports(now, window - inFlight_)) {
      Request request = std::visit([this](const auto& each) { return requestFor(each); }, report);
      request.discardReply = true;
      ++inFlight_;
      client_.send(
          std::move(request),
          [this, sent = std::move(report)](const kube::Response& response) { onResponse(sent, response); },
          kube::Priority::Low);
    }
  }
  return inFlight_ < window ? controller_.nextReport() : kNever;
}

void ReportSender::onResponse(const control::Report& report, const kube::Response& response) {
  --inFlight_;
  onChange_();
  if (response.ok() || response.notFound()) return;
  const bool unsent = response.outcome == kube::Outcome::Unsent;
  if (unsent) pausedUntil_ = now_ + kSecond;
  // The event may have been the first of its series.
  if (std::holds_alternative<control::Event>(report)) warnings_.clear();
  // An event that may have arrived is not worth a duplicate.
  if (unsent || !std::holds_alternative<control::Event>(report)) controller_.reportFailed(report);
  if (response.conflict() || now_ < quietUntil_) return;
  quietUntil_ = now_ + kMinute;
  log::warn("cannot write an event or status (said at most once a minute): {}", response.message);
}

Request ReportSender::repeat(SentWarning& sent) const {
  sent.at = now_;
  ++sent.count;
  const Value series = Value::object({{"count", sent.count}, {"lastObservedTime", formatMicroTimestamp(now_)}});
  return Request::patch(
      sent.path, Value::object({{"count", sent.count}, {"lastTimestamp", formatTimestamp(now_)}, {"series", series}}));
}

Request ReportSender::requestFor(const control::Event& event) {
  constexpr size_t kLongestNamePrefix = 200;
  constexpr size_t kMostWarnings = 4096;
  // The API server keeps an event for an hour by default.
  constexpr Duration kLongestGapInSeries = 10 * kMinute;
  const control::ObjectRef& object = event.object;
  const size_t key = event.warning ? std::hash<std::string>{}(object.uid + event.reason + event.message) : 0;
  if (const auto sent = warnings_.find(key); sent != warnings_.end() && now_ - sent->second.at < kLongestGapInSeries)
    return repeat(sent->second);
  lastEventId_ = std::max(lastEventId_ + 1, static_cast<uint64_t>(now_) * 1'000'000);
  std::string_view prefix = std::string_view(object.name).substr(0, kLongestNamePrefix);
  prefix = prefix.substr(0, prefix.find_last_not_of(".-") + 1);
  const std::string time = formatTimestamp(now_);

  Value body = Value::object({{"apiVersion", "v1"}, {"kind", "Event"}});
  body.at("metadata").add("name", fmt::format("{}.{:x}", prefix, lastEventId_));
  Value& involved = body.at("involvedObject");
  involved.add("apiVersion", watches_.resourceOf(*object.kind).apiVersion);
  involved.add("kind", object.kind->name);
  involved.add("namespace", object.namespaceName.view());
  involved.add("name", object.name);
  involved.add("uid", object.uid);
  body.add("type", event.warning ? "Warning" : "Normal");
  body.add("reason", event.reason);
  body.add("message", event.message);
  body.at("source").add("component", "muster");
  body.add("reportingComponent", "muster");
  body.add("firstTimestamp", time);
  body.add("lastTimestamp", time);
  body.add("count", 1);
  const kube::Resource events{"v1", "Event", "events"};
  const std::string_view space = object.namespaceName.empty() ? "default" : object.namespaceName.view();
  if (warnings_.size() >= kMostWarnings) warnings_.clear();
  if (event.warning && !object.uid.empty())
    warnings_[key] = {.path = events.path(space, body["metadata"]["name"].text()), .at = now_};
  return {.method = kube::Method::Post,
          .path = events.path(space),
          .body = manifest::encodeProtobuf(body),
          .contentType = kube::kProtobuf};
}

Request ReportSender::requestFor(const control::MarkUnschedulable& mark) const {
  Value condition = Value::object(
      {{"type", "PodScheduled"}, {"status", "False"}, {"reason", mark.reason}, {"message", mark.message}});
  if (mark.transition) condition.add("lastTransitionTime", formatTimestamp(now_));
  Value patch;
  // Without the version, this could overtake the pod's bind and mark a running pod.
  patch.at("metadata").at("resourceVersion") = mark.resourceVersion;
  patch.at("status").at("conditions").push(std::move(condition));
  return Request::patch(kube::resources::pods().path(mark.pod.namespaceName.view(), mark.pod.name, "status"), patch,
                        kube::kStrategicPatch);
}

Request ReportSender::requestFor(const control::PatchStatus& status) const {
  const control::ObjectRef& object = status.object;
  return Request::patch(watches_.resourceOf(*object.kind)
                            .path(object.namespaceName.view(), object.name, status.subresource ? "status" : ""),
                        status.patch);
}

}  // namespace muster::serve
