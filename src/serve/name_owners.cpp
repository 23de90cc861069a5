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
    : client_(client),
      names_(std::move(names)),
      borrowsNames_(std::ranges::any_of(names_, [](const std::string& name) { return name != "muster"; })) {
  if (elected) std::erase(names_, "muster");
  if (!names_.empty()) {
    const char* which = borrowsNames_ ? "metadata.namespace!=kube-node-lease" : "metadata.name=muster";
    follow({.resource = kube::resources::leases(), .fieldSelector = which}, &NameOwners::ownerInLease);
  }
  // With one replica, as their charts install them, neither KAI nor Volcano holds a lease.
  if (borrowsNames_) follow({.resource = kube::resources::deployments()}, &NameOwners::ownerInDeployment);
  try {
    client_.loop().runUntil([this] { return std::ranges::all_of(sources_, &Source::known); });
  } catch (...) {
    client_.loop().cancel(expiry_);
    throw;
  }
}

NameOwners::~NameOwners() { client_.loop().cancel(expiry_); }

NameOwners::Owner NameOwners::ownerInLease(const Value& lease) const {
  const Value& spec = lease["spec"];
  const std::string_view holder = spec["holderIdentity"].text();
  const Time renewed = parseTimestamp(spec["renewTime"].text(spec["acquireTime"].text())).value_or(0);
  for (const std::string& name : names_) {
    if (holder.empty() || !isLeaseFor(name, lease["metadata"])) continue;
    if (name == "muster" && Presence().hasEnded(holder)) continue;
    return {fmt::format("the scheduler name {} is taken: {} holds the lease {}", name, holder, spaceAndNameOf(lease)),
            renewed + spec["leaseDurationSeconds"].integer(15) * kSecond};
  }
  return {};
}

NameOwners::Owner NameOwners::ownerInDeployment(const Value& deployment) const {
  // One that is starting or restarting counts, since it may bind at any moment.
  if (deployment["spec"]["replicas"].integer(1) == 0 && deployment["status"]["replicas"].integer() == 0) return {};
  for (const std::string_view name : schedulerNamesOf(deployment)) {
    if (std::ranges::count(names_, name) == 0) continue;
    return {fmt::format("the scheduler name {} is taken: Deployment {} is running", name, spaceAndNameOf(deployment)),
            kNever};
  }
  return {};
}

void NameOwners::follow(kube::WatchOptions options, OwnerIn ownerIn) {
  Source& source = *sources_.emplace_back(std::make_unique<Source>());
  kube::WatchHandlers handlers;
  handlers.onListStart = [&source] {
    for (auto& [key, owner] : source.owners) owner.listedAgain = false;
  };
  handlers.onListEnd = [this, &source] {
    std::erase_if(source.owners, [](const auto& entry) { return !entry.second.listedAgain; });
    source.known = true;
    source.refusal.clear();
    judge();
  };
  handlers.onChanged = [this, &source, ownerIn](const Value& object) {
    Owner owner = (this->*ownerIn)(object);
    source.owners.erase(spaceAndNameOf(object));
    if (!owner.sentence.empty()) source.owners[spaceAndNameOf(object)] = std::move(owner);
    judge();
  };
  handlers.onDeleted = [this, &source](const Value& object) {
    source.owners.erase(spaceAndNameOf(object));
    judge();
  };
  handlers.onFailure = [this, &source](const kube::Response& response) {
    // A restarting server refuses everyone, so what it last saw stands.
    if (source.known) return;
    if (response.status != 403) return log::warn("cannot look for other schedulers: {}", response.message);
    source.known = true;
    // --leader-elect=false is how a lone replica runs with no right to leases.
    if (borrowsNames_)
      source.refusal = "cannot tell whether another scheduler has one of its names: " + response.message;
    judge();
  };
  source.watch = std::make_unique<kube::Watch>(client_, std::move(options), std::move(handlers));
}

void NameOwners::judge() {
  const Time now = wallClock();
  Time firstExpiry = kNever;
  std::vector<std::string> found;
  for (const auto& source : sources_) {
    if (!source->refusal.empty()) found.push_back(source->refusal);
    for (const auto& [key, owner] : source->owners) {
      if (owner.until <= now) continue;
      found.push_back(owner.sentence);
      firstExpiry = std::min(firstExpiry, owner.until);
    }
  }
  client_.loop().cancel(expiry_);
  if (firstExpiry < kNever) expiry_ = client_.loop().after(firstExpiry - now, [this] { judge(); });
  if (found == obstacles_) return;
  obstacles_ = std::move(found);
  if (listener_) listener_();
}

}  // namespace muster::serve
