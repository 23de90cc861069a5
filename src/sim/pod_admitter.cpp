#include "sim/pod_admitter.h"

#include <algorithm>

#include "base/error.h"
#include "base/supposing.h"
#include "sim/cluster.h"

namespace muster::sim {
namespace {

using manifest::Value;

bool taintsItsDevices(const NodePlan& plan) {
  return std::ranges::any_of(plan.node.taints, [&](const model::Taint& taint) {
    return dialect::isExtendedResource(taint.key.view()) &&
           model::amountOf(plan.node.allocatable, taint.key.view()) > 0;
  });
}

bool isOfACloud(const NodePlan& plan) {
  return std::ranges::any_of(plan.node.labels, [](const model::Label& label) {
    const std::string_view key = label.key.view();
    return key.starts_with("cloud.google.com/gke-") || key.starts_with("kubernetes.azure.com/") ||
           key.starts_with("eks.amazonaws.com/");
  });
}

}  // namespace

bool addsTolerationsIn(const Scenario& scenario) {
  if (std::ranges::none_of(scenario.nodes, taintsItsDevices)) return false;
  if (!scenario.ofCluster) return true;
  bool any = false;
  for (const PodPlan& plan : scenario.pods) {
    if (plan.pod.uid.empty() || model::acceleratorsIn(plan.pod.spec->needs->requests) == 0) continue;
    if (!dialect::missingTolerations(*plan.pod.spec->needs).empty()) return false;
    any = true;
  }
  return any || std::ranges::any_of(scenario.nodes, isOfACloud);
}

PodAdmitter::PodAdmitter(const Scenario& scenario, bool addsTolerations, Store& store) : store_(store) {
  rules_.addsTolerations = addsTolerations;
  for (const ObjectPlan& plan : scenario.objects) {
    if (plan.kind != nullptr && plan.kind->name == "ResourceQuota")
      quotas_[plan.object["metadata"]["namespace"].text()];
  }
}

PodAdmitter::Admitted PodAdmitter::complete(const PodPlan& plan) const {
  const Symbol& space = plan.pod.namespaceName;
  Admitted admitted{plan.pod.spec, plan.pod.spec, plan.source};
  model::Needs needs = *plan.pod.spec->needs;
  if (plan.source) {
    admitted.source = std::make_shared<const Value>(rules_.admit(space, *plan.source));
    const model::SharedNeeds completed = dialect::decodePod(*admitted.source, space.view()).spec->needs;
    needs.requests = completed->requests;
    needs.nodes = completed->nodes;
  } else if (rules_.addsTolerations) {
    std::ranges::copy(dialect::missingTolerations(needs), std::back_inserter(needs.nodes.tolerations));
  }
  auto spec = std::make_shared<dialect::PodSpec>(*plan.pod.spec);
  spec->needs = model::intern(std::move(needs));
  admitted.spec = std::move(spec);
  if (quotas_.contains(space)) {
    admitted.charge = std::make_shared<const dialect::QuotaCharge>(
        dialect::quotaChargeOf(*admitted.spec, space, admitted.source ? *admitted.source : Value()));
  }
  return admitted;
}

std::string PodAdmitter::admit(PodPlan& plan) {
  const auto quotas = quotas_.find(plan.pod.namespaceName);
  if (!rules_.addsTolerations && quotas == quotas_.end() && !rules_.hasRulesFor(plan.pod.namespaceName)) return {};
  try {
    if (last_.before != plan.pod.spec) last_ = complete(plan);
  } catch (const InputError& error) {
    return error.what();
  }
  if (quotas != quotas_.end()) {
    for (const auto& [name, quota] : quotas->second) {
      std::string why = quota.rules.whyIncomplete(*last_.charge);
      if (why.empty()) why = quota.rules.whyNotNow(std::span(last_.charge.get(), 1));
      if (!why.empty()) return why;
    }
  }
  plan.pod.spec = last_.spec;
  plan.source = last_.source;
  justAdmitted_ = quotas != quotas_.end();
  return {};
}

void PodAdmitter::count(const Symbol& namespaceName, const dialect::QuotaCharge& charge, int sign, bool ofInput) {
  for (auto& [name, quota] : quotas_.at(namespaceName)) {
    if (!ofInput || !quota.countsInput) quota.rules.add(charge, sign);
  }
  changed_.insert(namespaceName);
}

void PodAdmitter::podCreated(SimPod& pod) {
  const Symbol& space = pod.pod.namespaceName;
  if (!quotas_.contains(space) || !pod.live()) return;
  const bool admitted = std::exchange(justAdmitted_, false);
  const auto& charge = charges_[&pod] =
      admitted ? last_.charge
               : std::make_shared<const dialect::QuotaCharge>(dialect::quotaChargeOf(*pod.pod.spec, space));
  count(space, *charge, 1, !admitted);
}

void PodAdmitter::podChanged(const SimPod& pod) {
  if (charges_.empty() || pod.live()) return;
  const auto charge = charges_.find(&pod);
  if (charge == charges_.end()) return;
  count(pod.pod.namespaceName, *charge->second, -1, false);
  charges_.erase(charge);
  eased_ = true;
}

void PodAdmitter::observe(StoredObject& object) {
  if (object.kind->role != control::Role::Admission || writing_) return;
  if (rules_.set(object.kind->name, object.namespaceName, object.name, object.gone ? Value() : object.value())) {
    last_ = {};
    eased_ = true;
  }
  if (object.kind->name != "ResourceQuota") return;
  eased_ = true;
  changed_.insert(object.namespaceName);
  auto& quotas = quotas_[object.namespaceName];
  const bool isNew = quotas.erase(object.name) == 0;
  if (object.gone) return;
  Quota quota{dialect::ResourceQuota(object.value()), &object, isNew && !object.value()["status"]["used"].isNull()};
  if (!quota.countsInput) {
    quota.rules.clearUse();
    for (const auto& [pod, charge] : charges_) {
      if (pod->pod.namespaceName == object.namespaceName) quota.rules.add(*charge, 1);
    }
  }
  quotas.emplace(object.name, std::move(quota));
}

void PodAdmitter::settle() {
  const Supposing writing(writing_, true);
  for (const Symbol& space : std::exchange(changed_, {})) {
    for (auto& [name, quota] : quotas_.at(space)) {
      Value used = quota.rules.use();
      if (used == quota.object->value()["status"]["used"]) continue;
      quota.object->edit().at("status").at("used") = std::move(used);
      store_.commit(*quota.object);
    }
  }
}

}  // namespace muster::sim
