#include "support/stand_in_cloud.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <sstream>

#include "base/error.h"
#include "base/files.h"
#include "base/shell.h"
#include "manifest/yaml.h"

namespace muster::test {
namespace {

std::vector<Words> linesContaining(const std::vector<Words>& commands, std::string_view text) {
  std::vector<Words> matching;
  for (const Words& command : commands) {
    std::string line;
    for (const std::string& word : command) line += word + " ";
    if (line.contains(text)) matching.push_back(command);
  }
  return matching;
}

void emptyFolder(const std::string& path) {
  std::filesystem::remove_all(path);
  std::filesystem::create_directory(path);
}

}  // namespace

StandInCloud::StandInCloud(const std::string& kubeconfig) {
  for (const char* part : {"/bin", "/calls", "/rules"}) emptyFolder(home() + part);
  for (const char* program : {"gcloud", "docker", "gcluster", "terraform", "gke-gcloud-auth-plugin"}) {
    addProgram(program);
  }
  // Single links, because the folders of these may hold a real gcloud.
  for (const char* program : {"bash", "sh", "git", "etcd", "kube-apiserver", "kube-controller-manager", "kubectl"}) {
    const std::string path = findProgram(program);
    if (!path.empty()) std::filesystem::create_symlink(path, home() + "/bin/" + program);
  }
  if (!kubeconfig.empty()) folder_.write("credentials", readFile(kubeconfig));
}

void StandInCloud::addCluster(const std::string& name, const std::string& location) const {
  folder_.write("made/clusters/" + name, "--location=" + location + "\n");
}

void StandInCloud::addRule(std::string_view text, std::string_view kind, std::string_view content) {
  // The script takes the first in name order.
  const std::string rule = fmt::format("rules/{}.", 9999 - rules_++);
  folder_.write(rule + std::string(kind), content);
  folder_.write(rule + "text", text);
}

void StandInCloud::answer(std::string_view text, std::string_view output) { addRule(text, "answer", output); }

void StandInCloud::failOn(std::string_view text, std::string_view message) { addRule(text, "fail", message); }

void StandInCloud::hangOn(std::string_view text) { addRule(text, "hang", ""); }

void StandInCloud::clearRules() { emptyFolder(home() + "/rules"); }

void StandInCloud::addProgram(const std::string& name) const {
  removeProgram(name);
  std::filesystem::create_symlink(sourcePath("tests/support/stand-in-cloud"), home() + "/bin/" + name);
}

void StandInCloud::removeProgram(const std::string& name) const { std::filesystem::remove(home() + "/bin/" + name); }

std::vector<Words> StandInCloud::calls(std::string_view text) const {
  std::set<std::string> files;
  for (const auto& entry : std::filesystem::directory_iterator(home() + "/calls")) files.insert(entry.path());
  std::vector<Words> commands;
  for (const std::string& file : files) {
    Words& command = commands.emplace_back();
    std::istringstream words(readFile(file));
    for (std::string word; std::getline(words, word, '\0');) command.push_back(word);
  }
  return linesContaining(commands, text);
}

void StandInCloud::forgetCalls() const { emptyFolder(home() + "/calls"); }

Words StandInCloud::environment() const {
  return {"PATH=" + home() + "/bin", "HOME=" + home(), "KUBECONFIG=" + home() + "/kubeconfig",
          "XDG_STATE_HOME=" + home() + "/state", "XDG_CONFIG_HOME=" + home() + "/config"};
}

RunResult StandInCloud::muster(Words arguments, const std::string& input, const Words& variables) const {
  arguments.insert(arguments.begin(), musterBinary());
  Words all = environment();
  all.insert(all.end(), variables.begin(), variables.end());
  return runProgram(arguments, {.input = input, .environment = all, .timeout = 4 * kMinute});
}

DryRun::DryRun(std::string_view script) {
  std::istringstream lines{std::string(script)};
  for (std::string line; std::getline(lines, line);) {
    if (line.empty() || line.starts_with('#')) continue;
    Words words;
    // A quoted word may span lines.
    while (words.empty()) {
      try {
        words = shellWords(line);
      } catch (const InputError&) {
        std::string more;
        if (!std::getline(lines, more)) throw;
        line += "\n" + more;
      }
    }
    if (!words.back().starts_with("<<")) {
      commands.push_back(words);
      continue;
    }
    std::string content;
    while (std::getline(lines, line) && line != words.back().substr(2)) content += line + "\n";
    if (words.front() == "kubectl") {
      manifest::forEachYamlObject(content, [&](manifest::Value value) { objects.push_back(std::move(value)); });
    } else {
      files.emplace_back(words[words.size() - 2], content);
    }
  }
}

std::vector<Words> DryRun::commandsWith(std::string_view text) const { return linesContaining(commands, text); }

manifest::Value DryRun::object(std::string_view kind, std::string_view name) const {
  const auto found = std::ranges::find_if(objects, [&](const manifest::Value& candidate) {
    return candidate["kind"].text() == kind && (name.empty() || candidate["metadata"]["name"].text() == name);
  });
  return found == objects.end() ? manifest::Value() : *found;
}

}  // namespace muster::test
