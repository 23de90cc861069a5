#include "sim/snapshot.h"

#include <re2/re2.h>

#include <map>

#include "base/error.h"
#include "base/strings.h"

namespace muster::sim {
namespace {

using manifest::Value;

bool mayList(kube::Client& client, const std::string& path) {
  const kube::Response response = client.call(kube::Request::get(kube::withQuery(path, "limit", "1")));
  if (response.status == 403) return false;
  response.check();
  return true;
}

std::string unreadOwners(std::string_view plural) {
  return fmt::format("warning: may not list {}, so their pods may be grouped wrongly", plural);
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

void KindSurvey::addOwner(kube::Client& client, std::string_view apiVersion, std::string_view kind) {
  // Whoever made the object wrote this, and it becomes part of a path.
  static const RE2 kGroupAndVersion("[a-z0-9]([-a-z0-9.]*[a-z0-9])?/[a-z0-9]+");
  if (!RE2::FullMatch(std::string(apiVersion), kGroupAndVersion)) return;
  const std::optional<kube::Resource> resource = client.resourceFor(apiVersion, kind);
  if (!resource || !resource->namespaced) return;
  if (mayList(client, resource->path(onlyNamespace))) return readable.push_back(*resource);
  remarks.push_back(unreadOwners(resource->plural));
}

KindSurvey surveyKinds(kube::Client& client, std::string_view onlyNamespace) {
  KindSurvey survey{.onlyNamespace = std::string(onlyNamespace)};
  std::vector<std::string_view> unread;
  for (const control::Kind& kind : control::kinds()) {
    if (!onlyNamespace.empty() && !kind.namespaced) continue;
    const std::optional<kube::Resource> resource = servedResource(client, kind);
    if (!resource) continue;
    if (mayList(client, resource->path(onlyNamespace))) {
      survey.readable.push_back(*resource);
    } else if (kind.role == control::Role::Owner) {
      survey.remarks.push_back(unreadOwners(kind.plural));
    } else if (kind.role == control::Role::Admission || kind.role == control::Role::Provisioning ||
               kind.role == control::Role::Attachment) {
      unread.push_back(kind.plural);
    } else {
      survey.forbidden.push_back(fmt::format("{}{}{}", kind.plural, kind.group.empty() ? "" : ".", kind.group));
    }
  }
  if (!unread.empty()) {
    survey.remarks.push_back(
        fmt::format("warning: may not list {}, so work that needs them may seem to wait", joined(unread, ", ")));
  }
  return survey;
}

void requireRights(const std::vector<std::string>& forbidden) {
  if (!forbidden.empty())
    fail("this needs to read the whole cluster, and you may not list {}", joined(forbidden, ", "));
}

void noteOtherOwners(const Value& object, OwnerKinds& kinds) {
  for (const Value& owner : object["metadata"]["ownerReferences"].items()) {
    const std::string_view apiVersion = owner["apiVersion"].text();
    if (control::findKind(apiVersion, owner["kind"].text()) == nullptr) kinds.emplace(apiVersion, owner["kind"].text());
  }
}

std::vector<Value> listRefusals(kube::Client& client, std::string_view onlyNamespace) {
  const std::string path = kube::withQuery(kube::Resource{"v1", "Event", "events"}.path(onlyNamespace), "fieldSelector",
                                           "type=Warning,involvedObject.kind!=Pod");
  if (!mayList(client, path)) return {};
  std::map<std::string, Value> latest;
  client.forEach(path, [&](Value event) {
    std::optional<Value> refusal = asRefusalEvent(std::move(event));
    if (!refusal) return;
    Value& known = latest[std::string((*refusal)["involvedObject"]["uid"].text())];
    if (dialect::timeOfEvent(*refusal) >= dialect::timeOfEvent(known)) known = std::move(*refusal);
  });
  std::vector<Value> events;
  events.reserve(latest.size());
  for (auto& [uid, event] : latest) events.push_back(std::move(event));
  return events;
}

std::vector<std::string> takeSnapshot(kube::Client& client, Loader& loader, std::string_view onlyNamespace,
                                      const std::function<void(const Value&)>& observe) {
  KindSurvey survey = surveyKinds(client, onlyNamespace);
  if (!survey.forbidden.empty() && onlyNamespace.empty()) return survey.forbidden;
  OwnerKinds surveyed;
  for (size_t next = 0; next < survey.readable.size(); ++next) {
    OwnerKinds found;
    client.forEach(survey.readable[next].path(onlyNamespace), [&](Value object) {
      noteOtherOwners(object, found);
      if (observe) observe(object);
      loader.addLive(std::move(object));
    });
    for (const auto& owner : found) {
      if (surveyed.insert(owner).second) survey.addOwner(client, owner.first, owner.second);
    }
  }
  for (Value& event : listRefusals(client, onlyNamespace)) {
    if (observe) observe(event);
    loader.addLive(std::move(event));
  }
  if (onlyNamespace.empty()) {
    for (std::string& remark : survey.remarks) loader.remark(std::move(remark));
  }
  loader.setLiveTime(wallClock());
  return survey.forbidden;
}

std::string latestSchedulingEvent(kube::Client& client, const dialect::Pod& pod) {
  const std::string path =
      kube::withQuery(kube::Resource{"v1", "Event", "events"}.path(pod.namespaceName.view()), "fieldSelector",
                      fmt::format("involvedObject.uid={},reason=FailedScheduling", pod.uid));
  if (!mayList(client, path)) return {};
  std::pair<Time, std::string> latest;
  client.forEach(path, [&](const Value& event) {
    const Time time = dialect::timeOfEvent(event);
    if (time >= latest.first) latest = {time, std::string(event["message"].text())};
  });
  return latest.second;
}

}  // namespace muster::sim
