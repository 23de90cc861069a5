#include "fleet/validate.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/error.h"
#include "base/strings.h"
#include "dialect/core/fields.h"
#include "fleet/node_maker.h"
#include "fleet/pools.h"
#include "fleet/resource_slices.h"

namespace muster::fleet {
namespace {

using manifest::Value;
using Names = std::vector<std::string>;
using NameSet = std::set<std::string, std::less<>>;

std::string ofFleet(const std::string& path, const Spec& spec) {
  return kube::withQuery(path, "labelSelector", fleetSelector(spec.name));
}

NameSet liveLeases(kube::Client& client, const std::string& path) {
  NameSet live;
  const Time now = wallClock();
  client.forEach(path, [&](const Value& lease) {
    const Time renewed = parseTimestamp(lease["spec"]["renewTime"].text()).value_or(0);
    if (renewed + lease["spec"]["leaseDurationSeconds"].integer() * kSecond > now) {
      live.emplace(lease["metadata"]["name"].text());
    }
  });
  return live;
}

bool takesPods(const Value& node) { return dialect::isTrue(node, "Ready") && !node["spec"]["unschedulable"].boolean(); }

// Empty if there is none.
std::string capacityMismatch(const Value& wanted, const Value& node) {
  for (const char* section : {"capacity", "allocatable"}) {
    for (const auto& [name, amount] : wanted["status"][section].members()) {
      const Value& actual = node["status"][section][name];
      if (sameQuantity(amount, actual)) continue;
      return fmt::format("{} {}, not {}", name, actual.text("missing"), quantityText(amount));
    }
  }
  return "";
}

// What is wrong with the nodes of one fleet.
struct Survey {
  int found = 0;
  Names missing;
  Names surplus;
  Names unready;
  Names unleased;
  Names wrongCapacity;
  Names wrongGroup;
  Names slicesNeeded;
  std::map<std::string, int> groupSizes;
};

Survey surveyNodes(kube::Client& client, const Spec& spec) {
  const NodeMaker maker(spec);
  std::map<std::string, int> unseen;
  for (int index = 0; index < fixedNodeCount(spec); ++index)
    unseen.emplace(maker.node(index)["metadata"]["name"].text(), index);
  const NameSet leases = liveLeases(client, kube::resources::leases().path(kNodeLeaseNamespace));

  Survey survey;
  client.forEach(ofFleet(kube::resources::nodes().path(), spec), [&](const Value& node) {
    if (!isFake(node)) return;
    const std::string name(node["metadata"]["name"].text());
    const auto expected = unseen.extract(name);
    if (!expected && isGained(spec, node)) return;
    if (!expected) return survey.surplus.push_back(name);
    const Value wanted = maker.node(expected.mapped());
    ++survey.found;
    if (!takesPods(node)) survey.unready.push_back(name);
    if (!leases.contains(name)) survey.unleased.push_back(name);
    if (const std::string mismatch = capacityMismatch(wanted, node); !mismatch.empty()) {
      survey.wrongCapacity.push_back(fmt::format("{} ({})", name, mismatch));
    }
    const Value& group = node["metadata"]["labels"][kGroupLabel];
    if (group != wanted["metadata"]["labels"][kGroupLabel]) survey.wrongGroup.push_back(name);
    ++survey.groupSizes[std::string(group.text())];
    for (const Value& slice : resourceSlicesOf(spec, maker, expected.mapped()))
      survey.slicesNeeded.emplace_back(slice["metadata"]["name"].text());
  });
  for (const auto& [name, index] : unseen) survey.missing.push_back(name);
  return survey;
}

std::string listed(std::string_view heading, const Names& names, size_t most = 3) {
  return names.empty() ? "" : fmt::format("; {}: {}", heading, someOf(names, most));
}

std::string describeGroups(const Spec& spec, Survey& survey) {
  if (!spec.grouped) return "not grouped";
  Names sizes;
  for (int group = 0; group < groupCount(spec); ++group) {
    sizes.push_back(std::to_string(survey.groupSizes[GroupLabel(group).value]));
  }
  return "sizes " + someOf(sizes, 12);
}

Check checkSlices(kube::Client& client, const Spec& spec, Names needed) {
  const size_t count = needed.size();
  NameSet present;
  client.forEach(ofFleet(requireResourceSlices(client).path(), spec),
                 [&](const Value& slice) { present.emplace(slice["metadata"]["name"].text()); });
  std::erase_if(needed, [&](const std::string& name) { return present.contains(name); });
  return {"slices", needed.empty(), fmt::format("{} of {}{}", count - needed.size(), count, listed("missing", needed))};
}

}  // namespace

std::vector<Check> validateFleet(kube::Client& client, const Spec& spec, const ControllerHost* host, double threshold) {
  checkSpec(spec);
  Survey survey = surveyNodes(client, spec);
  const int total = fixedNodeCount(spec);
  // 0.07 × 100 comes out a hair above 7.
  const auto needed = static_cast<int>(std::ceil(total * threshold - 1e-9));
  const auto share = [&](int count) {
    return fmt::format("{} of {}{}", count, total, needed < total ? fmt::format(", {} needed", needed) : "");
  };
  const int ready = survey.found - static_cast<int>(survey.unready.size());
  const int leased = survey.found - static_cast<int>(survey.unleased.size());
  const Names lagging = laggingControllers(client, spec, host);
  std::vector<Check> checks{
      {"count", survey.missing.empty() && survey.surplus.empty(),
       fmt::format("{} of {}{}{}", survey.found, total, listed("missing", survey.missing),
                   listed("too many", survey.surplus))},
      {"ready", ready >= needed, share(ready) + listed("not ready", survey.unready)},
      {"capacity", survey.wrongCapacity.empty(),
       fmt::format("{} of {}{}", survey.found - std::ssize(survey.wrongCapacity), survey.found,
                   listed("different", survey.wrongCapacity, 2))},
      {"groups", survey.wrongGroup.empty(), describeGroups(spec, survey) + listed("wrong label", survey.wrongGroup)},
      {"leases", leased >= needed, share(leased) + listed("not live", survey.unleased)},
      {"controllers", lagging.empty(),
       fmt::format("{} of {}{}", groupCount(spec) - std::ssize(lagging), groupCount(spec),
                   listed("not ready", lagging, lagging.size()))}};
  if (hasResourceSlices(spec)) checks.push_back(checkSlices(client, spec, survey.slicesNeeded));
  return checks;
}

Names laggingControllers(kube::Client& client, const Spec& spec, const ControllerHost* host) {
  const NameSet leases = liveLeases(client, ofFleet(kube::resources::leases().path(kSystemNamespace), spec));
  std::map<std::string, int64_t> available;
  client.forEach(ofFleet(kube::resources::deployments().path(kSystemNamespace), spec), [&](const Value& deployment) {
    available.emplace(deployment["metadata"]["name"].text(), deployment["status"]["availableReplicas"].integer());
  });
  // Whoever starts the controllers by hand may start KWOK, which only its nodes' leases give away.
  NameSet groupsWithLeases;
  if (spec.controller == ControllerKind::None) {
    const NameSet nodeLeases = liveLeases(client, kube::resources::leases().path(kNodeLeaseNamespace));
    client.forEach(ofFleet(kube::resources::nodes().path(), spec), [&](const Value& node) {
      if (!nodeLeases.contains(node["metadata"]["name"].text())) return;
      groupsWithLeases.emplace(node["metadata"]["labels"][kGroupLabel].text("0"));
    });
  }

  const auto problemOf = [&](int group, const std::string& name) -> std::string {
    if (spec.controller == ControllerKind::None) {
      return leases.contains(name) || groupsWithLeases.contains(GroupLabel(group).value) ? "" : "no live lease";
    }
    if (host != nullptr) {
      if (std::string problem = host->problemOf(spec, group); !problem.empty()) return problem;
    } else if (!available.contains(name)) {
      return "no Deployment";
    }
    if (leases.contains(name)) return "";
    if (host == nullptr && available[name] == 0) return "no available replica";
    return spec.controller == ControllerKind::Kwok ? "" : "no live lease";
  };
  Names lagging;
  for (int group = 0; group < groupCount(spec); ++group) {
    const std::string name = controllerName(spec.name, group);
    const std::string problem = problemOf(group, name);
    if (!problem.empty()) lagging.push_back(fmt::format("{} (group {}: {})", name, group, problem));
  }
  return lagging;
}

Names nodesWithoutLease(kube::Client& client, const Spec& spec) {
  const NameSet leases = liveLeases(client, kube::resources::leases().path(kNodeLeaseNamespace));
  Names without;
  client.forEach(ofFleet(kube::resources::nodes().path(), spec), [&](const Value& node) {
    const Value& metadata = node["metadata"];
    if (!isFake(node) || metadata["annotations"][kDownAnnotation] == "true") return;
    if (!leases.contains(metadata["name"].text())) without.emplace_back(metadata["name"].text());
  });
  return without;
}

}  // namespace muster::fleet
