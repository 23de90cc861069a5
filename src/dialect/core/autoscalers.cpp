#include "dialect/core/autoscalers.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/sha1.h"
#include "base/strings.h"
#include "dialect/core/fields.h"
#include "manifest/json.h"
#include "model/gang.h"

namespace muster::dialect {
namespace {

using manifest::Value;

constexpr std::string_view kMustHold = "requiredDuringSchedulingIgnoredDuringExecution";
constexpr std::string_view kExclusiveDomainLabel = "muster.dev/exclusive-domain";
constexpr std::array<std::string_view, 2> kNodeKeepers{"cluster-autoscaler.kubernetes.io/scale-down-disabled",
                                                       "karpenter.sh/do-not-disrupt"};

std::string shortHashOf(std::string_view text) { return sha1Hex(text).substr(0, 12); }

Value encodeRequirements(const model::Selector& selector) {
  constexpr std::array kOperators{"In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"};
  Value list = Value::array();
  for (const model::Requirement& requirement : selector) {
    Value& item = list.push(Value::object(
        {{"key", requirement.key.view()}, {"operator", kOperators[static_cast<size_t>(requirement.op)]}}));
    for (const Symbol& value : requirement.values) item.at("values").push(value.view());
  }
  return list;
}

// A node must match one term of each list, and Kubernetes takes one list.
Value encodeNodeTerms(const model::NodeFilter& filter, const Value& requirements) {
  constexpr size_t kMostTerms = 64;
  std::vector<model::NodeTerm> terms{{.labels = decodeRequirements(requirements)}};
  const auto narrowTo = [&](const std::vector<model::NodeTerm>& choices) {
    for (const model::NodeTerm& term : std::exchange(terms, {})) {
      for (model::NodeTerm both : choices) {
        both.labels.insert(both.labels.end(), term.labels.begin(), term.labels.end());
        both.name.insert(both.name.end(), term.name.begin(), term.name.end());
        if (terms.size() < kMostTerms) terms.push_back(std::move(both));
      }
    }
  };
  if (filter.required) narrowTo(*filter.required);
  for (const model::Reach& reach : filter.reaches) narrowTo(reach.terms);
  if (terms.size() == 1 && terms[0].labels.empty() && terms[0].name.empty()) return {};
  // An empty term matches no node.
  if (terms.empty()) terms.emplace_back();
  Value list;
  for (const model::NodeTerm& term : terms) {
    list.push(Value::object(
        {{"matchExpressions", encodeRequirements(term.labels)}, {"matchFields", encodeRequirements(term.name)}}));
  }
  return list;
}

Value encodeToleration(const model::Toleration& toleration) {
  constexpr std::array kEffects{"NoSchedule", "PreferNoSchedule", "NoExecute"};
  return Value::object({{"key", toleration.key.view()},
                        {"operator", toleration.anyValue ? "Exists" : "Equal"},
                        {"value", toleration.value.view()},
                        {"effect", toleration.effect ? kEffects[static_cast<size_t>(*toleration.effect)] : ""}});
}

Value encodeContainer(const model::Needs& needs) {
  // It meets the strictest level of Pod Security.
  const Value security = Value::object({{"runAsNonRoot", true},
                                        {"allowPrivilegeEscalation", false},
                                        {"capabilities", Value::object({{"drop", Value::array({"ALL"})}})},
                                        {"seccompProfile", Value::object({{"type", "RuntimeDefault"}})}});
  Value container = Value::object({{"name", "placeholder"}, {"image", "pause"}, {"securityContext", security}});
  for (const auto& [resource, amount] : needs.requests) {
    for (const auto* field : {"requests", "limits"})
      container.at("resources").at(field).at(resource.view()) =
          encodeQuantity(resource.view(), static_cast<double>(amount));
  }
  for (const model::HostPort& port : needs.hostPorts) {
    container.at("ports").push(Value::object({{"containerPort", port.port},
                                              {"hostPort", port.port},
                                              {"protocol", port.protocol.view()},
                                              {"hostIP", port.address.view()}}));
  }
  return container;
}

void addPodTerm(Value& pod, std::string_view kind, const model::PodTerm& term) {
  Value encoded = Value::object({{"topologyKey", term.topologyKey.view()}});
  encoded.at("labelSelector").at("matchExpressions") = encodeRequirements(term.pods.labels);
  for (const Symbol& name : term.pods.namespaces) encoded.at("namespaces").push(name.view());
  if (term.pods.namespaceSelector)
    encoded.at("namespaceSelector").at("matchExpressions") = encodeRequirements(*term.pods.namespaceSelector);
  pod.at("spec").at("affinity").at(kind).at(kMustHold).push(std::move(encoded));
}

// A placeholder has none of the job's labels, or Services and budgets would select it. A rule that selects the job's
// own pods therefore selects its placeholders instead.
void addOwnRules(Value& pod, const model::WantedPods& pods, const model::PodMatcher& siblings) {
  const auto selectsItself = [&](const model::PodTerm& term) {
    return model::matches(term.pods.labels, pods.labels ? *pods.labels : model::Labels());
  };
  for (const model::PodTerm& term : pods.needs->affinity)
    addPodTerm(pod, "podAffinity", selectsItself(term) ? model::PodTerm{siblings, term.topologyKey} : term);
  for (const model::PodTerm& term : pods.needs->antiAffinity) {
    addPodTerm(pod, "podAntiAffinity", term);
    if (selectsItself(term)) addPodTerm(pod, "podAntiAffinity", {siblings, term.topologyKey});
  }
}

void addDomain(Value& pod, const std::string& gang, const model::SharedDomain& domain) {
  using Operator = model::Requirement::Operator;
  const Symbol key =
      domain.exclusive ? std::string(kExclusiveDomainLabel) : fmt::format("muster.dev/domain-{}", domain.subgroup);
  const Symbol value = fmt::format("{}-{}", gang, domain.subgroup);
  pod.at("metadata").at("labels").at(key.view()) = value.view();
  addPodTerm(pod, "podAffinity", {{.labels = {{key, Operator::In, {value}}}}, domain.label});
  if (domain.exclusive)
    addPodTerm(pod, "podAntiAffinity",
               {{.labels = {{key, Operator::Exists}, {key, Operator::NotIn, {value}}}}, domain.label});
}

}  // namespace

Value placeholderFor(const model::UnseenGang& gang, const model::WantedPods& pods, const Value& nodeRequirements) {
  const std::string id = shortHashOf(gang.key);
  Value pod = Value::object({{"apiVersion", "v1"}, {"kind", "Pod"}});
  pod.at("metadata") = Value::object({{"namespace", kPlaceholderNamespace},
                                      {"labels", Value::object({{std::string(kPlaceholderLabel), id}})},
                                      {"annotations", Value::object({{"muster.dev/placeholder-for", gang.name}})}});
  pod.at("spec") = Value::object({{"schedulerName", kPlaceholderScheduler},
                                  {"automountServiceAccountToken", false},
                                  {"containers", Value::array({encodeContainer(*pods.needs)})}});
  const model::NodeFilter& filter = pods.needs->nodes;
  for (const auto& [key, value] : filter.selector) pod.at("spec").at("nodeSelector").at(key.view()) = value.view();
  for (const model::Toleration& toleration : filter.tolerations)
    pod.at("spec").at("tolerations").push(encodeToleration(toleration));
  if (Value terms = encodeNodeTerms(filter, nodeRequirements); !terms.isNull())
    pod.at("spec").at("affinity").at("nodeAffinity").at(kMustHold).at("nodeSelectorTerms") = std::move(terms);

  // The engine's own marks of exclusivity are on no real pod.
  model::Needs stated = *pods.needs;
  for (model::PodTerm& term : stated.antiAffinity)
    std::erase_if(term.pods.labels,
                  [](const model::Requirement& it) { return it.key.view() == model::kExclusiveToLabel; });
  std::erase_if(stated.antiAffinity, [](const model::PodTerm& term) { return term.pods.labels.empty(); });
  model::WantedPods own = pods;
  own.needs = model::intern(std::move(stated));
  if (pods.labels) {
    model::Labels labels = *pods.labels;
    std::erase_if(labels, [](const model::Label& it) { return it.key.view() == model::kExclusionClassLabel; });
    own.labels = std::make_shared<const model::Labels>(std::move(labels));
  }
  addOwnRules(pod, own, {.labels = {{kPlaceholderLabel, model::Requirement::Operator::In, {id}}}});
  for (const model::SharedDomain& domain : pods.domains) addDomain(pod, id, domain);
  return pod;
}

std::string placeholderPrefixOf(const Value& placeholder) {
  return fmt::format("{}-{}-", kPlaceholderScheduler, shortHashOf(manifest::toJson(placeholder)));
}

bool isPlaceholderName(std::string_view name) { return name.starts_with(kPlaceholderScheduler); }

Value annotationsToHold(const Value& annotations) {
  Value patch;
  std::vector<std::string_view> added;
  for (const std::string_view key : kNodeKeepers) {
    if (annotations[key].isNull()) patch.at(added.emplace_back(key)) = "true";
  }
  patch.at(kHeldAnnotation) = joined(added, ",");
  return patch;
}

Value annotationsToRelease(const Value& annotations) {
  Value patch = Value::object({{std::string(kHeldAnnotation), Value()}});
  for (const std::string_view key : kNodeKeepers) {
    if (annotations[kHeldAnnotation].text().contains(key)) patch.at(key) = {};
  }
  return patch;
}

}  // namespace muster::dialect
