#include "serve/webhook/queue_api.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "dialect/core/fields.h"
#include "dialect/kueue/conversion.h"
#include "dialect/kueue/names.h"
#include "serve/webhook/definitions.h"
#include "serve/webhook/registration.h"

namespace muster::serve {
using manifest::Value;
namespace kueue = dialect::kueue;

QueueApi::QueueApi(kube::Client& client, std::function<void()> onChange)
    : client_(client), onChange_(std::move(onChange)) {
  for (const std::string_view name : kFollowedDefinitions) followDefinition(name);
}

bool QueueApi::known() const {
  // They cannot be listed until this webhook converts them.
  const bool awaitsConversion = kueueTakenOver() && definitions_.at("localqueues").storesBoth;
  return std::ranges::all_of(definitions_, [](const auto& entry) { return entry.second.known; }) &&
         (!served() || defaultQueuesKnown_ || awaitsConversion);
}

bool QueueApi::losesFields() const {
  return std::ranges::any_of(definitions_, [](const auto& entry) { return entry.second.losesFields; });
}

std::vector<kube::Request> QueueApi::conversionPatches(const Value& conversion, bool kueueActive) const {
  std::vector<kube::Request> patches;
  for (const auto& [plural, definition] : definitions_) {
    // A Cohort is spelt the same in both versions.
    const bool own = definition.own && plural != "cohorts";
    if (!definition.hasBothVersions || (definition.takenOver ? kueueActive : !own)) continue;
    Value wanted = conversion;
    Value& target = wanted.at("webhook").at("clientConfig");
    // serve lists in v1beta2, so it is not ready until it has converted what is stored otherwise.
    const bool storesOlder = definition.storesBoth || definition.storedVersion == "v1beta1";
    if (definition.takenOver && storesOlder && !target["service"].isNull()) {
      target.at("service").at("name") = fmt::format("{}{}", target["service"]["name"].text(), kUnreadyServiceSuffix);
    }
    if (definition.conversion == wanted) continue;
    Value operations;
    // `uninstall` may be giving it back just now.
    if (definition.takenOver) {
      operations.push(
          Value::object({{"op", "test"}, {"path", "/metadata/labels/muster.dev~1taken-over"}, {"value", "true"}}));
    }
    operations.push(Value::object({{"op", "add"}, {"path", "/spec/conversion"}, {"value", wanted}}));
    const std::string path = definitionResource().path({}, fmt::format("{}.{}", plural, kueue::kApiGroup));
    patches.push_back(kube::Request::patch(path, operations, kube::kJsonPatch));
  }
  return patches;
}

void QueueApi::followDefinition(std::string_view name) {
  const std::string plural(name.substr(0, name.find('.')));
  Definition& definition = definitions_[plural];
  kube::WatchHandlers handlers;
  handlers.onListStart = [&definition] { definition.listed = false; };
  handlers.onListEnd = [this, plural, &definition] {
    if (!definition.listed) setDefinition(plural, {});
    definition.known = true;
  };
  handlers.onChanged = [this, plural](const Value& object) { setDefinition(plural, object); };
  handlers.onDeleted = [this, plural](const Value& /*object*/) { setDefinition(plural, {}); };
  handlers.onFailure = [plural, &definition](const kube::Response& response) {
    // An account without these rights must still get its GPUs shared.
    if (response.status != 403 || std::exchange(definition.known, true) || plural != "localqueues") return;
    log::warn("the webhook leaves queued jobs alone: {}", response.message);
  };
  const kube::WatchOptions options{.resource = definitionResource(),
                                   .fieldSelector = fmt::format("metadata.name={}", name)};
  definition.watch = std::make_unique<kube::Watch>(client_, options, std::move(handlers));
}

void QueueApi::setDefinition(const std::string& plural, const Value& object) {
  Definition& definition = definitions_.at(plural);
  definition.listed = true;
  const bool wasOwn = std::exchange(definition.own, isOwnDefinition(object));
  const bool wasTakenOver = std::exchange(definition.takenOver, isTakenOver(object));
  const bool converted = std::exchange(definition.converts, convertsByWebhook(object));
  definition.conversion = object["spec"]["conversion"];
  definition.hasBothVersions =
      std::ranges::count_if(
          object["spec"]["versions"].items(),
          [](const Value& version) { return version["name"] == "v1beta1" || version["name"] == "v1beta2"; }) == 2 &&
      plural != "jobsets";
  definition.storesBoth = storesSeveralVersions(object);
  const bool lostFields = definition.losesFields;
  definition.losesFields = std::ranges::count(kGuardedDefinitions, object["metadata"]["name"].text()) > 0 &&
                           needsConversion(object) && !definition.converts;
  const std::string version = dialect::isTrue(object, "Established") ? storageVersionOf(object) : "";
  const bool newVersion = std::exchange(definition.storedVersion, version) != version;
  if (plural == "localqueues" && newVersion) followDefaultQueues(version);
  const bool specsDiffer = plural == "clusterqueues" || plural == "workloads";
  if (specsDiffer && definition.own && definition.known && definition.converts && !converted) respellStored(plural, "");
  // Not for a new address alone, which two replicas on loopback would take from each other without end.
  if (newVersion || wasOwn != definition.own || wasTakenOver != definition.takenOver ||
      converted != definition.converts || lostFields != definition.losesFields) {
    onChange_();
  }
}

void QueueApi::followDefaultQueues(const std::string& version) {
  defaultQueues_.reset();
  namespaces_.clear();
  if (version.empty()) return;
  kube::WatchHandlers handlers;
  handlers.onListStart = [this] { unlisted_ = namespaces_; };
  handlers.onListEnd = [this] {
    defaultQueuesKnown_ = true;
    if (std::erase_if(namespaces_, [this](const std::string& name) { return unlisted_.contains(name); }) > 0)
      onChange_();
  };
  handlers.onChanged = [this](const Value& queue) {
    const std::string space(queue["metadata"]["namespace"].text());
    unlisted_.erase(space);
    if (namespaces_.insert(space).second) onChange_();
  };
  handlers.onDeleted = [this](const Value& queue) {
    if (namespaces_.erase(std::string(queue["metadata"]["namespace"].text())) > 0) onChange_();
  };
  handlers.onFailure = [this](const kube::Response& response) {
    if (response.status != 403 || std::exchange(defaultQueuesKnown_, true)) return;
    log::warn("the webhook cannot see default queues: {}", response.message);
  };
  const kube::WatchOptions options{
      .resource = {fmt::format("{}/{}", kueue::kApiGroup, version), "LocalQueue", "localqueues"},
      .fieldSelector = fmt::format("metadata.name={}", kueue::kDefaultQueue)};
  defaultQueues_ = std::make_unique<kube::Watch>(client_, options, std::move(handlers));
}

// What was written as v1beta1 while nothing converted it is stored as v1beta2 in the older spelling.
void QueueApi::respellStored(const std::string& plural, const std::string& continuation) {
  const kube::Resource resource{std::string(kueue::kV1beta2), "", plural};
  const std::string page = kube::withQuery(resource.path() + "?limit=500", "continue", continuation);
  client_.send(kube::Request::get(page), [this, resource](const kube::Response& response) {
    if (!response.ok())
      return log::warn("cannot bring {} to v1beta2's spelling: {}", resource.plural, response.message);
    Value list = response.value();
    for (Value& object : list.at("items").editItems()) {
      // The controller writes the status anew.
      object.erase("status");
      const Value respelt = kueue::toV1beta2(object);
      if (respelt["spec"] == object["spec"]) continue;
      const Value& metadata = object["metadata"];
      const Value operation = Value::object({{"op", "add"}, {"path", "/spec"}, {"value", respelt["spec"]}});
      const Value unchanged = Value::object({{"op", "test"}, {"path", "/spec"}, {"value", object["spec"]}});
      client_.send(kube::Request::patch(resource.path(metadata["namespace"].text(), metadata["name"].text()),
                                        Value::array({unchanged, operation}), kube::kJsonPatch),
                   {}, kube::Priority::Low);
    }
    const std::string next(list["metadata"]["continue"].text());
    if (!next.empty()) respellStored(resource.plural, next);
  });
}

}  // namespace muster::serve
