#include "dialect/core/constraints.h"

#include <algorithm>

#include "base/error.h"
#include "dialect/core/fields.h"
#include "dialect/core/node_features.h"
#include "dialect/core/requests.h"

namespace muster::dialect {
namespace {

using manifest::Value;

constexpr std::string_view kRequiredTerms = "requiredDuringSchedulingIgnoredDuringExecution";
constexpr std::string_view kPreferredTerms = "preferredDuringSchedulingIgnoredDuringExecution";

// True for the first choice, false for the second.
bool decodeChoice(const Value& object, std::string_view field, std::string_view yes, std::string_view no,
                  bool fallback) {
  const std::string_view choice = object[field].text();
  if (choice.empty()) return fallback;
  if (choice != yes && choice != no) {
    refuseAt(object[field].line(), "{} must be {} or {}, not \"{:.60}\"", field, yes, no, choice);
  }
  return choice == yes;
}

model::NodeTerm decodeNodeTerm(const Value& term) {
  model::NodeTerm decoded{decodeRequirements(term["matchExpressions"]), decodeRequirements(term["matchFields"])};
  for (const model::Requirement& field : decoded.name) {
    if (field.key.view() != "metadata.name")
      refuseAt(term["matchFields"].line(), "matchFields takes only metadata.name");
  }
  return decoded;
}

model::NodeFilter decodeNodeFilter(const Value& spec) {
  model::NodeFilter filter{.selector = decodeLabels(spec["nodeSelector"])};
  const Value& affinity = spec["affinity"]["nodeAffinity"];
  if (!affinity[kRequiredTerms].isNull()) filter.required = decodeNodeSelector(affinity[kRequiredTerms]);
  for (const Value& term : affinity[kPreferredTerms].items()) {
    filter.preferred.push_back({decodeCount(term["weight"], "weight", 0), decodeNodeTerm(term["preference"])});
  }
  for (const Value& toleration : spec["tolerations"].items()) {
    model::Toleration decoded{.key = toleration["key"].text(),
                              .value = toleration["value"].text(),
                              .anyValue = decodeChoice(toleration, "operator", "Exists", "Equal", false)};
    if (!toleration["effect"].text().empty()) decoded.effect = decodeTaintEffect(toleration["effect"]);
    filter.tolerations.push_back(std::move(decoded));
  }
  return filter;
}

void addHostPorts(const Value& container, bool hostNetwork, std::vector<model::HostPort>& ports) {
  for (const Value& port : container["ports"].items()) {
    int number = decodeCount(port["hostPort"], "hostPort", 0);
    if (number == 0 && hostNetwork) number = decodeCount(port["containerPort"], "containerPort", 0);
    if (number == 0) continue;
    const std::string_view address = port["hostIP"].text();
    const std::string_view protocol = port["protocol"].text();
    ports.push_back({address == "0.0.0.0" ? "" : address, protocol.empty() ? "TCP" : protocol, number});
  }
}

// Reads the terms that select other pods, as seen from one pod.
class TermReader {
 public:
  TermReader(const Symbol& namespaceName, const model::Labels& labels) : namespace_(namespaceName), labels_(labels) {}

  void readAffinity(const Value& affinity, int sign, std::vector<model::PodTerm>& required,
                    std::vector<model::PodTerm>& preferred) const {
    for (const Value& term : affinity[kRequiredTerms].items()) required.push_back(podTerm(term, 0));
    for (const Value& term : affinity[kPreferredTerms].items()) {
      preferred.push_back(podTerm(term["podAffinityTerm"], sign * decodeCount(term["weight"], "weight", 0)));
    }
  }

