#include "fleet/node_plan.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/strings.h"
#include "fleet/pools.h"
#include "fleet/resource_slices.h"
#include "fleet/validate.h"

namespace muster::fleet {
namespace {

using kube::Request;
using manifest::Value;

void refuseRealNodes(const std::vector<std::string>& names) {
  refuse("this cluster has real nodes ({}); to add fake ones beside them, give --allow-real-cluster", someOf(names));
}

std::string nodePath(std::string_view name, std::string_view subresource = {}) {
  return kube::withQuery(kube::resources::nodes().path({}, name, subresource), "fieldManager", kFieldManager);
}

// Sets what differs, and removes only keys that the fleet itself once wrote.
Value metadataPatch(const Value& wanted, const Value& existing, const std::string& section) {
  Value patch;
  for (const auto& [key, value] : wanted[section].members()) {
    if (existing[section][key] != value) patch.at(key) = value;
  }
  for (const Value& managed : existing["managedFields"].items()) {
    if (managed["manager"] != kFieldManager) continue;
    for (const auto& [field, unused] : managed["fieldsV1"]["f:metadata"]["f:" + section].members()) {
      if (field.starts_with("f:") && wanted[section][field.substr(2)].isNull()) patch.at(field.substr(2)) = Value();
    }
  }
  if (section == "labels" && wanted[section][kGroupLabel].isNull() && !existing[section][kGroupLabel].isNull()) {
    patch.at(kGroupLabel) = Value();
  }
  return patch;
}

// Null if nothing changes. Taints that others set stay.
Value mergedTaints(const Value& wanted, const Value& existing) {
  Value merged = Value::array();
  for (const Value& taint : existing.items()) {
    const auto sameKey = [&](const Value& other) { return other["key"] == taint["key"]; };
    if (taint["key"] != kFakeKey && std::ranges::none_of(wanted.items(), sameKey)) merged.push(taint);
  }
  for (const Value& taint : wanted.items()) merged.push(taint);
  return std::ranges::is_permutation(merged.items(), existing.items()) ? Value() : merged;
}

Value quantitiesPatch(const Value& wanted, const Value& existing) {
  Value patch;
  for (const auto& [name, amount] : wanted.members()) {
    if (!sameQuantity(amount, existing[name])) patch.at(name) = amount;
  }
  for (const auto& [name, amount] : existing.members()) {
    if (wanted[name].isNull()) patch.at(name) = Value();
  }
  return patch;
}

}  // namespace

bool checkForRealNodes(kube::Client& client, bool allowed) {
  std::vector<std::string> real;
  client.forEach(kube::resources::nodes().path(), [&](const Value& node) {
    if (!isFake(node)) real.emplace_back(node["metadata"]["name"].text());
  });
  if (!real.empty() && !allowed) refuseRealNodes(real);
  return !real.empty();
}

NodePlan::NodePlan(kube::Client& client, const Spec& spec) : client_(client), spec_(spec) {
  maker_.emplace(spec,
                 Surroundings{.realNodes = checkForRealNodes(client, spec.allowRealCluster), .ownControllers = true});
  std::map<std::string, int, std::less<>> unseen;
  for (int index = 0; index < fixedNodeCount(spec); ++index) {
    unseen.emplace(maker_->node(index)["metadata"]["name"].text(), index);
  }
  client.forEach(kube::resources::nodes().path(), [&](const Value& node) {
    const Value& metadata = node["metadata"];
    const bool ours = isFake(node) && metadata["labels"][kFleetLabel] == spec.name;
    const auto wanted = unseen.find(metadata["name"].text());
    if (wanted == unseen.end()) {
      if (ours && !isGained(spec, node))
        surplus_.push_back(Value::object({{"name", metadata["name"]}, {"uid", metadata["uid"]}}));
      return;
    }
    if (!ours) refuse("the node {} exists and is not this fleet's: choose another --name", wanted->first);
    planUpdate(maker_->node(wanted->second), node);
    unseen.erase(wanted);
  });
  for (const auto& [name, index] : unseen) missing_.push_back(index);
  std::ranges::sort(missing_);
}

void NodePlan::planUpdate(const Value& wanted, const Value& existing) {
  Value patch;
  for (const char* section : {"labels", "annotations"}) {
    Value changed = metadataPatch(wanted["metadata"], existing["metadata"], section);
    if (!changed.isNull()) patch.at("metadata").at(section) = std::move(changed);
  }
  if (Value taints = mergedTaints(wanted["spec"]["taints"], existing["spec"]["taints"]); !taints.isNull()) {
    patch.at("spec").at("taints") = std::move(taints);
  }
  Value statusPatch;
  for (const char* section : {"capacity", "allocatable"}) {
    Value changed = quantitiesPatch(wanted["status"][section], existing["status"][section]);
    if (!changed.isNull()) statusPatch.at("status").at(section) = std::move(changed);
  }
  // A controller that serves exec adds an address of its own.
  const std::span addresses = existing["status"]["addresses"].items();
  const auto isThere = [&](const Value& address) { return std::ranges::find(addresses, address) != addresses.end(); };
  if (!std::ranges::all_of(wanted["status"]["addresses"].items(), isThere)) {
    statusPatch.at("status").at("addresses") = wanted["status"]["addresses"];
  }
  const std::string_view name = wanted["metadata"]["name"].text();
  if (!patch.isNull()) updates_.push_back(Request::patch(nodePath(name), patch));
  if (!statusPatch.isNull()) updates_.push_back(Request::patch(nodePath(name, "status"), statusPatch));
  if (!patch.isNull() || !statusPatch.isNull()) ++updated_;
}

NodeChanges NodePlan::changes() const {
  const auto created = static_cast<int>(missing_.size());
  return {created, updated_, fixedNodeCount(spec_) - created - updated_, static_cast<int>(surplus_.size())};
}

void NodePlan::rehearse() const {
  if (hasResourceSlices(spec_)) requireResourceSlices(client_);
  if (missing_.empty()) return;
  const std::string path = kube::withQuery(kube::withQuery(nodePath({}), "dryRun", "All"), "fieldValidation", "Strict");
  const kube::Response response = client_.call(Request::post(path, maker_->node(missing_.front())));
  if (response.status == 400 || response.status == 422) {
    refuse("{}: {}", spec_.templateFile.empty() ? "the nodes are not valid" : spec_.templateFile, response.message);
  }
  response.check();
}

void NodePlan::carryOut() const {
  removeNodes(client_, surplus_);
  client_.sendAll(updates_.size() + missing_.size(), [&](size_t i) {
    Request request =
        i < updates_.size() ? updates_[i] : Request::post(nodePath({}), maker_->node(missing_[i - updates_.size()]));
    request.discardReply = true;
    return request;
  });
  convergeResourceSlices(client_, spec_, *maker_);
}

void removeNodes(kube::Client& client, const std::vector<Value>& metadata) {
  client.sendAll(
      metadata.size(),
      [&](size_t i) {
        return Request::remove(kube::resources::nodes().path({}, metadata[i]["name"].text()),
                               Value::object({{"preconditions", Value::object({{"uid", metadata[i]["uid"]}})}}));
      },
      kube::checkUnlessGone);
  // The garbage collector would get to them, where one runs.
  client.sendAll(
      metadata.size(),
      [&](size_t i) {
        return Request::remove(kube::resources::leases().path(kNodeLeaseNamespace, metadata[i]["name"].text()));
      },
      kube::checkUnlessGone);
}

}  // namespace muster::fleet
