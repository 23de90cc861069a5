#include "manifest/yaml.h"

#include <yaml.h>

#include <algorithm>

#include "base/error.h"
#include "base/limits.h"
#include "manifest/builder.h"
#include "manifest/json.h"
#include "manifest/yaml_scalar.h"
#include "manifest/yaml_text.h"

namespace muster::manifest {
namespace {

std::string_view viewOf(const yaml_char_t* text) {
  return text == nullptr ? std::string_view() : reinterpret_cast<const char*>(text);
}

std::string_view scalarText(const yaml_event_t& event) {
  return {reinterpret_cast<const char*>(event.data.scalar.value), event.data.scalar.length};
}

bool isPlain(const yaml_event_t& event) {
  return event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE && event.data.scalar.tag == nullptr;
}

Value scalarValue(const yaml_event_t& event, int line) {
  const std::string_view text = scalarText(event);
  if (isPlain(event)) return resolvePlainScalar(text);
  const std::string_view tag = viewOf(event.data.scalar.tag);
  if (tag != YAML_INT_TAG && tag != YAML_FLOAT_TAG && tag != YAML_BOOL_TAG && tag != YAML_NULL_TAG) return text;
  Value value = resolvePlainScalar(text);
  if (value.isText()) refuseAt(line, "\"{:.60}\" is not what its tag {} says", text, tag);
  return value;
}

enum class Scalars { Typed, AsText };

class YamlReader {
 public:
  YamlReader(std::string_view text, Builder::Lists lists, Scalars scalars, const std::function<void(Value)>& take)
      : text_(text), scalars_(scalars), builder_(lists, take) {
    yaml_parser_initialize(&parser_);
    yaml_parser_set_input_string(&parser_, reinterpret_cast<const unsigned char*>(text.empty() ? "" : text.data()),
                                 text.size());
  }
  YamlReader(const YamlReader&) = delete;
  YamlReader& operator=(const YamlReader&) = delete;
  ~YamlReader() {
    yaml_event_delete(&event_);
    yaml_parser_delete(&parser_);
  }

  void read() {
    while (event_.type != YAML_STREAM_END_EVENT) {
      yaml_event_delete(&event_);
      if (yaml_parser_parse(&parser_, &event_) == 0) refuseSyntax();
      handleEvent(static_cast<int>(event_.start_mark.line) + 1);
    }
  }

 private:
  void handleEvent(int line) {
    switch (event_.type) {
      case YAML_DOCUMENT_START_EVENT:
        anchors_.clear();
        writtenBytes_ = aliasedBytes_ = anchoredBytes_ = 0;
        return;
      case YAML_MAPPING_START_EVENT:
        return open(true, viewOf(event_.data.mapping_start.anchor), line);
      case YAML_SEQUENCE_START_EVENT:
        return open(false, viewOf(event_.data.sequence_start.anchor), line);
      case YAML_MAPPING_END_EVENT:
      case YAML_SEQUENCE_END_EVENT:
        return close();
      case YAML_SCALAR_EVENT:
        return scalar(line);
      case YAML_ALIAS_EVENT:
        return alias(viewOf(event_.data.alias.anchor), line);
      default:
        return;
    }
  }

  void open(bool isObject, std::string_view anchor, int line) {
    if (builder_.wantsKey()) refuseAt(line, "a key must be text; is this a template that was not filled in?");
    writtenBytes_ += 2;
    openAnchors_.emplace_back(anchor);
    builder_.open(isObject, line, !anchor.empty());
  }

  void close() {
    const std::string anchor = std::move(openAnchors_.back());
    openAnchors_.pop_back();
    if (openAnchors_.empty()) checkExpansion();
    add(builder_.close(), anchor, 0);
  }

  void scalar(int line) {
    writtenBytes_ += event_.data.scalar.length + 3;
    if (builder_.wantsKey() && isPlain(event_) && scalarText(event_) == "<<") return builder_.mergeKey(line);
    Value value = scalarValue(event_, line);
    if (scalars_ == Scalars::AsText && !value.isNull()) value = scalarText(event_);
    add(Builder::scalar(std::move(value), line), viewOf(event_.data.scalar.anchor), line);
  }

