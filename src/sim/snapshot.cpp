#include "sim/snapshot.h"

#include <fmt/core.h>

#include <set>

namespace muster::sim {
namespace {

using manifest::Value;

bool mayList(kube::Client& client, const std::string& path) {
  const kube::Response response = client.call(kube::Request::get(kube::withQuery(path, "limit", "1")));
  if (response.status == 403) return false;
  response.check();
  return true;
}

}  // namespace

std::optional<kube::Resource> servedResource(kube::Client& client, const control::Kind& kind) {
  const std::string apiVersion = fmt::format("{}{}{}", kind.group, kind.group.empty() ? "" : "/", kind.version);
  if (!kind.custom)
    return kube::Resource{apiVersion, std::string(kind.name), std::string(kind.plural), kind.namespaced};
  if (auto usual = client.resourceFor(apiVersion, kind.name)) return usual;
  const Value group = client.find(fmt::format("/apis/{}", kind.group)).value_or(Value());
  // The server lists its preferred version first.
  for (const Value& version : group["versions"].items()) {
    if (auto resource = client.resourceFor(version["groupVersion"].text(), kind.name)) return resource;
  }
  return std::nullopt;
}

std::vector<std::string> takeSnapshot(kube::Client& client, Loader& loader, std::string_view onlyNamespace) {
  std::vector<std::string> forbidden;
  std::vector<kube::Resource> readable;
  std::string unread;
  const auto skipOwners = [&](std::string_view plural) {
    if (onlyNamespace.empty())
      loader.remark(fmt::format("warning: may not list {}, so their pods may be grouped wrongly", plural));
  };
  for (const control::Kind& kind : control::kinds()) {
    if (!onlyNamespace.empty() && !kind.namespaced) continue;
    const std::optional<kube::Resource> resource = servedResource(client, kind);
    if (!resource) continue;
    if (mayList(client, resource->path(onlyNamespace))) {
      readable.push_back(*resource);
    } else if (kind.role == control::Role::Owner) {
      skipOwners(kind.plural);
    } else if (kind.role == control::Role::Admission || kind.role == control::Role::Provisioning ||
               kind.role == control::Role::Attachment) {
      unread += fmt::format("{}{}", unread.empty() ? "" : ", ", kind.plural);
    } else {
      forbidden.push_back(fmt::format("{}{}{}", kind.plural, kind.group.empty() ? "" : ".", kind.group));
    }
  }
  if (!forbidden.empty() && onlyNamespace.empty()) return forbidden;
  if (!unread.empty() && onlyNamespace.empty())
    loader.remark(fmt::format("warning: may not list {}, so work that needs them may seem to wait", unread));

  std::set<std::pair<std::string, std::string>> otherOwners;
  for (size_t next = 0; next < readable.size(); ++next) {
    std::vector<std::pair<std::string, std::string>> found;
    client.forEach(readable[next].path(onlyNamespace), [&](Value object) {
      for (const Value& owner : object["metadata"]["ownerReferences"].items()) {
        const std::string_view apiVersion = owner["apiVersion"].text();
        if (control::findKind(apiVersion, owner["kind"].text()) != nullptr) continue;
        const auto [entry, isNew] = otherOwners.emplace(apiVersion, owner["kind"].text());
        if (isNew) found.push_back(*entry);
      }
      loader.addLive(std::move(object));
    });
    // Owners of any kind can carry a queue or a priority.
    for (const auto& [apiVersion, kind] : found) {
      const std::optional<kube::Resource> resource = client.resourceFor(apiVersion, kind);
      if (!resource || !resource->namespaced || !apiVersion.contains('/')) continue;
      if (mayList(client, resource->path(onlyNamespace))) {
        readable.push_back(*resource);
      } else {
        skipOwners(resource->plural);
      }
    }
  }
  loader.setLiveTime(wallClock());
  return forbidden;
}

std::string latestSchedulingEvent(kube::Client& client, const dialect::Pod& pod) {
  const std::string path =
      kube::withQuery(kube::Resource{"v1", "Event", "events"}.path(pod.namespaceName.view()), "fieldSelector",
                      fmt::format("involvedObject.uid={},reason=FailedScheduling", pod.uid));
  if (!mayList(client, path)) return {};
  std::pair<Time, std::string> latest;
  client.forEach(path, [&](const Value& event) {
    Time time = 0;
    for (const Value* stamp : {&event["lastTimestamp"], &event["eventTime"], &event["series"]["lastObservedTime"]}) {
      time = std::max(time, parseTimestamp(stamp->text()).value_or(0));
    }
    if (time >= latest.first) latest = {time, std::string(event["message"].text())};
  });
  return latest.second;
}

}  // namespace muster::sim
