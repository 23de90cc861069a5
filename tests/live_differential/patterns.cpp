#include "live_differential/patterns.h"

#include "manifest/yaml.h"

namespace muster::test {

using manifest::Value;

std::string Patterns::expand(std::string_view& pattern) {
  std::string text;
  while (!pattern.empty() && pattern.front() != '|' && pattern.front() != '>') {
    if (pattern.front() == '$') {
      const std::string_view name = pattern.substr(1, pattern.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ", 1) - 1);
      std::string_view part = parts_.at(name);
      text += expand(part);
      pattern.remove_prefix(name.size());
    } else if (pattern.front() == '<') {
      std::vector<std::string> choices;
      while (pattern.front() != '>') {
        pattern.remove_prefix(1);
        choices.push_back(expand(pattern));
      }
      text += choices[below(choices.size())];
    } else {
      text += pattern.front();
    }
    pattern.remove_prefix(1);
  }
  return text;
}

Value Patterns::pick(std::string_view pattern) { return manifest::parseYaml(expand(pattern)); }

void Patterns::merge(Value& target, const Value& addition) {
  if (addition.isObject() && !target.isNull()) {
    for (const auto& [key, value] : addition.members()) merge(target.at(key), value);
  } else if (addition.isArray() && !target.isNull()) {
    for (const Value& item : addition.items()) target.push(item);
  } else {
    target = addition;
  }
}

}  // namespace muster::test
