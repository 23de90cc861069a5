#include "kube/page.h"

#include <charconv>
#include <protozero/pbf_reader.hpp>

#include "base/error.h"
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

}  // namespace

uint64_t versionNumber(std::string_view resourceVersion) {
  uint64_t number = 0;
  std::from_chars(resourceVersion.begin(), resourceVersion.end(), number);
  return number;
}

PageEnd readPage(std::string_view body, const std::function<void(manifest::Value)>& take) {
  if (manifest::isProtobuf(body)) return endOf(manifest::decodeProtobufList(body, take));
  manifest::Value page = manifest::parseJson(body);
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

std::optional<Frame> takeFrame(std::string_view& stream) {
  if (stream.size() < kFrameLengthBytes) return std::nullopt;
  size_t length = 0;
  for (const unsigned char byte : stream.substr(0, kFrameLengthBytes)) length = length << 8 | byte;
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
