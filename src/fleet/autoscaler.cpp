#include "fleet/autoscaler.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "dialect/core/node.h"
#include "fleet/controller.h"
#include "fleet/fleet.h"
#include "fleet/pools.h"

namespace muster::fleet {
namespace {

using manifest::Value;

kube::Resource provisioningRequests() {
  return {"autoscaling.x-k8s.io/v1", "ProvisioningRequest", "provisioningrequests"};
}

// Pools read neither file, and this may be another machine.
Spec withoutFiles(Spec spec) {
  spec.templateFile.clear();
  spec.nodeListFile.clear();
  return spec;
}

sim::Provisioner::Options provisionerOptions(const Spec& spec, const NodeMaker& maker, bool realNodes) {
  sim::Provisioner::Options options{spec.settings.provisionAfter, spec.settings.scaleDownAfter, spec.settings.refusals};
  // The other requests are for a real autoscaler, and failing one would stop a real job.
  if (realNodes) options.taintKey = kFakeKey;
  for (const NodePool& pool : spec.pools) {
    if (pool.gainable() == 0) continue;
    const int offset = firstGainedIndex(spec, pool) - pool.nodeCount;
    options.pools.push_back({fmt::format("{}-{}-", spec.name, pool.name), pool.nodeCount, pool.maxNodes, pool.whole,
                             pool.queued, [&maker, offset](int position) { return maker.node(offset + position); }});
  }
  return options;
}

}  // namespace

Autoscaler::Autoscaler(kube::EventLoop& loop, const kube::Config& config, Spec spec)
    : spec_(withoutFiles(std::move(spec))),
      client_(loop, config, {.parallelism = 1}),
      realNodes_(checkForRealNodes(client_, true)),
      maker_(spec_, {.realNodes = realNodes_, .ownControllers = true}),
      provisioner_(provisionerOptions(spec_, maker_, realNodes_)) {
  follow(kube::resources::nodes());
  follow(kube::resources::pods());
  follow({"v1", "PodTemplate", "podtemplates"});
  follow(provisioningRequests());
}

void Autoscaler::follow(const kube::Resource& resource) {
  Feed& feed = feeds_.emplace_back();
  const auto nameIn = [](const Value& object) {
    return Name(object["metadata"]["namespace"].text(), object["metadata"]["name"].text());
  };
  const auto forget = [this, &feed, kind = resource.kind](const Name& name) {
    feed.known.erase(name);
    remove(kind, name);
    plan();
  };
  const auto onListEnd = [this, &feed, forget] {
    for (const Name& name : std::exchange(feed.unlisted, {})) forget(name);
    feed.synced = true;
    plan();
  };
  const auto onChanged = [this, &feed, nameIn](const Value& object) {
    feed.unlisted.erase(*feed.known.insert(nameIn(object)).first);
    try {
      set(object);
    } catch (const InputError& error) {
      log::warn("cannot read the {} {}: {}", object["kind"].text(), nameIn(object).second, error.what());
    }
    plan();
  };
  // Pools still grow for pods in a cluster that has no ProvisioningRequests.
  const auto onFailure = [onListEnd, plural = resource.plural](const kube::Response& response) {
    if (response.notFound()) return onListEnd();
    warnNowAndThen("watch", plural, response);
  };
  feed.watch.emplace(client_, kube::WatchOptions{.resource = resource},
                     kube::WatchHandlers{.onListStart = [&feed] { feed.unlisted = feed.known; },
                                         .onListEnd = onListEnd,
                                         .onChanged = onChanged,
                                         .onDeleted = [forget, nameIn](const Value& object) { forget(nameIn(object)); },
                                         .onFailure = onFailure});
}

void Autoscaler::set(const Value& object) {
  if (object["kind"] == "Node") return provisioner_.setNode(dialect::decodeNode(object));
  if (object["kind"] == "Pod") return provisioner_.setPod(dialect::decodePod(object));
  provisioner_.apply(object);
}

void Autoscaler::remove(std::string_view kind, const Name& name) {
  if (kind == "Node") return provisioner_.removeNode(name.second);
  if (kind == "Pod") return provisioner_.removePod(name.first, name.second);
  provisioner_.remove(kind, name.first, name.second);
}

void Autoscaler::plan() {
  constexpr Duration kBatch = 100;
  const Time due = std::max(provisioner_.nextStep(), wallClock() + kBatch);
  if (due >= plannedFor_ || !std::ranges::all_of(feeds_, &Feed::synced)) return;
  client_.loop().cancel(timer_);
  plannedFor_ = due;
  timer_ = client_.loop().after(due - wallClock(), [this] {
    plannedFor_ = kNever;
    const auto [added, removed, answers] = provisioner_.step(wallClock());
    const kube::Resource nodes = kube::resources::nodes();
    if (!removed.empty()) log::info("removing {}", counted(std::ssize(removed), "node"));
    for (const Symbol& name : removed) send(kube::Request::remove(nodes.path({}, name.view())));
    if (!added.empty()) log::info("adding {}", counted(std::ssize(added), "node"));
    for (const Value& node : added) {
      send(kube::Request::post(kube::withQuery(nodes.path(), "fieldManager", kFieldManager), node));
    }
    for (const auto& [space, name, patch] : answers) {
      send(kube::Request::patch(provisioningRequests().path(space, name, "status"), patch));
    }
    plan();
  });
}

void Autoscaler::send(const kube::Request& request) {
  client_.send(request, [this, request](const kube::Response& response) {
    if (response.ok() || response.notFound() || response.conflict()) return;
    warnNowAndThen("write", request.path, response);
    if (response.status != 422) client_.loop().after(kSecond, [this, request] { send(request); });
  });
}

}  // namespace muster::fleet
