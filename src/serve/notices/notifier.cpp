#include "serve/notices/notifier.h"

#include <algorithm>

#include "base/log.h"
#include "base/sha256.h"
#include "manifest/json.h"
#include "serve/notices/body.h"

namespace muster::serve {
namespace {

using dialect::Notice;
using manifest::Value;

constexpr size_t kMostKept = 10'000;
constexpr int kMostEventsUnderWay = 1000;

// This is text, so that a courier's thread may hold it.
std::string referenceTo(const Notice& notice) {
  return manifest::toJson(Value::object({{"apiVersion", notice.apiVersion.view()},
                                         {"kind", notice.kind.view()},
                                         {"namespace", notice.namespaceName.view()},
                                         {"name", notice.name.view()},
                                         {"uid", notice.uid.view()}}));
}

}  // namespace

Notifier::Notifier(kube::Client& client, std::vector<Destination> allowed)
    : client_(client), allowed_(std::move(allowed)) {}

void Notifier::take(const Notice& notice) {
  if (sentUntil_) return send(notice);
  kept_.emplace(notice.at, notice);
  if (kept_.size() > kMostKept) kept_.erase(kept_.begin());
}

void Notifier::lead(Time sentUntil) {
  sentUntil_ = sentUntil == kNever ? watchingSince_ : sentUntil;
  for (const auto& [at, notice] : std::exchange(kept_, {})) send(notice);
}

bool Notifier::idle() const {
  return std::ranges::all_of(couriers_, [](const auto& entry) { return entry.second.idle(); });
}

void Notifier::send(const Notice& notice) {
  if (notice.at <= sentUntil_.value_or(kNever)) return;
  const std::optional<Destination> destination = Destination::parse(notice.url);
  const auto entry =
      std::ranges::find_if(allowed_, [&](const Destination& it) { return destination && it.covers(*destination); });
  if (destination && entry != allowed_.end()) {
    if (notice.type != Notice::Type::Requested) post(notice, *destination, entry - allowed_.begin());
    return;
  }
  // An Event expires, and the job may have waited for longer than that.
  if (notice.type != Notice::Type::Requested && notice.type != Notice::Type::Started) return;
  complain(referenceTo(notice), "NoticeRefused",
           destination ? fmt::format("No notice is sent: muster.dev/notify names a destination at {} that is not "
                                     "allowed. An administrator allows one with serve's --notify-allow",
                                     destination->origin())
                       : "No notice is sent: muster.dev/notify must be a plain http or https URL, with no user in it");
}

void Notifier::post(const Notice& notice, const Destination& destination, size_t entry) {
  const Value body = noticeBody(notice);
  const auto onFailure = [this, job = referenceTo(notice), origin = destination.origin(),
                          event = std::string(body["event"].text())](const std::string& problem) {
    const std::string message = fmt::format("The notice \"{}\" did not reach {}: {}", event, origin, problem);
    client_.loop().post([this, job, message] { complain(job, "NoticeFailed", message); });
  };
  Courier& courier = couriers_.try_emplace(entry, Courier::Limits()).first->second;
  if (!courier.send({destination.url(), manifest::toJson(body), onFailure})) onFailure("too many notices wait for it");
}

// The Event's name follows from what it says, so saying it again adds no second one.
void Notifier::complain(const std::string& reference, std::string_view reason, const std::string& message) {
  if (eventsUnderWay_ >= kMostEventsUnderWay) return;
  const Value job = manifest::parseJson(reference);
  const std::string_view space = job["namespace"].text();
  log::warn("{} {}/{}: {}", job["kind"].text(), space, job["name"].text(), message);
  const std::string now = formatTimestamp(wallClock());
  const std::string name = fmt::format("muster-notice.{:.24}", sha256Hex(reference + message));
  const Value event = Value::object({{"metadata", Value::object({{"name", name}})},
                                     {"involvedObject", job},
                                     {"type", "Warning"},
                                     {"reason", reason},
                                     {"message", message},
                                     {"source", Value::object({{"component", "muster"}})},
                                     {"firstTimestamp", now},
                                     {"lastTimestamp", now},
                                     {"count", 1}});
  ++eventsUnderWay_;
  client_.send(
      kube::Request::post(kube::Resource{"v1", "Event", "events"}.path(space), event),
      [this](const kube::Response& /*response*/) { --eventsUnderWay_; }, kube::Priority::Low);
}

}  // namespace muster::serve
