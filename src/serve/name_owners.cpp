#include "serve/name_owners.h"

#include <algorithm>

#include "base/log.h"
#include "serve/election/presence.h"

namespace muster::serve {
namespace {

using manifest::Value;

constexpr Duration kNameOwnerInterval = 15 * kSecond;

// kube-scheduler's lease is named after the program. KAI's and Volcano's are named after the scheduler name, in the
// namespace of their installation, and each shard of KAI adds its node pool.
bool isLeaseFor(std::string_view name, const Value& metadata) {
  const std::string_view lease = metadata["name"].text();
  const std::string_view space = metadata["namespace"].text();
  if (name == "muster") return space == "kube-system" && lease == name;
  if (name == "default-scheduler" && space == "kube-system" && lease == "kube-scheduler") return true;
  const bool ofKai = name == "kai-scheduler" || space == "kai-scheduler";
  return lease == name || (ofKai && lease.starts_with(fmt::format("{}-", name)));
}

kube::Request listSchedulerLeases() {
  return kube::Request::get(
      kube::withQuery(kube::resources::leases().path(), "fieldSelector", "metadata.namespace!=kube-node-lease"));
}

std::vector<std::string> leaseHolders(const Value& leases, const std::vector<std::string>& names, bool elected) {
  std::vector<std::string> holders;
  for (const Value& lease : leases["items"].items()) {
    const Value& spec = lease["spec"];
    const std::string_view holder = spec["holderIdentity"].text();
    const Time renewed = parseTimestamp(spec["renewTime"].text(spec["acquireTime"].text())).value_or(0);
    if (holder.empty() || renewed + spec["leaseDurationSeconds"].integer(15) * kSecond <= wallClock()) continue;
    for (const std::string& name : names) {
      if (!isLeaseFor(name, lease["metadata"]) || (name == "muster" && (elected || Presence().hasEnded(holder))))
        continue;
      holders.push_back(fmt::format("the scheduler name {} is taken: {} holds the lease {}/{}", name, holder,
                                    lease["metadata"]["namespace"].text(), lease["metadata"]["name"].text()));
    }
  }
  return holders;
}

// As their charts install them, neither KAI nor Volcano holds an election.
void addUnelectedOwners(kube::Client& client, const std::string& name, std::vector<std::string>& owners) {
  if (name == "muster" || name == "default-scheduler") return;
  const std::string all = kube::resources::deployments().path();
  const kube::Response response = client.call(kube::Request::get(
      name == "volcano" ? kube::withQuery(all, "labelSelector", "app=volcano-scheduler")
                        : kube::withQuery(all, "fieldSelector", fmt::format("metadata.name={}-default", name))));
  const Value list = response.ok() ? response.value() : Value();
  for (const Value& deployment : list["items"].items()) {
    if (deployment["status"]["readyReplicas"].integer() == 0) continue;
    owners.push_back(fmt::format("Deployment {}/{} is running, and may answer to the scheduler name {} too: stop it",
                                 deployment["metadata"]["namespace"].text(), deployment["metadata"]["name"].text(),
                                 name));
  }
}

void lookForNameOwners(kube::Client& client, const std::vector<std::string>& names, bool elected,
                       const std::vector<std::string>& known) {
  const auto onLeases = [&client, names, elected, known](const kube::Response& response) {
    const std::vector<std::string> holders = response.ok() ? leaseHolders(response.value(), names, elected) : known;
    for (const std::string& holder : holders) {
      if (std::ranges::count(known, holder) == 0) log::error("{}. Stop one of the two schedulers", holder);
    }
    lookForNameOwners(client, names, elected, holders);
  };
  client.loop().after(kNameOwnerInterval,
                      [&client, onLeases] { client.send(listSchedulerLeases(), onLeases, kube::Priority::Low); });
}

}  // namespace

NameOwners findNameOwners(kube::Client& client, const std::vector<std::string>& names, bool elected) {
  NameOwners owners;
  const kube::Response response = client.call(listSchedulerLeases());
  if (response.ok()) {
    owners.certain = leaseHolders(response.value(), names, elected);
  } else {
    owners.possible.push_back("cannot tell whether another scheduler has one of its names: " + response.message);
  }
  for (const std::string& name : names) addUnelectedOwners(client, name, owners.possible);
  return owners;
}

void warnOfNewNameOwners(kube::Client& client, const std::vector<std::string>& names, bool elected) {
  lookForNameOwners(client, names, elected, {});
}

}  // namespace muster::serve
