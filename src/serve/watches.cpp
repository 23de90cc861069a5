#include "serve/watches.h"

#include <algorithm>

#include "base/error.h"
#include "base/hash_map.h"
#include "base/log.h"
#include "base/strings.h"
#include "kube/page.h"

namespace muster::serve {
namespace {

using control::Kind;
using manifest::Value;

constexpr Duration kDiscoveryInterval = 2 * kSecond;

std::string objectKey(const Value& object) {
  return fmt::format("{}/{}", object["metadata"]["namespace"].text(), object["metadata"]["name"].text());
}

uint64_t versionOf(const Value& object) { return kube::versionNumber(object["metadata"]["resourceVersion"].text()); }

size_t uidHashOf(const Value& object) { return TextHash()(object["metadata"]["uid"].text()); }

kube::Resource usualResource(const Kind& kind) {
  return {kind.group.empty() ? std::string(kind.version) : fmt::format("{}/{}", kind.group, kind.version),
          std::string(kind.name), std::string(kind.plural), kind.namespaced};
}

}  // namespace

struct Watches::Feed {
  struct Sighting {
    uint64_t version = 0;
    size_t uidHash = 0;
    // The last list that the watch showed it in or after.
    uint32_t list = 0;
    // A reply told of this version, or of its removal, and the watch has yet to.
    bool ahead = false;
    bool removed = false;
  };

