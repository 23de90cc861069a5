#include "fleet/spec.h"

#include <re2/re2.h>

#include <algorithm>

#include "base/error.h"
#include "base/limits.h"
#include "base/quantity.h"
#include "dialect/core/label_syntax.h"
#include "fleet/addresses.h"
#include "fleet/deployment.h"
#include "fleet/node_maker.h"
#include "fleet/pools.h"

namespace muster::fleet {
namespace {

void requireAtLeast(std::string_view what, double value, double least) {
  if (!(value >= least)) refuse("{} must be at least {}, not {}", what, least, value);
}

void requireQuantity(std::string_view what, std::string_view text) {
  if (parseMilliQuantity(text).value_or(-1) < 0) refuse("{} \"{}\" is not a quantity such as 64 or 512Gi", what, text);
}

}  // namespace

void takeGb200Sizes(Spec& spec) {
  spec.cpu = "144";
  spec.memory = "960Gi";
  spec.gpus = 4;
  spec.nodesPerRack = 18;
}

void checkFleetName(std::string_view name) { checkName("the fleet's name", name); }

void checkName(std::string_view what, std::string_view name) {
  if (!RE2::FullMatch(std::string(name), "[a-z0-9]([-a-z0-9]{0,38}[a-z0-9])?")) {
    refuse("{} \"{}\" must be at most 40 lower-case letters, digits and dashes", what, name);
  }
}

void checkResources(std::string_view cpu, std::string_view memory, const std::vector<std::string>& others) {
  requireQuantity("the CPU count", cpu);
  requireQuantity("the memory", memory);
  for (const std::string& resource : others) {
    const size_t equals = resource.find('=');
    if (equals == std::string::npos || equals == 0) refuse("the resource \"{}\" is not name=quantity", resource);
    requireQuantity(resource.substr(0, equals), resource.substr(equals + 1));
  }
}

void checkSettings(const Settings& settings) {
  requireAtLeast("the parallelism", settings.parallelism, 1);
  requireAtLeast("the lease duration", settings.leaseSeconds, 0);
  requireAtLeast("the QPS", settings.qps, 0);
  requireAtLeast("the burst", settings.burst, 0);
  requireAtLeast("the number of refusals", settings.refusals, 0);
  parseCidr(settings.podCidr);
  if (!settings.nodeIp.empty() && !parseAddress(settings.nodeIp)) {
    refuse("the node IP \"{}\" is not an IPv4 address", settings.nodeIp);
  }
}

void checkSpec(const Spec& spec) {
  checkFleetName(spec.name);
  checkSettings(spec.settings);
  requireAtLeast("the node count", spec.nodeCount, 0);
  if (static_cast<size_t>(spec.nodeCount) > kMaxNodes) refuse("a fleet has at most {} nodes", kMaxNodes);
  requireAtLeast("nodes per controller", spec.nodesPerController, 1);
  requireAtLeast("nodes per rack", spec.nodesPerRack, 1);
  requireAtLeast("racks per block", spec.racksPerBlock, 1);
  requireAtLeast("zones", spec.zones, 1);
  requireAtLeast("pods per node", spec.pods, 0);
  requireAtLeast("GPUs per node", spec.gpus, 0);
  checkResources(spec.cpu, spec.memory, spec.resources);
  checkPools(spec);
  if (spec.exec && spec.controller != ControllerKind::Muster) refuse("--exec needs --controller muster");
  parseLabel(fmt::format("{}={}", kPoolLabel, spec.pool), "the pool label");
  for (const std::string& label : spec.labels) parseLabel(label, "the label");
  checkPlacement(spec);
  addressesPerGroup(spec);
  NodeMaker(spec).check();
}

std::pair<std::string, std::string> parseLabel(std::string_view text, std::string_view what) {
  const size_t equals = text.find('=');
  const std::string_view key = text.substr(0, equals);
  const std::string_view value = text.substr(equals + 1);
  if (equals == std::string_view::npos || !dialect::isLabelKey(key) || !dialect::isLabelValue(value)) {
    refuse("{} \"{}\" is not a valid key=value", what, text);
  }
  return {std::string(key), std::string(value)};
}

std::string_view nameOf(ControllerKind kind) {
  if (kind == ControllerKind::Muster) return "muster";
  return kind == ControllerKind::Kwok ? "kwok" : "none";
}

ControllerKind controllerKindNamed(std::string_view name) {
  for (const auto kind : {ControllerKind::Muster, ControllerKind::Kwok, ControllerKind::None}) {
    if (nameOf(kind) == name) return kind;
  }
  refuse("the controller \"{}\" is not muster, kwok or none", name);
}

int groupCount(const Spec& spec) { return groupOf(spec, fixedNodeCount(spec)) + 1; }

// Nodes that pools gain join the last group.
int groupOf(const Spec& spec, int nodeIndex) {
  return spec.grouped ? std::min(nodeIndex, std::max(fixedNodeCount(spec) - 1, 0)) / spec.nodesPerController : 0;
}

std::string sharedName(std::string_view fleet) { return fmt::format("muster-fleet-{}", fleet); }

std::string controllerName(std::string_view fleet, int group) { return fmt::format("{}-controller-{}", fleet, group); }

std::string fleetSelector(std::string_view fleet) { return fmt::format("{}={}", kFleetLabel, fleet); }

}  // namespace muster::fleet
