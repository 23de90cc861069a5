#include "manifest/protobuf.h"

#include <algorithm>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "base/error.h"
#include "base/time.h"
#include "manifest/protobuf_schema.h"

namespace muster::manifest {
namespace {

using protozero::pbf_reader;
using protozero::pbf_wire_type;
using protozero::pbf_writer;
using schema::Field;
using schema::Type;

constexpr std::string_view kMagic("k8s\0", 4);

// protozero only asserts that a field has the wire type that its reader expects.
std::string_view readBytes(pbf_reader& reader) {
  if (reader.wire_type() != pbf_wire_type::length_delimited) throw protozero::unknown_pbf_wire_type_exception();
  const auto view = reader.get_view();
  return {view.data(), view.size()};
}

int64_t readVarint(pbf_reader& reader) {
  if (reader.wire_type() != pbf_wire_type::varint) throw protozero::unknown_pbf_wire_type_exception();
  return reader.get_int64();
}

pbf_reader readerOf(std::string_view bytes) { return {bytes.data(), bytes.size()}; }

// Fields 1 and 2, which is all that map entries, quantities and the wrappers of objects have.
std::pair<std::string_view, std::string_view> readPair(std::string_view bytes) {
  std::pair<std::string_view, std::string_view> pair;
  for (pbf_reader reader = readerOf(bytes); reader.next();) {
    if (reader.tag() > 2) {
      reader.skip();
    } else {
      std::string_view& side = reader.tag() == 1 ? pair.first : pair.second;
      side = readBytes(reader);
    }
  }
  return pair;
}

Time readTime(std::string_view bytes) {
  constexpr int64_t kYear10000 = 253'402'300'800;
  int64_t seconds = 0;
  int64_t nanoseconds = 0;
  for (pbf_reader reader = readerOf(bytes); reader.next();) {
    int64_t& part = reader.tag() == 1 ? seconds : nanoseconds;
    part = std::clamp<int64_t>(readVarint(reader), -kYear10000, kYear10000);
  }
  return seconds * kSecond + nanoseconds / 1'000'000;
}

void decodeFields(std::string_view bytes, schema::Message message, std::vector<Member>& members);

Value decodeMessage(std::string_view bytes, schema::Message message) {
  std::vector<Member> members;
  members.reserve(std::min({message.size(), bytes.size(), size_t{8}}));
  decodeFields(bytes, message, members);
  return Value::fromMembers(std::move(members));
}

void decodeField(pbf_reader& reader, const Field& field, std::vector<Member>& members) {
  // The entries of a list or a map almost always follow each other, so the search starts at the back.
  const auto slot = [&]() -> Value& {
    const auto found = std::ranges::find(members.rbegin(), members.rend(), field.name, &Member::key);
    return found != members.rend() ? found->value : members.emplace_back(std::string(field.name)).value;
  };
  switch (field.type) {
    case Type::Text:
      if (const std::string_view text = readBytes(reader); !text.empty()) slot() = text;
      return;
    case Type::Integer:
    case Type::OptionalInteger:
      if (const int64_t number = readVarint(reader); number != 0 || field.type != Type::Integer) slot() = number;
      return;
    case Type::Boolean:
    case Type::OptionalBoolean:
      if (const bool set = readVarint(reader) != 0; set || field.type != Type::Boolean) slot() = set;
      return;
    case Type::Timestamp:
    case Type::MicroTimestamp:
      if (const std::string_view bytes = readBytes(reader); !bytes.empty()) {
        slot() = (field.type == Type::Timestamp ? formatTimestamp : formatMicroTimestamp)(readTime(bytes));
      }
      return;
    case Type::TextList:
      slot().push(readBytes(reader));
      return;
    case Type::TextMap:
    case Type::QuantityMap: {
      const auto [key, value] = readPair(readBytes(reader));
      slot().add(std::string(key), field.type == Type::TextMap ? value : readPair(value).first);
      return;
    }
    case Type::Message:
      slot() = decodeMessage(readBytes(reader), field.message());
      return;
    case Type::MessageList:
      slot().push(decodeMessage(readBytes(reader), field.message()));
      return;
    case Type::Inline:
      return decodeFields(readBytes(reader), field.message(), members);
  }
}

void decodeFields(std::string_view bytes, schema::Message message, std::vector<Member>& members) {
  for (pbf_reader reader = readerOf(bytes); reader.next();) {
    const auto field = std::ranges::find(message, reader.tag(), &Field::number);
    if (field == message.end()) {
      reader.skip();
    } else {
      decodeField(reader, *field, members);
    }
  }
}

struct Envelope {
  std::string_view apiVersion;
  std::string_view kind;
  std::string_view content;
};

Envelope openEnvelope(std::string_view body) {
  if (!isProtobuf(body)) fail("the server's reply is not Kubernetes protobuf");
  const auto [type, content] = readPair(body.substr(kMagic.size()));
  const auto [apiVersion, kind] = readPair(type);
  return {apiVersion, kind, content};
}

Value decodeObject(const Envelope& envelope) {
  std::vector<Member> members;
  members.reserve(5);
  members.push_back({"apiVersion", envelope.apiVersion});
  members.push_back({"kind", envelope.kind});
  decodeFields(envelope.content, schema::ofKind(envelope.kind), members);
  return Value::fromMembers(std::move(members));
}

template <typename Decode>
Value orMalformed(const Decode& decode) {
  try {
    return decode();
  } catch (const protozero::exception& error) {
    fail("the server sent malformed protobuf: {}", error.what());
  }
}

void writeText(pbf_writer& writer, uint32_t number, std::string_view text) {
  writer.add_string(number, text.data(), text.size());
}

std::string encodeMessage(const Value& value, schema::Message message);

void encodeField(pbf_writer& writer, const Field& field, const Value& value) {
  switch (field.type) {
    case Type::Text:
      return writeText(writer, field.number, value.text());
    case Type::Integer:
    case Type::OptionalInteger:
      return writer.add_int64(field.number, value.integer());
    case Type::Boolean:
    case Type::OptionalBoolean:
      return writer.add_bool(field.number, value.boolean());
    case Type::Timestamp:
    case Type::MicroTimestamp: {
      const std::optional<Time> time = parseTimestamp(value.text());
      if (!time) fail("{} is not a timestamp: \"{:.60}\"", field.name, value.text());
      pbf_writer stamp(writer, field.number);
      stamp.add_int64(1, *time / kSecond);
      if (field.type == Type::MicroTimestamp) stamp.add_int64(2, *time % kSecond * 1'000'000);
      return;
    }
    case Type::TextList:
      for (const Value& item : value.items()) writeText(writer, field.number, item.text());
      return;
    case Type::TextMap:
      for (const Member& member : value.members()) {
        pbf_writer entry(writer, field.number);
        writeText(entry, 1, member.key);
        writeText(entry, 2, member.value.text());
      }
      return;
    case Type::Message:
      return writeText(writer, field.number, encodeMessage(value, field.message()));
    case Type::MessageList:
      for (const Value& item : value.items()) writeText(writer, field.number, encodeMessage(item, field.message()));
      return;
    case Type::QuantityMap:
    case Type::Inline:
      fail("cannot encode {} as protobuf", field.name);
  }
}

std::string encodeMessage(const Value& value, schema::Message message) {
  std::string bytes;
  pbf_writer writer(bytes);
  for (const auto& [key, member] : value.members()) {
    const auto field = std::ranges::find(message, key, &Field::name);
    if (field == message.end()) {
      // An object's own two travel in the envelope.
      if (key != "apiVersion" && key != "kind") fail("cannot encode {} as protobuf", key);
    } else if (!member.isNull()) {
      encodeField(writer, *field, member);
    }
  }
  return bytes;
}

}  // namespace

bool isProtobuf(std::string_view body) { return body.starts_with(kMagic); }

Value decodeProtobuf(std::string_view body) {
  return orMalformed([&] { return decodeObject(openEnvelope(body)); });
}

Value decodeProtobufList(std::string_view body, const std::function<void(Value)>& take,
                         const std::function<void(std::string_view)>& skip) {
  return orMalformed([&] {
    const Envelope list = openEnvelope(body);
    if (!list.kind.ends_with("List")) fail("expected a list from the server, found a {:.60}", list.kind);
    Value metadata = Value::object();
    for (pbf_reader reader = readerOf(list.content); reader.next();) {
      if (reader.tag() == 1) {
        metadata = decodeMessage(readBytes(reader), schema::listMetadata());
      } else if (reader.tag() == 2) {
        const Envelope encoded{list.apiVersion, list.kind.substr(0, list.kind.size() - 4), readBytes(reader)};
        Value item;
        try {
          item = orMalformed([&] { return decodeObject(encoded); });
        } catch (const Error& error) {
          if (!skip) throw;
          skip(error.what());
          continue;
        }
        take(std::move(item));
      } else {
        reader.skip();
      }
    }
    return metadata;
  });
}

std::string encodeProtobuf(const Value& object) {
  std::string body(kMagic);
  pbf_writer envelope(body);
  {
    pbf_writer type(envelope, 1);
    writeText(type, 1, object["apiVersion"].text("v1"));
    writeText(type, 2, object["kind"].text());
  }
  writeText(envelope, 2, encodeMessage(object, schema::ofKind(object["kind"].text())));
  return body;
}

}  // namespace muster::manifest
