#pragma once

#include <string>

#include "manifest/value.h"

namespace muster::bench {

struct TemplateValues {
  std::string name;
  std::string space;
  int index = 0;
  int jobGpu = 0;
  int gangSize = 1;
};

// One manifest with placeholders in ClusterLoader2's syntax, such as {{.Name}}.
class ObjectTemplate {
 public:
  // A path, or a built-in name. Throws InputError.
  explicit ObjectTemplate(const std::string& reference);

  const std::string& file() const { return file_; }
  // Values keep the lines of the file. Throws InputError with a line.
  manifest::Value fill(const TemplateValues& values) const;

 private:
  std::string file_;
  std::string text_;
};

// The line of a field such as spec.containers[0].image, or of the nearest thing above it that is written.
int lineOfField(const manifest::Value& object, std::string_view path);

}  // namespace muster::bench
