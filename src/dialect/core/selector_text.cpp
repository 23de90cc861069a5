#include "dialect/core/selector_text.h"

#include <re2/re2.h>

#include "base/error.h"
#include "base/strings.h"
#include "dialect/core/label_syntax.h"

namespace muster::dialect {

manifest::Value parseSelectorText(std::string_view text) {
  using manifest::Value;
  static const RE2 kTerm(
      R"(\s*(!?)\s*([^\s!=(),]+)(?:\s*(==?|!=)\s*([^\s!=(),]*)|\s+(in|notin)\s*\(([^()]*)\))?\s*(,|$))");
  Value expressions;
  re2::StringPiece rest(text.data(), text.size());
  for (std::string comma = text.empty() ? "" : ","; !comma.empty();) {
    std::string negation;
    std::string key;
    std::string sign;
    std::string value;
    std::string word;
    std::string list;
    const bool parsed = RE2::Consume(&rest, kTerm, &negation, &key, &sign, &value, &word, &list, &comma);
    const bool takesValues = !sign.empty() || !word.empty();
    if (!parsed || (takesValues && !negation.empty())) {
      refuse("\"{:.100}\" is not a label selector, such as pool=a, pool!=a, pool in (a,b), pool or !pool", text);
    }
    if (!isLabelKey(key)) refuse("\"{:.100}\" cannot be the key of a label", key);
    const char* test = negation.empty() ? "Exists" : "DoesNotExist";
    if (takesValues) test = sign == "!=" || word == "notin" ? "NotIn" : "In";
    Value& expression = expressions.push(Value::object({{"key", key}, {"operator", test}}));
    if (!takesValues) continue;
    for (const std::string_view each : split(word.empty() ? value : list, ',')) {
      if (!isLabelValue(trimmed(each))) refuse("\"{:.100}\" cannot be the value of a label", each);
      expression.at("values").push(trimmed(each));
    }
  }
  return expressions;
}

}  // namespace muster::dialect