  model::Spread spread(const Value& constraint) const {
    model::Spread decoded{
        .pods = {.labels = selector(constraint), .namespaces = {namespace_}},
        .topologyKey = topologyKey(constraint),
        .maxSkew = decodeCount(constraint["maxSkew"], "maxSkew", 0),
        .minDomains = decodeCount(constraint["minDomains"], "minDomains", 1),
        .required = decodeChoice(constraint, "whenUnsatisfiable", "DoNotSchedule", "ScheduleAnyway", true),
        .honourNodeAffinity = decodeChoice(constraint, "nodeAffinityPolicy", "Honor", "Ignore", true),
        .honourTaints = decodeChoice(constraint, "nodeTaintsPolicy", "Honor", "Ignore", false)};
    if (decoded.maxSkew < 1) refuseAt(constraint.line(), "maxSkew must be at least 1");
    // kube-scheduler counts no pod for an empty selector.
    if (decoded.pods.labels.empty()) decoded.pods.labels = model::selectNothing();
    return decoded;
  }

 private:
  static Symbol topologyKey(const Value& term) {
    if (term["topologyKey"].text().empty()) refuseAt(term.line(), "topologyKey is missing");
    return term["topologyKey"].text();
  }

  model::PodTerm podTerm(const Value& term, int weight) const {
    model::PodMatcher pods{.labels = selector(term)};
    for (const Value& name : term["namespaces"].items()) pods.namespaces.emplace_back(name.text());
    if (!term["namespaceSelector"].isNull()) {
      pods.namespaceSelector = decodeLabelSelector(term["namespaceSelector"]);
    } else if (pods.namespaces.empty()) {
      pods.namespaces.push_back(namespace_);
    }
    return {std::move(pods), topologyKey(term), weight};
  }

  model::Selector selector(const Value& term) const {
    model::Selector decoded = decodeLabelSelector(term["labelSelector"]);
    addOwnLabels(term["matchLabelKeys"], model::Requirement::Operator::In, decoded);
    addOwnLabels(term["mismatchLabelKeys"], model::Requirement::Operator::NotIn, decoded);
    return decoded;
  }

  void addOwnLabels(const Value& keys, model::Requirement::Operator op, model::Selector& into) const {
    for (const Value& item : keys.items()) {
      const Symbol key = item.text();
      const Symbol* value = model::findLabel(labels_, key);
      // The API server has merged the keys of a stored pod, with the values they had then.
      const bool merged = std::ranges::any_of(into, [&](const auto& it) { return it.key == key && it.op == op; });
      if (value != nullptr && !merged) into.push_back({key, op, {*value}});
    }
  }

  const Symbol& namespace_;
  const model::Labels& labels_;
};

}  // namespace

std::vector<model::NodeTerm> decodeNodeSelector(const Value& selector) {
  std::vector<model::NodeTerm> terms;
  std::ranges::transform(selector["nodeSelectorTerms"].items(), std::back_inserter(terms), decodeNodeTerm);
  return terms;
}

model::TaintEffect decodeTaintEffect(const Value& effect) {
  if (effect.text() == "NoSchedule") return model::TaintEffect::NoSchedule;
  if (effect.text() == "PreferNoSchedule") return model::TaintEffect::PreferNoSchedule;
  if (effect.text() == "NoExecute") return model::TaintEffect::NoExecute;
  refuseAt(effect.line(), "effect \"{:.60}\" is none of NoSchedule, PreferNoSchedule and NoExecute", effect.text());
}

void decodeConstraints(const Value& podSpec, const Symbol& namespaceName, const model::Labels& labels,
                       model::Needs& needs) {
  needs.nodes = decodeNodeFilter(podSpec);
  addNeededFeatures(podSpec, needs);

  const bool hostNetwork = podSpec["hostNetwork"].boolean();
  for (const Value& container : podSpec["initContainers"].items()) {
    if (isSidecar(container)) addHostPorts(container, hostNetwork, needs.hostPorts);
  }
  for (const Value& container : podSpec["containers"].items()) addHostPorts(container, hostNetwork, needs.hostPorts);

  const TermReader terms(namespaceName, labels);
  terms.readAffinity(podSpec["affinity"]["podAffinity"], 1, needs.affinity, needs.preferredPods);
  terms.readAffinity(podSpec["affinity"]["podAntiAffinity"], -1, needs.antiAffinity, needs.preferredPods);
  for (const Value& constraint : podSpec["topologySpreadConstraints"].items()) {
    needs.spread.push_back(terms.spread(constraint));
  }
}

}  // namespace muster::dialect