  const Kind* kind = nullptr;
  kube::Resource resource;
  TextMap<Sighting> known;
  uint32_t list = 0;
  TextMap<std::string> problems;
  std::string lastFailure;
  bool listed = false;
  bool ending = false;
  std::unique_ptr<kube::Watch> watch;
};

std::string describe(const control::ObjectRef& object) {
  return titleOf(object.kind->name, object.namespaceName.view(), object.name);
}

Watches::Watches(kube::Client& client, control::Controller& controller, std::function<void()> onChange)
    : client_(client), controller_(controller), onChange_(std::move(onChange)) {
  for (const Kind& kind : control::kinds()) {
    if (!kind.custom) start(kind, usualResource(kind));
  }
  discover();
}

Watches::~Watches() = default;

kube::Resource Watches::resourceOf(const Kind& kind) const {
  const auto found = feeds_.find(&kind);
  return found == feeds_.end() ? usualResource(kind) : found->second->resource;
}

void Watches::start(const Kind& kind, kube::Resource resource) {
  Feed& feed = *(feeds_[&kind] = std::make_unique<Feed>(Feed{.kind = &kind, .resource = std::move(resource)}));
  kube::WatchHandlers handlers;
  handlers.onListStart = [&feed] { ++feed.list; };
  handlers.onListEnd = [this, &feed] {
    dropUnlisted(feed, kube::versionNumber(feed.watch->version()));
    feed.listed = true;
    controller_.setServed(*feed.kind, true);
    feed.lastFailure.clear();
    checkSynced();
  };
  handlers.onChanged = [this, &feed](Value object) { onChanged(feed, std::move(object)); };
  handlers.onDeleted = [this, &feed](const Value& object) { onDeleted(feed, object); };
  handlers.onFailure = [this, &feed](const kube::Response& response) { onFailure(feed, response); };
  feed.watch =
      std::make_unique<kube::Watch>(client_, kube::WatchOptions{.resource = feed.resource}, std::move(handlers));
}

bool Watches::catchUp(Time since) {
  bool all = synced_;
  for (const auto& [kind, feed] : feeds_) all &= feed->watch->catchUp(since);
  return all;
}

void Watches::onChanged(Feed& feed, Value object) {
  const std::string key = objectKey(object);
  const Feed::Sighting now{versionOf(object), uidHashOf(object), feed.list};
  Feed::Sighting& known = feed.known[key];
  known.list = feed.list;
  if (known.removed && known.uidHash == now.uidHash) return;
  if (known.ahead && now.version <= known.version) {
    known.ahead = known.removed || now.version < known.version;
    return;
  }
  known = now;
  deliver(feed, key, std::move(object));
}

void Watches::onDeleted(Feed& feed, const Value& object) {
  const std::string key = objectKey(object);
  const auto found = feed.known.find(key);
  if (found == feed.known.end()) return;
  const Feed::Sighting known = found->second;
  // An earlier object of that name.
  if (known.ahead && known.uidHash != uidHashOf(object) && versionOf(object) < known.version) return;
  feed.known.erase(found);
  if (!known.removed) withdraw(feed, key);
}

void Watches::take(const Kind& kind, Value object) {
  if (!watches(kind)) return;
  Feed& feed = *feeds_.at(&kind);
  const Feed::Sighting now{.version = versionOf(object), .uidHash = uidHashOf(object), .ahead = true};
  if (now.version <= kube::versionNumber(feed.watch->version())) return;
  const std::string key = objectKey(object);
  const auto [found, isNew] = feed.known.try_emplace(key);
  const Feed::Sighting known = found->second;
  if (now.version <= known.version || (known.removed && known.uidHash == now.uidHash)) return;
  found->second = now;
  found->second.list = known.list;
  if (!isNew && !known.removed && known.uidHash != now.uidHash) withdraw(feed, key);
  deliver(feed, key, std::move(object));
}

void Watches::takeRemoval(const control::ObjectRef& object) {
  if (!watches(*object.kind)) return;
  Feed& feed = *feeds_.at(object.kind);
  const std::string key = fmt::format("{}/{}", object.namespaceName.view(), object.name);
  const auto found = feed.known.find(key);
  if (found == feed.known.end() || found->second.uidHash != TextHash()(object.uid)) return;
  found->second.ahead = true;
  if (!std::exchange(found->second.removed, true)) withdraw(feed, key);
}

void Watches::withdraw(Feed& feed, const std::string& key) {
  const size_t slash = key.find('/');
  if (!feed.problems.empty()) feed.problems.erase(key);
  controller_.remove(*feed.kind, std::string_view(key).substr(0, slash), std::string_view(key).substr(slash + 1));
  onChange_();
}

void Watches::deliver(Feed& feed, const std::string& key, Value object) {
  object.at("metadata").erase("managedFields");
  try {
    controller_.apply(*feed.kind, object, wallClock());
    if (!feed.problems.empty()) feed.problems.erase(key);
  } catch (const InputError& error) {
    if (std::exchange(feed.problems[key], error.what()) != error.what()) {
      log::warn("{} {}: {}", feed.kind->name, key.substr(feed.kind->namespaced ? 0 : 1), error.what());
    }
  }
  onChange_();
}

void Watches::dropUnlisted(Feed& feed, uint64_t listVersion) {
  std::vector<std::string> gone;
  for (const auto& [key, known] : feed.known) {
    const bool newerThanList = known.ahead && known.version > listVersion;
    if (known.list != feed.list && !newerThanList) gone.push_back(key);
  }
  std::ranges::sort(gone);
  for (const std::string& key : gone) {
    if (!feed.known.at(key).removed) withdraw(feed, key);
    feed.known.erase(key);
  }
  onChange_();
}

void Watches::onFailure(Feed& feed, const kube::Response& response) {
  const Kind& kind = *feed.kind;
  const bool denied = response.status == 401 || response.status == 403;
  // As in KAI, a pod's chain of owners ends at the last one that may be read.
  // Without the reconcilers' kinds, the pods that need one wait and the rest are scheduled.
  // A server that is starting refuses everyone, so a kind that could once be read is never given up.
  using enum control::Role;
  const bool dispensable = response.status == 403 && !feed.listed &&
                           (kind.role == Owner || kind.role == NativeGroup || kind.role == Admission ||
                            kind.role == Provisioning || kind.role == Attachment);
  if (denied && !dispensable && !synced_) fail("cannot read {}: {}", kind.plural, response.message);
  if (std::exchange(feed.lastFailure, response.message) != response.message) {
    log::warn("cannot watch {}: {}", kind.plural, response.message);
  }
  if (!(dispensable || (kind.custom && response.notFound())) || std::exchange(feed.ending, true)) return;
  if (dispensable) forbidden_.push_back(&kind);
  client_.loop().after(0, [this, &feed] {
    controller_.setServed(*feed.kind, false);
    ++feed.list;
    dropUnlisted(feed, UINT64_MAX);
    const Kind* ended = feed.kind;
    feeds_.erase(ended);
    checkSynced();
  });
}

void Watches::checkSynced() {
  if (synced_ || !discoveredOnce_) return;
  synced_ = std::ranges::all_of(feeds_, [](const auto& entry) { return entry.second->listed; });
  onChange_();
}

void Watches::discover() {
  discovered_.clear();
  discoveryFailed_ = false;
  openDiscoveries_ = 1;
  const auto onGroups = [this](const kube::Response& response) {
    discoveryFailed_ = !response.ok();
    if (response.ok()) {
      const Value list = response.value();
      for (const Value& group : list["groups"].items()) discoverGroup(group);
    } else if (!discoveredOnce_) {
      log::warn("cannot list the API groups: {}", response.message);
    }
    finishDiscovery();
  };
  client_.send(kube::Request::get("/apis"), onGroups, kube::Priority::High);
}

void Watches::discoverGroup(const Value& group) {
  const auto lacking = [&](const Kind& kind) {
    return kind.custom && kind.group == group["name"].text() && !watches(kind);
  };
  if (std::ranges::none_of(control::kinds(), lacking)) return;
  for (const Value& version : group["versions"].items()) {
    ++openDiscoveries_;
    discovered_.emplace_back();
    const auto onResources = [this, index = discovered_.size() - 1](const kube::Response& response) {
      if (response.ok()) discovered_[index] = kube::resourcesIn(response.value());
      discoveryFailed_ |= !response.ok() && !response.notFound();
      finishDiscovery();
    };
    client_.send(kube::Request::get(kube::discoveryPath(version["groupVersion"].text())), onResources,
                 kube::Priority::High);
  }
}

void Watches::finishDiscovery() {
  if (--openDiscoveries_ > 0) return;
  std::map<const Kind*, kube::Resource> found;
  for (const auto& resources : discovered_) {
    for (const kube::Resource& resource : resources) {
      const Kind* kind = control::findKind(resource.apiVersion, resource.kind);
      if (kind == nullptr || watches(*kind) || std::ranges::count(forbidden_, kind) > 0) continue;
      if (!found.contains(kind) || resource.apiVersion == usualResource(*kind).apiVersion) found[kind] = resource;
    }
  }
  for (auto& [kind, resource] : found) {
    log::info("serving {} {}", resource.apiVersion, resource.kind);
    start(*kind, std::move(resource));
  }
  discoveredOnce_ |= !discoveryFailed_;
  checkSynced();
  client_.loop().after(kDiscoveryInterval, [this] { discover(); });
}

}  // namespace muster::serve
