#include <boost/json/basic_parser_impl.hpp>

#include "base/error.h"
#include "base/limits.h"
#include "manifest/builder.h"
#include "manifest/json.h"

namespace muster::manifest {
namespace {

// NOLINTBEGIN(readability-identifier-naming): Boost.JSON chooses these names.
struct JsonEvents {
  using Code = boost::json::error_code;
  using Text = boost::json::string_view;
  static constexpr size_t max_object_size = -1;
  static constexpr size_t max_array_size = -1;
  static constexpr size_t max_key_size = -1;
  static constexpr size_t max_string_size = -1;

  explicit JsonEvents(const std::function<void(Value)>& take) : builder(Builder::Lists::Split, take) {}

  bool on_document_begin(Code&) { return true; }
  bool on_document_end(Code&) { return true; }
  bool on_object_begin(Code&) { return open(true); }
  bool on_object_end(size_t, Code&) { return close(); }
  bool on_array_begin(Code&) { return open(false); }
  bool on_array_end(size_t, Code&) { return close(); }
  bool on_key_part(Text part, size_t, Code&) { return keep(part); }
  bool on_key(Text part, size_t, Code&) {
    builder.key(whole(part), line);
    return true;
  }
  bool on_string_part(Text part, size_t, Code&) { return keep(part); }
  bool on_string(Text part, size_t, Code&) { return scalar(whole(part)); }
  bool on_number_part(Text, Code&) { return true; }
  bool on_int64(int64_t number, Text, Code&) { return scalar(number); }
  bool on_uint64(uint64_t number, Text, Code&) { return scalar(static_cast<double>(number)); }
  bool on_double(double number, Text, Code&) { return scalar(number); }
  bool on_bool(bool boolean, Code&) { return scalar(boolean); }
  bool on_null(Code&) { return scalar({}); }
  bool on_comment_part(Text, Code&) { return true; }
  bool on_comment(Text, Code&) { return true; }
  // NOLINTEND(readability-identifier-naming)

  bool open(bool isObject) {
    builder.open(isObject, line);
    return true;
  }
  bool close() {
    builder.add(builder.close());
    return true;
  }
  bool scalar(Value value) {
    builder.addScalar(std::move(value), line);
    return true;
  }
  bool keep(Text part) {
    parts.append(part.data(), part.size());
    return true;
  }
  std::string whole(Text lastPart) {
    keep(lastPart);
    return std::exchange(parts, {});
  }

  Builder builder;
  std::string parts;
  int line = 0;
};

}  // namespace

// simdjson knows no positions. This parser takes the text a line at a time, so every event has its line.
void forEachJsonObject(std::string_view text, const std::function<void(Value)>& take) {
  boost::json::parse_options options;
  options.max_depth = 2 * kMaxNesting;
  options.allow_trailing_commas = true;
  boost::json::basic_parser<JsonEvents> parser(options, take);
  int& line = parser.handler().line;
  bool inValue = false;
  while (!text.empty()) {
    ++line;
    std::string_view rest = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
    text.remove_prefix(rest.size());
    while (!rest.empty() && (inValue || rest.find_first_not_of(" \t\r\n") != std::string_view::npos)) {
      boost::json::error_code error;
      rest.remove_prefix(parser.write_some(true, rest.data(), rest.size(), error));
      if (error) refuseAt(line, "invalid JSON: {}", error.message());
      inValue = !parser.done();
      if (!inValue) parser.reset();
    }
  }
  if (!inValue) return;
  boost::json::error_code error;
  parser.write_some(false, "", 0, error);
  if (error) refuseAt(line, "invalid JSON: it ends in the middle of a value");
}

}  // namespace muster::manifest
