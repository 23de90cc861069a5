#include "kube/watch_stream.h"

#include "base/error.h"
#include "kube/page.h"
#include "manifest/json.h"
#include "manifest/protobuf.h"

namespace muster::kube {
namespace {

WatchEvent::Type eventTypeOf(std::string_view word) {
  if (word == "ADDED" || word == "MODIFIED") return WatchEvent::Type::Changed;
  if (word == "DELETED") return WatchEvent::Type::Deleted;
  if (word == "BOOKMARK") return WatchEvent::Type::Bookmark;
  if (word == "ERROR") return WatchEvent::Type::Failure;
  fail("its type is unknown");
}

}  // namespace

std::optional<WatchEvent> WatchStream::take(std::string_view& bytes) {
  try {
    std::optional<WatchEvent> event = encoding_ == Encoding::Json ? takeLine(bytes) : takeProtobuf(bytes);
    if (event && event->type != WatchEvent::Type::Failure && event->version.empty()) fail("it has no resourceVersion");
    return event;
  } catch (const Error& error) {
    return WatchEvent{.problem = error.what()};
  }
}

std::optional<WatchEvent> WatchStream::takeLine(std::string_view& bytes) {
  for (size_t end = bytes.find('\n'); end != std::string_view::npos; end = bytes.find('\n')) {
    const std::string_view line = bytes.substr(0, end);
    bytes.remove_prefix(end + 1);
    const bool endsLongLine = std::exchange(discarding_, false);
    if (endsLongLine || line.empty()) continue;
    manifest::Value event = manifest::parseJson(line);
    manifest::Value object = std::move(event.at("object"));
    return eventOf(event["type"].text(), std::move(object));
  }
  if (discarding_) bytes = {};
  if (bytes.size() <= kMaxFrameBytes) return std::nullopt;
  discarding_ = true;
  fail("it is longer than {} MiB", kMaxFrameBytes >> 20);
}

std::optional<WatchEvent> WatchStream::takeProtobuf(std::string_view& bytes) {
  if (discarding_) bytes = {};
  if (frameIsTooLong(bytes)) {
    discarding_ = true;
    fail("it is longer than {} MiB", kMaxFrameBytes >> 20);
  }
  const std::optional<Frame> frame = takeFrame(bytes);
  if (!frame) return std::nullopt;
  if (encoding_ == Encoding::Protobuf || frame->type == "ERROR")
    return eventOf(frame->type, manifest::decodeProtobuf(frame->object));
  const std::string_view message = withoutEnvelope(frame->object);
  return WatchEvent{
      .type = eventTypeOf(frame->type), .version = std::string(resourceVersionOf(message)), .message = message};
}

WatchEvent WatchStream::eventOf(std::string_view type, manifest::Value object) const {
  WatchEvent event{.type = eventTypeOf(type)};
  if (event.type == WatchEvent::Type::Failure) {
    event.status = static_cast<int>(object["code"].integer());
    event.problem = object["message"].text();
    return event;
  }
  event.version = object["metadata"]["resourceVersion"].text();
  if (event.type == WatchEvent::Type::Bookmark) return event;
  if (!kind_.empty() && object["kind"].text(kind_) != kind_) fail("it is not a {}", kind_);
  if (object["metadata"]["name"].text().empty()) fail("it has no name");
  event.object = std::move(object);
  return event;
}

}  // namespace muster::kube
