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

// One page of a list, in JSON or protobuf. Items carry their apiVersion and kind. Throws Error.
PageEnd readPage(std::string_view body, const std::function<void(manifest::Value)>& take);

// The same for a protobuf page, leaving the items encoded.
PageEnd splitPage(std::string_view body, const std::function<void(std::string_view message)>& take);

struct Frame {
  std::string_view type;
  // With the envelope that names its kind.
  std::string_view object;
};

// Takes one event off the front of a protobuf watch stream. Empty while it is incomplete.
std::optional<Frame> takeFrame(std::string_view& stream);
std::string_view withoutEnvelope(std::string_view object);
std::string_view resourceVersionOf(std::string_view message);

}  // namespace muster::kube
