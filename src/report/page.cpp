#include "report/page.h"

#include <kainjow/mustache.hpp>

#include "base/assets.h"
#include "base/error.h"
#include "manifest/json.h"

namespace muster::report {
namespace {

using kainjow::mustache::data;
using manifest::Value;

data toTemplateData(const Value& value) {
  if (value.isObject()) {
    data object;
    for (const auto& [key, member] : value.members()) object.set(key, toTemplateData(member));
    return object;
  }
  if (value.isArray()) {
    data list(data::type::list);
    for (const Value& item : value.items()) list.push_back(toTemplateData(item));
    return list;
  }
  if (value.isNull() || value.isBool()) return {value.boolean()};
  return {value.isText() ? std::string(value.text()) : manifest::toJson(value)};
}

// With no "<" left, no string can end the script element.
std::string toScriptLiteral(const Value& value) {
  std::string literal;
  for (const char byte : manifest::toJson(value)) {
    if (byte == '<') {
      literal += "\\u003c";
    } else {
      literal += byte;
    }
  }
  return literal;
}

}  // namespace

std::string renderTemplate(std::string_view mustache, const Value& data) {
  kainjow::mustache::mustache parsed{std::string(mustache)};
  if (!parsed.is_valid()) fail("invalid page template: {}", parsed.error_message());
  return parsed.render(toTemplateData(data));
}

std::string renderPage(const Page& page) {
  return renderTemplate(asset("report/page.html"), Value::object({{"title", page.title},
                                                                  {"style", asset("report/page.css")},
                                                                  {"body", page.body},
                                                                  {"chartLibrary", asset("chart.js")},
                                                                  {"helpers", asset("report/page.js")},
                                                                  {"data", toScriptLiteral(page.data)},
                                                                  {"script", std::string(page.script)}}));
}

}  // namespace muster::report
