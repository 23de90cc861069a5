#include <yaml.h>

#include "base/error.h"
#include "manifest/json.h"
#include "manifest/yaml.h"
#include "manifest/yaml_scalar.h"

namespace muster::manifest {
namespace {

yaml_scalar_style_t styleFor(std::string_view text) {
  if (text.contains('\n')) return YAML_LITERAL_SCALAR_STYLE;
  if (!resolvePlainScalar(text).isText() || text == "<<" || text == "=") return YAML_DOUBLE_QUOTED_SCALAR_STYLE;
  // Other readers take these for dates, numbers in base 60 or infinities.
  const bool numeric = text.find_first_not_of("0123456789:-+._TZ") == std::string_view::npos;
  const bool dotted = text.substr(0, 2).contains('.') && text.size() <= 5;
  return numeric || dotted ? YAML_DOUBLE_QUOTED_SCALAR_STYLE : YAML_ANY_SCALAR_STYLE;
}

class YamlWriter {
 public:
  explicit YamlWriter(std::string& out) {
    yaml_emitter_initialize(&emitter_);
    yaml_emitter_set_unicode(&emitter_, 1);
    yaml_emitter_set_width(&emitter_, -1);
    const auto append = [](void* target, unsigned char* bytes, size_t size) {
      static_cast<std::string*>(target)->append(reinterpret_cast<const char*>(bytes), size);
      return 1;
    };
    yaml_emitter_set_output(&emitter_, append, &out);
  }
  YamlWriter(const YamlWriter&) = delete;
  YamlWriter& operator=(const YamlWriter&) = delete;
  ~YamlWriter() { yaml_emitter_delete(&emitter_); }

  void writeDocument(const Value& value) {
    emit(yaml_stream_start_event_initialize(&event_, YAML_UTF8_ENCODING));
    emit(yaml_document_start_event_initialize(&event_, nullptr, nullptr, nullptr, 1));
    write(value);
    emit(yaml_document_end_event_initialize(&event_, 1));
    emit(yaml_stream_end_event_initialize(&event_));
  }

 private:
  void write(const Value& value) {
    if (value.isObject()) {
      emit(yaml_mapping_start_event_initialize(&event_, nullptr, nullptr, 1, YAML_BLOCK_MAPPING_STYLE));
      for (const Member& member : value.members()) {
        writeScalar(member.key, styleFor(member.key));
        write(member.value);
      }
      emit(yaml_mapping_end_event_initialize(&event_));
    } else if (value.isArray()) {
      emit(yaml_sequence_start_event_initialize(&event_, nullptr, nullptr, 1, YAML_BLOCK_SEQUENCE_STYLE));
      for (const Value& item : value.items()) write(item);
      emit(yaml_sequence_end_event_initialize(&event_));
    } else if (value.isText()) {
      writeScalar(value.text(), styleFor(value.text()));
    } else {
      writeScalar(toJson(value), YAML_PLAIN_SCALAR_STYLE);
    }
  }

  void writeScalar(std::string_view text, yaml_scalar_style_t style) {
    emit(yaml_scalar_event_initialize(&event_, nullptr, nullptr, reinterpret_cast<const yaml_char_t*>(text.data()),
                                      static_cast<int>(text.size()), 1, 1, style));
  }

  void emit(int initialized) {
    if (initialized == 0) fail("cannot write YAML: a string is not UTF-8");
    if (yaml_emitter_emit(&emitter_, &event_) == 0) fail("cannot write YAML: {}", emitter_.problem);
  }

  yaml_emitter_t emitter_{};
  yaml_event_t event_{};
};

}  // namespace

std::string toYaml(const Value& value) {
  std::string out;
  YamlWriter(out).writeDocument(value);
  return out;
}

}  // namespace muster::manifest
