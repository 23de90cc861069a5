#include "manifest/reader.h"

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/files.h"
#include "manifest/json.h"
#include "manifest/yaml.h"

namespace muster::manifest {
namespace {

// JSON is YAML, but for its escapes and for several values in a row. No line of JSON starts with "---".
bool looksLikeJson(std::string_view text) {
  const size_t brace = text.find_first_not_of(" \t\r\n");
  if (brace == std::string_view::npos || text[brace] != '{') return false;
  const size_t quote = text.find_first_not_of(" \t\r\n", brace + 1);
  return quote != std::string_view::npos && text[quote] == '"' && !text.contains("\n---");
}

bool hasInputExtension(const std::filesystem::path& file) {
  std::string extension = file.extension();
  for (char& letter : extension) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return extension == ".yaml" || extension == ".yml" || extension == ".json" || extension == ".csv";
}

// Documents are one level deep, and the items of a List three. Other depths hold references to objects.
size_t countInJson(std::string_view text, std::string_view kind) {
  size_t count = 0;
  int depth = 0;
  std::string_view key;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '{' || text[at] == '[') ++depth;
    if (text[at] == '}' || text[at] == ']') --depth;
    if (text[at] != '"') continue;
    const size_t start = ++at;
    while (at < text.size() && text[at] != '"') at += text[at] == '\\' ? 2 : 1;
    const std::string_view word = text.substr(start, at - start);
    if (std::exchange(key, word) == "kind" && word == kind && (depth == 1 || depth == 3)) ++count;
  }
  return count;
}

}  // namespace

std::vector<std::string> listInputFiles(const std::string& path) {
  std::error_code error;
  if (path == "-" || !std::filesystem::is_directory(path, error)) return {path};
  std::vector<std::string> files;
  for (const auto& entry : std::filesystem::directory_iterator(path, error)) {
    const bool hidden = entry.path().filename().string().starts_with('.');
    if (!hidden && hasInputExtension(entry.path()) && !entry.is_directory()) files.push_back(entry.path());
  }
  if (error) refuse("cannot read {}: {}", path, error.message());
  if (files.empty()) refuse("{} holds no .yaml, .yml, .json or .csv file", path);
  std::ranges::sort(files);
  return files;
}

std::string displayName(const std::string& file) { return file == "-" ? "standard input" : file; }

void forEachObject(std::string_view text, const std::function<void(Value)>& take) {
  const auto takeChecked = [&](Value object) {
    if (!object.isObject()) refuseAt(object.line(), "expected a Kubernetes object, with apiVersion and kind");
    for (const char* field : {"kind", "apiVersion"}) {
      if (object[field].text().empty()) refuseAt(object.line(), "the object has no {}", field);
    }
    take(std::move(object));
  };
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  if (looksLikeJson(text)) return forEachJsonObject(text, takeChecked);
  forEachYamlObject(text, takeChecked);
}

size_t leastObjectsOfKind(std::string_view text, std::string_view kind) {
  if (looksLikeJson(text)) return countInJson(text, kind);
  size_t count = 0;
  for (const std::string_view before : {"\n", "\n- apiVersion: v1\n  "}) {
    const std::string lines = fmt::format("{}kind: {}\n", before, kind);
    for (size_t at = text.find(lines); at != std::string_view::npos; at = text.find(lines, at + 1)) ++count;
  }
  return count;
}

void readObjects(const std::string& path, const std::function<void(Value, const std::string& file)>& take) {
  for (const std::string& file : listInputFiles(path)) {
    const std::string text = readFile(file);
    const std::string name = displayName(file);
    try {
      forEachObject(text, [&](Value object) { take(std::move(object), name); });
    } catch (const InputError& error) {
      throw error.inFile(name);
    }
  }
}

}  // namespace muster::manifest
