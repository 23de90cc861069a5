#include "serve/name_owners.h"

#include <algorithm>

#include "base/log.h"
#include "serve/election/presence.h"

namespace muster::serve {
namespace {

using manifest::Value;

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

// The values of a flag, written as --flag=value or as --flag value, in any of a Deployment's containers.
std::vector<std::string_view> flagValuesIn(const Value& deployment, std::string_view flag) {
  std::vector<std::string_view> values;
  for (const Value& container : deployment["spec"]["template"]["spec"]["containers"].items()) {
    std::string_view previous;
    for (const char* list : {"command", "args"}) {
      for (const Value& item : container[list].items()) {
        const std::string_view word = item.text();
        if (previous == flag) values.push_back(word);
        if (word.starts_with(flag) && word.substr(flag.size()).starts_with('='))
          values.push_back(word.substr(flag.size() + 1));
        previous = word;
      }
    }
  }
  return values;
}

// Empty unless it is KAI's or Volcano's scheduler. Their other programs, and muster, take --scheduler-name too, but
// only the schedulers take --scheduler-conf.
std::vector<std::string_view> schedulerNamesOf(const Value& deployment) {
  const Value& metadata = deployment["metadata"];
  const std::vector<std::string_view> files = flagValuesIn(deployment, "--scheduler-conf");
  const bool ofVolcano =
      metadata["labels"]["app"].text() == "volcano-scheduler" || (!files.empty() && files[0].contains("volcano"));
  if (!ofVolcano && files.empty() && metadata["name"].text() != "kai-scheduler-default") return {};
  std::vector<std::string_view> names = flagValuesIn(deployment, "--scheduler-name");
  if (names.empty()) names.emplace_back(ofVolcano ? "volcano" : "kai-scheduler");
  return names;
}

std::string spaceAndNameOf(const Value& object) {
  return fmt::format("{}/{}", object["metadata"]["namespace"].text(), object["metadata"]["name"].text());
}

}  // namespace

NameOwners::NameOwners(kube::Client& client, std::vector<std::string> names, bool elected)
    : names_(std::move(names)),
      borrowsNames_(std::ranges::any_of(names_, [](const std::string& name) { return name != "muster"; })),
      signs_(client, std::bind_front(&NameOwners::obstacleIn, this), std::bind_front(&NameOwners::setObstacles, this)) {
  if (elected) std::erase(names_, "muster");
  if (!names_.empty()) {
    const char* which = borrowsNames_ ? "metadata.namespace!=kube-node-lease" : "metadata.name=muster";
    signs_.follow({.resource = kube::resources::leases(), .fieldSelector = which},
                  [this](const Value& lease, const std::string* /*before*/) { return ownerInLease(lease); });
  }
  // With one replica, as their charts install them, neither KAI nor Volcano holds a lease.
  if (borrowsNames_) {
    signs_.follow(
        {.resource = kube::resources::deployments()},
        [this](const Value& deployment, const std::string* /*before*/) { return ownerInDeployment(deployment); });
  }
  signs_.awaitLists();
}

std::optional<NameOwners::Signs::Sign> NameOwners::ownerInLease(const Value& lease) const {
  const Value& spec = lease["spec"];
  const std::string_view holder = spec["holderIdentity"].text();
  const Time renewed = parseTimestamp(spec["renewTime"].text(spec["acquireTime"].text())).value_or(0);
  for (const std::string& name : names_) {
    if (holder.empty() || !isLeaseFor(name, lease["metadata"])) continue;
    if (name == "muster" && Presence().hasEnded(holder)) continue;
    return Signs::Sign{
        fmt::format("the scheduler name {} is taken: {} holds the lease {}", name, holder, spaceAndNameOf(lease)),
        renewed + spec["leaseDurationSeconds"].integer(15) * kSecond};
  }
  return {};
}

std::optional<NameOwners::Signs::Sign> NameOwners::ownerInDeployment(const Value& deployment) const {
  // One that is starting or restarting counts, since it may bind at any moment.
  if (deployment["spec"]["replicas"].integer(1) == 0 && deployment["status"]["replicas"].integer() == 0) return {};
  for (const std::string_view name : schedulerNamesOf(deployment)) {
    if (std::ranges::count(names_, name) == 0) continue;
    return Signs::Sign{
        fmt::format("the scheduler name {} is taken: Deployment {} is running", name, spaceAndNameOf(deployment)),
        kNever};
  }
  return {};
}

std::optional<NameOwners::Signs::Sign> NameOwners::obstacleIn(const kube::Response& failure) const {
  if (failure.status != 403) {
    log::warn("cannot look for other schedulers: {}", failure.message);
    return std::nullopt;
  }
  // --leader-elect=false is how a lone replica runs with no right to leases.
  if (!borrowsNames_) return std::nullopt;
  return Signs::Sign{"cannot tell whether another scheduler has one of its names: " + failure.message, kNever};
}

void NameOwners::setObstacles(const std::vector<std::string>& obstacles) {
  if (obstacles == obstacles_) return;
  obstacles_ = obstacles;
  if (listener_) listener_();
}

}  // namespace muster::serve
