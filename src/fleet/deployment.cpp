#include "fleet/deployment.h"

#include "base/assets.h"
#include "base/error.h"
#include "fleet/addresses.h"
#include "fleet/pools.h"
#include "fleet/stored_spec.h"
#include "manifest/yaml.h"

namespace muster::fleet {
namespace {

using manifest::Value;

constexpr std::string_view kRbac = "rbac.authorization.k8s.io/v1";
constexpr std::string_view kKwokImage = "registry.k8s.io/kwok/kwok:v0.8.0";

Value textList(const std::vector<std::string>& texts) {
  Value list = Value::array();
  for (const std::string& text : texts) list.push(text);
  return list;
}

Value rule(const char* group, const std::vector<std::string>& resources, const std::vector<std::string>& verbs,
           const std::vector<std::string>& names = {}) {
  Value made =
      Value::object({{"apiGroups", textList({group})}, {"resources", textList(resources)}, {"verbs", textList(verbs)}});
  if (!names.empty()) made.add("resourceNames", textList(names));
  return made;
}

// Without a namespace, for the whole cluster.
void grant(std::vector<Value>& objects, const Spec& spec, std::string_view space, Value rules) {
  const std::string name = sharedName(spec.name);
  const std::string kind = space.empty() ? "ClusterRole" : "Role";
  objects.emplace_back(fleetObject(kRbac, kind, spec.name, name, space)).add("rules", std::move(rules));
  Value& binding = objects.emplace_back(fleetObject(kRbac, kind + "Binding", spec.name, name, space));
  binding.add("roleRef", Value::object({{"apiGroup", "rbac.authorization.k8s.io"}, {"kind", kind}, {"name", name}}));
  binding.at("subjects")
      .push(Value::object({{"kind", "ServiceAccount"}, {"name", name}, {"namespace", kSystemNamespace}}));
}

Value tolerationOf(std::string_view text) {
  const size_t colon = text.find(':');
  const std::string_view pair = text.substr(0, colon);
  const auto [key, value] = parseLabel(fmt::format("{}{}", pair, pair.contains('=') ? "" : "="), "the toleration");
  Value toleration = Value::object({{"key", key}, {"operator", pair.contains('=') ? "Equal" : "Exists"}});
  if (pair.contains('=')) toleration.add("value", value);
  if (colon == std::string_view::npos) return toleration;
  const std::string_view effect = text.substr(colon + 1);
  if (effect != "NoSchedule" && effect != "PreferNoSchedule" && effect != "NoExecute") {
    refuse("the toleration \"{}\" must end in NoSchedule, PreferNoSchedule or NoExecute", text);
  }
  toleration.add("effect", effect);
  return toleration;
}

Value placementOf(const Spec& spec) {
  Value pod;
  for (const std::string& text : spec.nodeSelector) {
    const auto [key, value] = parseLabel(text, "the node selector");
    pod.at("nodeSelector").at(key) = value;
  }
  for (const std::string& text : spec.tolerations) pod.at("tolerations").push(tolerationOf(text));
  // On a fake node, a controller would look alive and do nothing.
  Value notFake;
  notFake.at("matchExpressions").push(Value::object({{"key", kFleetLabel}, {"operator", "DoesNotExist"}}));
  Value& required = pod.at("affinity").at("nodeAffinity").at("requiredDuringSchedulingIgnoredDuringExecution");
  required.at("nodeSelectorTerms").push(notFake);
  return pod;
}

Value podSpecOf(const Spec& spec, int group) {
  const bool kwok = spec.controller == ControllerKind::Kwok;
  Value container = manifest::parseYaml(R"(
      name: controller
      securityContext:
        {runAsNonRoot: true, runAsUser: 65532, readOnlyRootFilesystem: true, allowPrivilegeEscalation: false,
         capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}})");
  container.add("image", spec.image.empty() ? (kwok ? kKwokImage : "muster:latest") : spec.image);
  container.add("command", textList({std::string(nameOf(spec.controller))}));
  container.add("args", textList(controllerArguments(spec, group)));
  container.at("resources").add("requests", Value::object({{"cpu", "100m"}, {"memory", kwok ? "512Mi" : "64Mi"}}));
  Value pod = placementOf(spec);
  pod.add("serviceAccountName", sharedName(spec.name));
  if (kwok) {
    container.at("args").push("--config=/etc/fleet/kwok.yaml");
    container.at("volumeMounts").push(Value::object({{"name", "config"}, {"mountPath", "/etc/fleet"}}));
    pod.at("volumes").push(
        Value::object({{"name", "config"}, {"configMap", Value::object({{"name", sharedName(spec.name)}})}}));
  }
  pod.at("containers").push(container);
  return pod;
}

Value deploymentOf(const Spec& spec, int group, const Value& settingsText) {
  const std::string name = controllerName(spec.name, group);
  const Value labels = Value::object({{"app", name}});
  // Controllers read their settings once, so a change must restart them.
  const Value annotations = Value::object({{"muster.dev/fleet-settings", settingsText}});
  const Value pod = Value::object({{"metadata", Value::object({{"labels", labels}, {"annotations", annotations}})},
                                   {"spec", podSpecOf(spec, group)}});
  Value deployment = fleetObject("apps/v1", "Deployment", spec.name, name, kSystemNamespace);
  deployment.add("spec", Value::object({{"replicas", 1},
                                        // Two controllers of one group could hand out the same address.
                                        {"strategy", Value::object({{"type", "Recreate"}})},
                                        {"selector", Value::object({{"matchLabels", labels}})},
                                        {"template", pod}}));
  return deployment;
}

}  // namespace

