#pragma once

#include <functional>
#include <optional>
#include <string>

#include "manifest/value.h"

// Takes apart what lists and watches send.
namespace muster::kube {

struct PageEnd {
  std::string resourceVersion;
  // The token for the next page; empty on the last.
  std::string next;
  // Items on later pages; 0 where that is not known.
  int64_t remaining = 0;
};

// Within one kind, a later resourceVersion is a larger number.
uint64_t versionNumber(std::string_view resourceVersion);

// One page of a list, in JSON or protobuf. Items carry their apiVersion and kind, and one that cannot be read is logged
// and left out. Throws Error.
PageEnd readPage(std::string_view body, const std::function<void(manifest::Value)>& take);

// The same for a protobuf page, leaving the items encoded.
PageEnd splitPage(std::string_view body, const std::function<void(std::string_view message)>& take);

struct Frame {
  std::string_view type;
  // With the envelope that names its kind.
  std::string_view object;
};

// The most that one event of a watch may take, as in client-go. An object is at most 3 MiB before JSON escapes it.
inline constexpr size_t kMaxFrameBytes = size_t{16} << 20;

// Whether the event at the front of a protobuf watch stream claims to be longer than that.
bool frameIsTooLong(std::string_view stream);
// Takes one event off the front of a protobuf watch stream. Empty while it is incomplete. Throws Error, having taken
// it off, if it is malformed.
std::optional<Frame> takeFrame(std::string_view& stream);
std::string_view withoutEnvelope(std::string_view object);
std::string_view resourceVersionOf(std::string_view message);

}  // namespace muster::kube
