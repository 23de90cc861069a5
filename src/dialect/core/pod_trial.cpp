#include "dialect/core/pod_trial.h"

#include <algorithm>
#include <array>

#include "base/sha1.h"
#include "manifest/json.h"

namespace muster::dialect {
namespace {

using manifest::Value;

constexpr std::array kContainerLists{"initContainers", "containers"};

template <typename Edit>
void editContainers(Value& spec, const Edit& edit) {
  for (const auto* list : kContainerLists) {
    if (spec[list].isNull()) continue;
    for (Value& container : spec.at(list).editItems()) edit(container);
  }
}

// An operator adds the volume of such a mount.
void dropLooseMounts(Value& container, const Value& volumes) {
  Value kept = Value::array();
  for (const Value& mount : container["volumeMounts"].items()) {
    if (std::ranges::any_of(volumes.items(), [&](const Value& volume) { return volume["name"] == mount["name"]; }))
      kept.push(mount);
  }
  container.at("volumeMounts") = std::move(kept);
}

Value placementFieldsOf(const Value& spec) {
  Value fields = Value::object();
  for (const auto* field : {"resources", "overhead", "tolerations", "nodeSelector"}) fields.add(field, spec[field]);
  fields.add("nodeAffinity", spec["affinity"]["nodeAffinity"]);
  for (const auto* list : kContainerLists) {
    Value& containers = fields.add(list, Value::array());
    for (const Value& container : spec[list].items()) {
      Value& kept = containers.push(Value::object());
      for (const auto* field : {"name", "resources", "ports", "restartPolicy", "restartPolicyRules"})
        kept.add(field, container[field]);
    }
  }
  return fields;
}

}  // namespace

std::string trialKeyOf(const Value& podTemplate) {
  Value spec = podTemplate["spec"];
  editContainers(spec, [](Value& container) {
    for (const auto* field : {"command", "args", "env"}) container.erase(field);
  });
  for (const auto* field : {"hostname", "subdomain"}) spec.erase(field);
  std::string text = manifest::toJson(spec);
  manifest::appendJson(text, podTemplate["metadata"]["annotations"]);
  for (const auto& [key, value] : podTemplate["metadata"]["labels"].members()) {
    if (!key.ends_with("job-name") && !key.ends_with("controller-uid")) text.append(key).append(value.text());
  }
  return sha1Hex(text);
}

Value trialPodOf(const Value& podTemplate, const Value& owner) {
  Value metadata = Value::object({{"name", "muster-trial"},
                                  {"labels", podTemplate["metadata"]["labels"]},
                                  {"annotations", podTemplate["metadata"]["annotations"]}});
  // A queue's webhook leaves a pod alone that names its Workload.
  metadata.at("annotations").at("kueue.x-k8s.io/workload") = "muster-trial";
  if (!owner.isNull()) metadata.at("ownerReferences").push(owner).erase("blockOwnerDeletion");
  Value spec = podTemplate["spec"];
  editContainers(spec, [&](Value& container) { dropLooseMounts(container, podTemplate["spec"]["volumes"]); });
  return Value::object({{"apiVersion", "v1"}, {"kind", "Pod"}, {"metadata", metadata}, {"spec", spec}});
}

TrialResult readTrial(int status, const Value& pod, std::string_view message) {
  constexpr size_t kLongestMessage = 400;
  if (!pod.isNull()) return {TrialVerdict::Accepted, {}, placementFieldsOf(pod["spec"])};
  // A full ResourceQuota is judged from its own status, for all of a job's pods together.
  if (message.contains("cannot create resource") || message.contains("exceeded quota") ||
      message.contains("status unknown for quota") || message.contains("does not support dry run")) {
    return {};
  }
  const bool byPolicy = message.contains("webhook") || message.contains("AdmissionPolicy");
  if (!byPolicy && status != 403 && status != 422) return {};
  for (const std::string_view lead : {"is forbidden: ", "is invalid: "}) {
    if (const size_t at = message.find(lead); at != std::string_view::npos) message.remove_prefix(at + lead.size());
  }
  if (message.size() > kLongestMessage) message = message.substr(0, message.rfind(' ', kLongestMessage));
  return {byPolicy || status == 422 ? TrialVerdict::Doubtful : TrialVerdict::Refused, std::string(message)};
}

Value withTrial(Value podTemplate, const TrialResult& result) {
  for (const auto& [field, value] : result.spec.members()) {
    Value& spec = podTemplate.at("spec");
    if (!value.isNull()) (field == "nodeAffinity" ? spec.at("affinity") : spec).at(field) = value;
  }
  return podTemplate;
}

}  // namespace muster::dialect