Value fleetObject(std::string_view apiVersion, std::string_view kind, std::string_view fleet, std::string_view name,
                  std::string_view space) {
  Value metadata = Value::object({{"name", name}});
  if (!space.empty()) metadata.add("namespace", space);
  metadata.at("labels").at(kFleetLabel) = fleet;
  return Value::object({{"apiVersion", apiVersion}, {"kind", kind}, {"metadata", metadata}});
}

std::vector<std::string> controllerArguments(const Spec& spec, int group) {
  std::vector<std::string> arguments;
  if (spec.controller == ControllerKind::Kwok) {
    arguments = {fmt::format("--manage-nodes-with-annotation-selector={}=fake,{}={},{}!=true", kFakeKey,
                             kServedByAnnotation, spec.name, kDownAnnotation),
                 "--cidr=" + podRangeOf(spec.settings, group).cidr()};
    if (spec.grouped) arguments.push_back("--manage-nodes-with-label-selector=" + GroupLabel(group).selector());
  } else {
    arguments = {"fleet", "run", "--name=" + spec.name};
    if (spec.grouped) arguments.push_back(fmt::format("--group-index={}", group));
  }
  return arguments;
}

std::string kwokConfig(const Settings& settings) {
  Value options = Value::object({{"nodeLeaseParallelism", settings.parallelism},
                                 {"nodePlayStageParallelism", settings.parallelism},
                                 {"podPlayStageParallelism", settings.parallelism},
                                 {"nodeLeaseDurationSeconds", settings.leaseSecondsOrDefault()}});
  if (!settings.nodeIp.empty()) options.add("nodeIP", settings.nodeIp);
  std::string text = manifest::toYaml(Value::object(
      {{"apiVersion", "config.kwok.x-k8s.io/v1alpha1"}, {"kind", "KwokConfiguration"}, {"options", options}}));
  manifest::forEachYamlObject(asset("fleet/kwok-stages.yaml"), [&](Value stage) {
    if (!stage["spec"]["delay"].isNull()) stage.at("spec").at("delay").add("durationMilliseconds", settings.jobRunFor);
    text += "---\n" + manifest::toYaml(stage);
  });
  return text;
}

std::vector<Value> controllerObjects(const Spec& spec) {
  std::vector<std::string> controllers;
  controllers.reserve(groupCount(spec));
  for (int group = 0; group < groupCount(spec); ++group) controllers.push_back(controllerName(spec.name, group));

  std::vector<Value> objects{fleetObject("v1", "ServiceAccount", spec.name, sharedName(spec.name), kSystemNamespace)};
  Value everywhere =
      Value::array({rule("", {"nodes", "pods"}, {"get", "list", "watch"}),
                    rule("", {"nodes/status", "pods/status"}, {"patch"}), rule("", {"pods"}, {"delete"}),
                    rule("", {"events"}, {"create"}), rule("jobset.x-k8s.io", {"jobsets"}, {"list", "watch"})});
  if (spec.controller == ControllerKind::Kwok) {
    everywhere.push(rule("coordination.k8s.io", {"leases"}, {"get", "list", "watch"}));
  }
  if (grows(spec)) {
    everywhere.push(rule("", {"nodes"}, {"create", "delete"}));
    everywhere.push(rule("", {"podtemplates"}, {"list", "watch"}));
    everywhere.push(rule("autoscaling.x-k8s.io", {"provisioningrequests"}, {"list", "watch"}));
    everywhere.push(rule("autoscaling.x-k8s.io", {"provisioningrequests/status"}, {"patch"}));
  }
  grant(objects, spec, "", everywhere);
  grant(objects, spec, kNodeLeaseNamespace,
        Value::array({rule("coordination.k8s.io", {"leases"}, {"create", "patch", "update"})}));
  grant(objects, spec, kSystemNamespace,
        Value::array({rule("", {"configmaps"}, {"get"}, {sharedName(spec.name)}),
                      rule("coordination.k8s.io", {"leases"}, {"create", "patch", "delete"}, controllers)}));
  const Value settingsText = readOnceIn(configMapOf(spec));
  for (int group = 0; group < groupCount(spec); ++group) objects.push_back(deploymentOf(spec, group, settingsText));
  return objects;
}

void checkPlacement(const Spec& spec) { placementOf(spec); }

}  // namespace muster::fleet
