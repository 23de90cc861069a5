#include "launch/run/sky_task.h"

#include <algorithm>
#include <cstdlib>

#include "base/assets.h"
#include "base/error.h"
#include "base/shell.h"
#include "base/strings.h"
#include "base/text.h"
#include "dialect/core/fields.h"
#include "launch/workload/pod_template.h"
#include "manifest/yaml_text.h"

namespace muster::launch {
namespace {

using manifest::Value;

std::string textOfField(const Value& value, std::string_view field) {
  if (!value.isNull() && !value.isText())
    refuseAt(value.line(), "{} must be one value, not a list or a mapping", field);
  return std::string(value.text());
}

void refuseOtherFields(const Value& mapping, std::string_view prefix, const std::vector<std::string>& known) {
  std::vector<std::string> others;
  int line = 0;
  for (const auto& [key, value] : mapping.members()) {
    if (std::ranges::count(known, key) > 0) continue;
    if (others.empty()) line = value.line();
    others.push_back(fmt::format("{}{:.60}", prefix, key));
  }
  if (others.empty()) return;
  refuseAt(line, "muster does not support {}; {} may have only {}", someOf(others, 20),
           prefix.empty() ? "a task" : "resources", joined(known, ", "));
}

// The parsers know no lines.
template <typename Parse>
auto parsedAt(const Value& value, const Parse& parse) try {
  return parse();
} catch (const InputError& error) {
  throw InputError(error.what(), value.line());
}

// A list or a mapping offers a choice, unless it has one member. {H100:8} is a mapping whose one key has no value.
GpuRequest readAccelerators(const Value& value) {
  constexpr std::string_view kField = "resources.accelerators";
  std::vector<std::string> choices;
  if (value.isArray()) {
    for (const Value& item : value.items()) choices.push_back(textOfField(item, kField));
  } else if (value.isObject()) {
    for (const auto& [model, count] : value.members())
      choices.push_back(count.isNull() ? model : model + ":" + textOfField(count, kField));
  } else {
    choices.push_back(textOfField(value, kField));
  }
  if (choices.size() != 1) refuseAt(value.line(), "{} must name one model, not {}", kField, choices.size());
  return parsedAt(value, [&] { return parseGpus(choices.front(), kField); });
}

// "4+" means at least 4, which is what a pod's request means.
std::string leastOf(const Value& value, std::string_view field) {
  std::string text = textOfField(value, field);
  if (text.ends_with('+')) text.pop_back();
  return text;
}

void readResources(const Value& resources, RunRequest& request) {
  if (!resources.isNull() && !resources.isObject()) refuseAt(resources.line(), "resources must be a mapping");
  refuseOtherFields(resources, "resources.", {"accelerators", "cpus", "memory", "image_id", "infra", "cloud"});
  for (const char* field : {"infra", "cloud"}) {
    const std::string place = lowerCase(textOfField(resources[field], fmt::format("resources.{}", field)));
    if (!place.empty() && place != "kubernetes" && place != "k8s") {
      refuseAt(resources[field].line(),
               "resources.{} can only be kubernetes, not {:.60}; --context chooses the cluster", field, place);
    }
  }
  if (!resources["accelerators"].isNull()) request.gpus = readAccelerators(resources["accelerators"]);
  if (const Value& cpus = resources["cpus"]; !cpus.isNull())
    request.cpus = parsedAt(cpus, [&] { return parseCpus(leastOf(cpus, "resources.cpus"), "resources.cpus"); });
  if (const Value& memory = resources["memory"]; !memory.isNull()) {
    std::string size = leastOf(memory, "resources.memory");
    if (!size.empty() && std::isdigit(static_cast<unsigned char>(size.back())) != 0) size += "G";
    request.memory = parsedAt(memory, [&] { return parseMemory(size, "resources.memory"); });
  }
  if (const Value& image = resources["image_id"]; !image.isNull()) {
    const std::string id = textOfField(image, "resources.image_id");
    if (!id.starts_with("docker:")) refuseAt(image.line(), "resources.image_id must be docker:IMAGE, not {:.100}", id);
    request.common.image.image = id.substr(id.find(':') + 1);
  }
}

void readVariables(const Value& variables, std::vector<Variable>& environment) {
  if (!variables.isNull() && !variables.isObject()) refuseAt(variables.line(), "envs must be a mapping of NAME: VALUE");
  std::vector<Variable> own;
  for (const auto& [name, value] : variables.members()) {
    if (std::ranges::count(environment, name, &Variable::name) > 0) continue;
    if (value.isNull()) refuseAt(value.line(), "envs.{0} has no value; give it one, or use --env {0}", name);
    own.push_back({name, textOfField(value, "envs." + name)});
  }
  environment.insert(environment.begin(), own.begin(), own.end());
}

std::string withHomeFolder(const std::string& path) {
  const char* home = std::getenv("HOME");
  return home != nullptr && (path == "~" || path.starts_with("~/")) ? home + path.substr(1) : path;
}

}  // namespace

void readSkyTask(std::string_view text, RunRequest& request) {
  const Value task = manifest::parseYamlAsText(text);
  if (!task.isObject()) refuseAt(task.line(), "a task must be a mapping, with fields such as run and resources");
  if (!task["apiVersion"].isNull())
    refuseAt(task.line(), "this is a Kubernetes object, not a SkyPilot task; submit it with kubectl apply");
  refuseOtherFields(task, "", {"name", "num_nodes", "resources", "workdir", "envs", "setup", "run"});
  request.fromSkyPilot = true;
  WorkloadRequest& common = request.common;
  if (!task["name"].isNull()) common.name = jobNameFrom(textOfField(task["name"], "name"));
  if (const Value& nodes = task["num_nodes"]; !nodes.isNull()) {
    common.nodes = dialect::parseInteger(textOfField(nodes, "num_nodes")).value_or(0);
    if (common.nodes < 1 || common.nodes > kMostRunNodes)
      refuseAt(nodes.line(), "num_nodes must be a whole number from 1 to {}, not {:.60}", kMostRunNodes, nodes.text());
  }
  readResources(task["resources"], request);
  request.workdir = withHomeFolder(textOfField(task["workdir"], "workdir"));
  readVariables(task["envs"], common.environment);
  request.setup = textOfField(task["setup"], "setup");
  common.command = textOfField(task["run"], "run");
}

std::string skyPilotCommand(const RunRequest& request) {
  return fmt::format("setup={}\nrun={}\n{}", shellQuoted(request.setup), shellQuoted(request.common.command),
                     withoutComments(asset("launch/skypilot.sh")));
}

}  // namespace muster::launch