  void alias(std::string_view name, int line) {
    const auto found = anchors_.find(name);
    if (found == anchors_.end()) refuseAt(line, "the alias *{:.60} has no complete anchor before it", name);
    writtenBytes_ += name.size() + 2;
    aliasedBytes_ += found->second.bytes;
    aliasLine_ = line;
    // The ratio is known only at the document's end, which a bomb must not reach.
    if (aliasedBytes_ > kMaxObjectBytes / 4) checkExpansion();
    add(found->second, {}, line);
  }

  void add(Builder::Piece piece, std::string_view anchor, int line) {
    if (!anchor.empty()) remember(anchor, piece);
    if (!builder_.wantsKey()) return builder_.add(std::move(piece));
    if (piece.value.isNull() || piece.height > 0) refuseAt(line, "a key must be text");
    builder_.key(piece.value.isText() ? std::string(piece.value.text()) : toJson(piece.value), line);
  }

  // Each anchor keeps a copy, so those around one another multiply what they hold.
  void remember(std::string_view anchor, const Builder::Piece& piece) {
    anchoredBytes_ += piece.bytes;
    if (anchoredBytes_ > writtenBytes_ + kMaxObjectBytes) {
      refuseAt(piece.value.line(), "anchors repeat more than {} MiB of the document", kMaxObjectBytes >> 20);
    }
    anchors_.insert_or_assign(std::string(anchor), piece);
  }

  void checkExpansion() const {
    if (writtenBytes_ + aliasedBytes_ <= kMaxAliasExpansion * writtenBytes_) return;
    refuseAt(aliasLine_, "aliases expand the document more than {} times", kMaxAliasExpansion);
  }

  [[noreturn]] void refuseSyntax() const {
    const std::string_view problem = parser_.problem != nullptr ? parser_.problem : "out of memory";
    if (parser_.error == YAML_READER_ERROR) {
      const int line = static_cast<int>(std::ranges::count(text_.substr(0, parser_.problem_offset), '\n')) + 1;
      refuseAt(line, "not UTF-8 text: {}", problem);
    }
    std::string detail;
    if (parser_.buffer.pointer != nullptr && *parser_.buffer.pointer == '\t') {
      detail = "; indent with spaces, not tabs";
    } else if (parser_.context != nullptr && parser_.context_mark.line != parser_.problem_mark.line) {
      detail = fmt::format(" ({} that starts at line {})", parser_.context, parser_.context_mark.line + 1);
    }
    refuseAt(static_cast<int>(parser_.problem_mark.line) + 1, "invalid YAML: {}{}", problem, detail);
  }

  std::string_view text_;
  Scalars scalars_;
  Builder builder_;
  yaml_parser_t parser_{};
  yaml_event_t event_{};
  TextMap<Builder::Piece> anchors_;
  // One for each open collection; mostly empty.
  std::vector<std::string> openAnchors_;
  size_t writtenBytes_ = 0;
  size_t aliasedBytes_ = 0;
  size_t anchoredBytes_ = 0;
  int aliasLine_ = 0;
};

Value onlyDocumentOf(std::string_view text, Scalars scalars) {
  Value only;
  YamlReader(text, Builder::Lists::Keep, scalars, [&](Value document) {
    if (document.isNull()) return;
    if (!only.isNull()) refuseAt(document.line(), "expected one document, found a second");
    only = std::move(document);
  }).read();
  return only;
}

}  // namespace

Value parseYaml(std::string_view text) { return onlyDocumentOf(text, Scalars::Typed); }

Value parseYamlAsText(std::string_view text) { return onlyDocumentOf(text, Scalars::AsText); }

void forEachYamlObject(std::string_view text, const std::function<void(Value)>& take) {
  YamlReader(text, Builder::Lists::Split, Scalars::Typed, take).read();
}

}  // namespace muster::manifest
