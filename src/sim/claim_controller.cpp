#include "sim/claim_controller.h"

#include <fmt/core.h>

#include <algorithm>

#include "dialect/core/fields.h"
#include "dialect/dra/claim.h"
#include "sim/loader.h"

namespace muster::sim {

void ClaimController::observe(StoredObject& object) {
  templatesChanged_ |= object.kind == &templateKind_;
  if (object.kind != &claimKind_ || object.gone) return;
  const manifest::Value& status = object.value()["status"];
  const auto awaits = [](const manifest::Value& result) { return !result["bindingConditions"].isNull(); };
  const bool unprepared =
      status["devices"].isNull() && std::ranges::any_of(status["allocation"]["devices"]["results"].items(), awaits);
  if (unprepared || (object.deleting() && status["reservedFor"].items().empty())) unsettled_[object.key] = &object;
}

void ClaimController::tend(StoredObject& claim) {
  using manifest::Value;
  if (claim.gone) return;
  if (claim.deleting()) return store_.removeAtOnce(claim);
  Value devices = Value::array();
  for (const Value& result : claim.value()["status"]["allocation"]["devices"]["results"].items()) {
    Value& device = devices.push(
        Value::object({{"driver", result["driver"]}, {"pool", result["pool"]}, {"device", result["device"]}}));
    for (const Value& type : result["bindingConditions"].items())
      device.at("conditions").push(Value::object({{"type", type}, {"status", "True"}}));
  }
  claim.edit().at("status").at("devices") = std::move(devices);
  store_.commit(claim);
}

void ClaimController::podCreated(SimPod& pod) {
  if (!pod.live()) return;
  const Symbol& namespaceName = pod.pod.namespaceName;
  for (const dialect::ClaimUse& use : pod.pod.spec->claims) {
    if (!use.claim.empty() || model::findLabel(pod.pod.rest().claimNames, use.name) != nullptr) continue;
    const StoredObject* source = store_.find(templateKind_, namespaceName.view(), use.claimTemplate.view());
    if (source == nullptr) {
      waiting_.emplace(pod.serial, &pod);
      continue;
    }
    const std::string prefix = fmt::format("{}-{}-", pod.pod.name, use.name.view());
    std::string name;
    while (name.empty() || store_.find(claimKind_, namespaceName.view(), name) != nullptr)
      name = prefix + nameSuffix(prefix, claimsMade_++);
    StoredObject& claim = store_.addFrom(source->value()["spec"], claimKind_, namespaceName, name);
    claim.edit().at("metadata").at("ownerReferences").push(pod.asOwner());
    store_.commit(claim);
    pod.pod.editRest().claimNames.push_back({use.name, name});
  }
}

void ClaimController::podChanged(const SimPod& pod) {
  if (pod.live()) return;
  if (const Symbol* name = model::findLabel(pod.pod.rest().claimNames, dialect::kExtendedClaimUse)) {
    if (StoredObject* claim = store_.find(claimKind_, pod.pod.namespaceName.view(), name->view()))
      store_.removeAtOnce(*claim);
  }
  for (const dialect::ClaimUse& use : pod.pod.spec->claims) {
    const Symbol* name = use.claim.empty() ? model::findLabel(pod.pod.rest().claimNames, use.name) : &use.claim;
    StoredObject* claim =
        name != nullptr ? store_.find(claimKind_, pod.pod.namespaceName.view(), name->view()) : nullptr;
    if (claim == nullptr) continue;
    if (use.claim.empty()) {
      store_.removeAtOnce(*claim);
    } else {
      release(*claim, pod);
    }
  }
}

void ClaimController::release(StoredObject& claim, const SimPod& pod) {
  const dialect::dra::Consumer ended{pod.pod.name, pod.pod.rest().uid};
  const auto consumers = claim.value()["status"]["reservedFor"].items();
  std::vector<manifest::Value> others;
  for (const manifest::Value& consumer : consumers) {
    const dialect::dra::Consumer named{std::string(consumer["name"].text()), std::string(consumer["uid"].text())};
    if (consumer["resource"].text() != "pods" || !named.is(ended)) others.push_back(consumer);
  }
  if (others.size() == consumers.size()) return;
  const auto finalizers = claim.value()["metadata"]["finalizers"].items();
  const bool freed = others.empty() && std::ranges::count(finalizers, manifest::Value(dialect::dra::kFinalizer)) > 0;
  manifest::Value& status = claim.edit().at("status");
  if (freed) status.erase("allocation");
  if (freed) status.erase("devices");
  status.at("reservedFor") = manifest::Value::fromItems(std::move(others));
  store_.commit(claim);
}

void ClaimController::settle() {
  while (!unsettled_.empty()) tend(*unsettled_.extract(unsettled_.begin()).mapped());
  if (!std::exchange(templatesChanged_, false)) return;
  for (const auto& [serial, pod] : std::exchange(waiting_, {})) {
    if (!pod->live()) continue;
    podCreated(*pod);
    cluster_.publish(*pod);
  }
}

}  // namespace muster::sim
