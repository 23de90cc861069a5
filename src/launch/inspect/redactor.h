#pragma once

#include <set>
#include <string>

#include "manifest/value.h"

namespace muster::launch {

// Takes the values of containers' variables out of a report, and leaves their names.
class Redactor {
 public:
  // Notes the values of the object's variables, so that they are also found where something quotes them.
  void learn(const manifest::Value& object);

  // Hides every variable's value, also in an annotation that holds a copy of an object, and passes other strings
  // through `text`.
  manifest::Value object(const manifest::Value& value) const;
  // Hides the values that were learned, and those of assignments such as `HF_TOKEN=...` and `--api-key=...`.
  std::string text(std::string text) const;

 private:
  void learnValues(const manifest::Value& value);

  std::set<std::string> values_;
  std::set<std::string> objectNames_;
};

}  // namespace muster::launch
