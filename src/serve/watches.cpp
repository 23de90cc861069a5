#include "serve/watches.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"

namespace muster::serve {
namespace {

using control::Kind;
using manifest::Value;

constexpr Duration kDiscoveryInterval = 2 * kSecond;

std::string objectKey(const Value& object) {
  return fmt::format("{}/{}", object["metadata"]["namespace"].text(), object["metadata"]["name"].text());
}

kube::Resource usualResource(const Kind& kind) {
  return {kind.group.empty() ? std::string(kind.version) : fmt::format("{}/{}", kind.group, kind.version),
          std::string(kind.name), std::string(kind.plural), kind.namespaced};
}

}  // namespace

struct Watches::Feed {
  const Kind* kind = nullptr;
  kube::Resource resource;
  // For each object, the last list that it was seen in or after.
  TextMap<uint32_t> known;
  uint32_t list = 0;
  TextMap<std::string> problems;
  std::string lastFailure;
  bool listed = false;
  bool ending = false;
  std::unique_ptr<kube::Watch> watch;
};

std::string describe(const control::ObjectRef& object) {
  return fmt::format("{} {}{}{}", object.kind->name, object.namespaceName.view(),
                     object.namespaceName.empty() ? "" : "/", object.name);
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
    dropUnlisted(feed);
    feed.listed = true;
    feed.lastFailure.clear();
    checkSynced();
  };
  handlers.onChanged = [this, &feed](const Value& object) { deliver(feed, object); };
  handlers.onDeleted = [this, &feed](const Value& object) {
    feed.known.erase(objectKey(object));
    if (!feed.problems.empty()) feed.problems.erase(objectKey(object));
    controller_.remove(*feed.kind, object["metadata"]["namespace"].text(), object["metadata"]["name"].text());
    onChange_();
  };
  handlers.onFailure = [this, &feed](const kube::Response& response) { onFailure(feed, response); };
  feed.watch =
      std::make_unique<kube::Watch>(client_, kube::WatchOptions{.resource = feed.resource}, std::move(handlers));
}

void Watches::deliver(Feed& feed, const Value& object) {
  const std::string key = objectKey(object);
  feed.known[key] = feed.list;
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

void Watches::dropUnlisted(Feed& feed) {
  std::vector<std::string> gone;
  for (const auto& [key, list] : feed.known) {
    if (list != feed.list) gone.push_back(key);
  }
  std::ranges::sort(gone);
  for (const std::string& key : gone) {
    const size_t slash = key.find('/');
    controller_.remove(*feed.kind, key.substr(0, slash), key.substr(slash + 1));
    feed.known.erase(key);
    feed.problems.erase(key);
  }
  onChange_();
}

void Watches::onFailure(Feed& feed, const kube::Response& response) {
  const Kind& kind = *feed.kind;
  const bool denied = response.status == 401 || response.status == 403;
  // As in KAI, a pod's chain of owners ends at the last one that may be read.
  const bool dispensable = response.status == 403 && kind.role == control::Role::Owner;
  if (denied && !dispensable && !synced_) fail("cannot read {}: {}", kind.plural, response.message);
  if (std::exchange(feed.lastFailure, response.message) != response.message) {
    log::warn("cannot watch {}: {}", kind.plural, response.message);
  }
  if (!(dispensable || (kind.custom && response.notFound())) || std::exchange(feed.ending, true)) return;
  if (dispensable) forbidden_.push_back(&kind);
  client_.loop().after(0, [this, &feed] {
    ++feed.list;
    dropUnlisted(feed);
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
