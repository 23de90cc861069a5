#include "kube/page.h"

#include <charconv>
#include <protozero/pbf_reader.hpp>

#include "base/error.h"
#include "base/log.h"
#include "manifest/json.h"
#include "manifest/protobuf.h"

namespace muster::kube {
namespace {

constexpr size_t kMagicBytes = 4;
constexpr size_t kFrameLengthBytes = 4;

template <typename Take>
void forEachBytesField(std::string_view message, uint32_t number, const Take& take) {
  try {
    protozero::pbf_reader reader(message.data(), message.size());
    while (reader.next(number, protozero::pbf_wire_type::length_delimited)) {
      const protozero::data_view bytes = reader.get_view();
      if (!take(std::string_view(bytes.data(), bytes.size()))) return;
    }
  } catch (const protozero::exception& error) {
    fail("the server sent malformed protobuf: {}", error.what());
  }
}

std::string_view bytesField(std::string_view message, uint32_t number) {
  std::string_view found;
  forEachBytesField(message, number, [&](std::string_view bytes) {
    found = bytes;
    return false;
  });
  return found;
}

PageEnd endOf(const manifest::Value& metadata) {
  return {std::string(metadata["resourceVersion"].text()), std::string(metadata["continue"].text()),
          metadata["remainingItemCount"].integer()};
}

void noteSkippedItem(std::string_view problem) {
  log::warn("skipped an item of a list that cannot be read: {}", problem);
}

// The texts of the objects in a JSON page's only array, found by their brackets alone. `rest` gets the page with null
// in their places.
std::vector<std::string_view> cutOutItems(std::string_view page, std::string& rest) {
  std::vector<std::string_view> items;
  int depth = 0;
  bool inString = false;
  bool inArray = false;
  size_t from = 0;
  for (size_t at = 0; at < page.size(); ++at) {
    const char byte = page[at];
    if (inString && byte == '\\') ++at;
    if (byte == '"') inString = !inString;
    if (inString) continue;
    if (byte == '{' || byte == '[') {
      ++depth;
      if (depth == 2) inArray = byte == '[';
      if (depth != 3 || !inArray) continue;
      rest.append(page.substr(from, at - from)).append("null");
      from = at;
    } else if (byte == '}' || byte == ']') {
      --depth;
      if (depth != 2 || !inArray) continue;
      items.push_back(page.substr(from, at + 1 - from));
      from = at + 1;
    }
  }
  rest.append(page.substr(from));
  return items;
}

// A custom resource can hold what the parser refuses, such as an integer beyond 64 bits. That costs only its item.
manifest::Value parsePage(std::string_view body) {
  try {
    return manifest::parseJson(body);
  } catch (const InputError&) {
    std::string rest;
    const std::vector<std::string_view> items = cutOutItems(body, rest);
    manifest::Value page = manifest::parseJson(rest);
    page.at("items") = manifest::Value::array();
    for (const std::string_view item : items) {
      try {
        page.at("items").push(manifest::parseJson(item));
      } catch (const InputError& error) {
        noteSkippedItem(error.what());
      }
    }
    return page;
  }
}

size_t frameLength(std::string_view stream) {
  size_t length = 0;
  for (const unsigned char byte : stream.substr(0, kFrameLengthBytes)) length = length << 8 | byte;
  return length;
}

}  // namespace

uint64_t versionNumber(std::string_view resourceVersion) {
  uint64_t number = 0;
  std::from_chars(resourceVersion.begin(), resourceVersion.end(), number);
  return number;
}

PageEnd readPage(std::string_view body, const std::function<void(manifest::Value)>& take) {
  if (manifest::isProtobuf(body)) return endOf(manifest::decodeProtobufList(body, take, noteSkippedItem));
  manifest::Value page = parsePage(body);
  std::string kind(page["kind"].text());
  if (!kind.ends_with("List")) fail("the server sent a {} in place of a list", kind);
  kind.resize(kind.size() - std::string_view("List").size());
  for (manifest::Value& item : page.at("items").editItems()) {
    if (item["kind"].isNull()) {
      item.add("apiVersion", page["apiVersion"]);
      item.add("kind", kind);
    }
    take(std::move(item));
  }
  return endOf(page["metadata"]);
}

PageEnd splitPage(std::string_view body, const std::function<void(std::string_view)>& take) {
  const std::string_view list = withoutEnvelope(body);
  forEachBytesField(list, 2, [&](std::string_view item) {
    take(item);
    return true;
  });
  const std::string_view metadata = bytesField(list, 1);
  return {std::string(bytesField(metadata, 2)), std::string(bytesField(metadata, 3))};
}

bool frameIsTooLong(std::string_view stream) {
  return stream.size() >= kFrameLengthBytes && frameLength(stream) > kMaxFrameBytes;
}

std::optional<Frame> takeFrame(std::string_view& stream) {
  if (stream.size() < kFrameLengthBytes) return std::nullopt;
  const size_t length = frameLength(stream);
  if (stream.size() - kFrameLengthBytes < length) return std::nullopt;
  const std::string_view event = stream.substr(kFrameLengthBytes, length);
  stream.remove_prefix(kFrameLengthBytes + length);
  return Frame{bytesField(event, 1), bytesField(bytesField(event, 2), 1)};
}

std::string_view withoutEnvelope(std::string_view object) {
  if (!manifest::isProtobuf(object)) fail("the server did not answer in protobuf");
  return bytesField(object.substr(kMagicBytes), 2);
}

std::string_view resourceVersionOf(std::string_view message) { return bytesField(bytesField(message, 1), 6); }

}  // namespace muster::kube
