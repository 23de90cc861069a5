#include <algorithm>

#include "base/signals.h"
#include "base/strings.h"
#include "base/text.h"
#include "launch/cloud/objects.h"
#include "launch/cluster/blueprint.h"
#include "launch/cluster/cluster.h"
#include "launch/cluster/gke.h"

namespace muster::launch {

std::string workloadsAtStake(Session& session) {
  if (session.force() || session.dryRun()) return "";
  std::vector<std::string> names;
  try {
    session.client().forEach(jobSets().path(), [&](const manifest::Value& jobSet) {
      if (jobSet["status"]["terminalState"].text().empty()) names.push_back(objectName(jobSet));
    });
  } catch (const Interrupted&) {
    throw;
  } catch (const Error&) {
    // A broken cluster must still be easy to delete.
    return ", whose workloads could not be listed";
  }
  if (names.empty()) return "";
  constexpr size_t kNamed = 5;
  const std::string count = counted(std::ssize(names), "unfinished workload");
  if (names.size() > kNamed) {
    names.resize(kNamed);
    names.emplace_back("...");
  }
  return fmt::format(", with {}: {}", count, joined(names, ", "));
}

void deleteGkeCluster(Session& session, const std::string& stateBucket) {
  session.assumeGke();
  const bool exists = !session.findLocation().empty() || session.dryRun();
  std::string loss = fmt::format("cluster {} of project {}", session.cluster(), session.project());
  if (exists) loss += fmt::format(" in {}{}", session.location(), workloadsAtStake(session));

  Plan plan(session);
  const bool blueprint = planBlueprintRemoval(session, stateBucket, loss, plan);
  if (!blueprint) {
    if (exists) {
      Arguments command = session.clusterCommand("delete", {"--quiet"});
      command.insert(command.begin() + 1, "beta");
      plan.add({.title = "Delete cluster " + session.cluster(), .command = command, .destroys = loss});
    }
    const std::vector<std::string> present = listComputeNames(session, {"networks", "subnets"});
    std::vector<Step> subnets;
    for (int i = 1; i <= kTcpxNetworks; ++i) {
      const std::string name = tcpxSubnetName(session, i);
      if (std::ranges::count(present, name) == 0) continue;
      subnets.push_back({.title = "Delete subnet " + name,
                         .command = {"gcloud", "compute", "networks", "subnets", "delete", name,
                                     "--region=" + session.region(), "--project=" + session.project(), "--quiet"},
                         .destroys = "subnet " + name});
    }
    plan.addTogether("Delete the GPUs' subnets", std::move(subnets));
  }
  // Fails, since a mistyped name must not look like a deleted cluster.
  if (plan.empty()) session.location();
  plan.carryOut();
  if (!blueprint || session.dryRun()) return;
  session.assumeLocation("");
  if (!session.findLocation().empty()) {
    fail("cluster {} still exists, since it did not come from that blueprint. Run this again", session.cluster());
  }
}

}  // namespace muster::launch
