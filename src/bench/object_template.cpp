#include "bench/object_template.h"

#include <algorithm>
#include <charconv>

#include "base/assets.h"
#include "base/error.h"
#include "base/files.h"
#include "base/limits.h"
#include "bench/scenario.h"
#include "manifest/reader.h"

namespace muster::bench {
namespace {

using manifest::Value;

std::string builtInTemplate(std::string_view name) {
  const std::string path = fmt::format("bench/templates/{}.yaml", name);
  for (const Asset& file : assets()) {
    if (file.name == path) return std::string(file.content);
  }
  refuse("there is no template {}{}", kBuiltIn, name);
}

std::optional<std::string> placeholderValue(std::string_view action, const TemplateValues& values) {
  while (action.starts_with(' ')) action.remove_prefix(1);
  while (action.ends_with(' ')) action.remove_suffix(1);
  if (action == ".Name") return values.name;
  if (action == ".Namespace") return values.space;
  if (action == ".Group") return "job-scheduling";
  if (action == ".Index") return std::to_string(values.index);
  if (action == ".JobGPU") return std::to_string(values.jobGpu);
  if (action == ".GangSize") return std::to_string(values.gangSize);
  return std::nullopt;
}

}  // namespace

ObjectTemplate::ObjectTemplate(const std::string& reference)
    : file_(reference),
      text_(reference.starts_with(kBuiltIn) ? builtInTemplate(reference.substr(kBuiltIn.size()))
                                            : readFile(reference)) {
  if (text_.size() > kMaxObjectBytes) refuse("{}: a template may have at most 3 MiB", file_);
}

Value ObjectTemplate::fill(const TemplateValues& values) const {
  std::string filled;
  std::string_view rest = text_;
  for (size_t open = rest.find("{{"); open != std::string_view::npos; open = rest.find("{{")) {
    filled += rest.substr(0, open);
    rest.remove_prefix(open);
    const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    const size_t close = line.find("}}");
    const bool closed = close != std::string_view::npos;
    const auto value = closed ? placeholderValue(line.substr(2, close - 2), values) : std::nullopt;
    if (!value) {
      refuseAt(static_cast<int>(std::ranges::count(filled, '\n')) + 1,
               "{:.60} is not a placeholder; there are .Name, .Namespace, .Group, .Index, .JobGPU and .GangSize",
               closed ? line.substr(0, close + 2) : line);
    }
    filled += *value;
    rest.remove_prefix(close + 2);
  }
  filled += rest;

  Value only;
  manifest::forEachObject(filled, [&](Value object) {
    if (!only.isNull()) refuseAt(object.line(), "a template holds one object, and this is a second");
    only = std::move(object);
  });
  if (only.isNull()) refuse("the template is empty");
  return only;
}

int lineOfField(const Value& object, std::string_view path) {
  const Value* here = &object;
  int line = object.line();
  while (!path.empty()) {
    const std::string_view step = path.substr(0, path.find_first_of(path.front() == '[' ? "]" : ".[", 1));
    path.remove_prefix(std::min(path.size(), step.size() + (step.front() == '[' ? 1 : 0)));
    const std::string_view key = step.substr(step.front() == '[' || step.front() == '.' ? 1 : 0);
    size_t index = 0;
    if (here->isObject()) {
      here = &(*here)[key];
    } else if (here->isArray() && std::from_chars(key.begin(), key.end(), index).ec == std::errc() &&
               index < here->items().size()) {
      here = &here->items()[index];
    } else {
      break;
    }
    if (here->line() > 0) line = here->line();
  }
  return line;
}

}  // namespace muster::bench
