#pragma once

#include <optional>
#include <string>

#include "manifest/value.h"

namespace muster::kube {

struct WatchEvent {
  enum class Type { Changed, Deleted, Bookmark, Failure, Unreadable };

  Type type = Type::Unreadable;
  std::string version;
  // One of these two holds the object. The message is a view of the stream.
  manifest::Value object;
  std::string_view message;
  // The HTTP status of a Failure.
  int status = 0;
  // Of a Failure, or of what is Unreadable.
  std::string problem;
};

// Cuts what one connection of a watch sends into events. It takes any bytes without throwing, and never waits for more
// than kMaxFrameBytes of one event.
class WatchStream {
 public:
  // With Messages, objects stay encoded as protobuf.
  enum class Encoding { Json, Protobuf, Messages };

  WatchStream(Encoding encoding, std::string kind) : encoding_(encoding), kind_(std::move(kind)) {}

  // Takes the next event off the front of the bytes. Empty while it is incomplete.
  std::optional<WatchEvent> take(std::string_view& bytes);

 private:
  std::optional<WatchEvent> takeLine(std::string_view& bytes);
  std::optional<WatchEvent> takeProtobuf(std::string_view& bytes);
  WatchEvent eventOf(std::string_view type, manifest::Value object) const;

  Encoding encoding_;
  std::string kind_;
  // An event was too long. JSON goes on at the next line, but protobuf has no mark by which to find the next frame.
  bool discarding_ = false;
};

}  // namespace muster::kube
