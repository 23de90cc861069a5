#include "install/crds.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/strings.h"
#include "dialect/core/fields.h"
#include "dialect/kueue/conversion.h"
#include "serve/webhook/definitions.h"

namespace muster::install {
namespace {

using kube::Request;
using manifest::Value;

std::string pathOfCrd(const Value& definition) {
  return serve::definitionResource().path({}, definition["metadata"]["name"].text());
}

// An apply, since that right can be limited by name. It is not forced, so it conflicts with a CRD made meanwhile.
Request creationOf(const Value& definition) {
  return Request::patch(kube::withQuery(pathOfCrd(definition), "fieldManager", kFieldManager), definition,
                        kube::kApplyPatch);
}

// This replaces the versions whole, and leaves the conversion that serve has registered.
Request updateOf(const Value& present, const Value& definition) {
  Value patch = Value::object({{"spec", definition["spec"]}});
  patch.at("metadata").at("resourceVersion") = present["metadata"]["resourceVersion"];
  return Request::patch(kube::withQuery(pathOfCrd(definition), "fieldManager", kFieldManager), patch);
}

std::string_view installCrd(kube::Client& client, const Value& definition) {
  constexpr int kMostTries = 5;
  for (int tries = 1;; ++tries) {
    const std::optional<Value> present = client.find(pathOfCrd(definition));
    if (present && !serve::isOwnDefinition(*present)) return "kept as it is";
    const kube::Response response = client.call(present ? updateOf(*present, definition) : creationOf(definition));
    if (response.conflict() && tries < kMostTries) continue;
    if (!response.ok()) fail("cannot install {}: {}", nameOf(definition), response.message);
    if (!present) return "created";
    return response.value()["spec"] == (*present)["spec"] ? "unchanged" : "updated";
  }
}

void awaitCrd(kube::Client& client, const Value& definition) {
  const auto established = [&] {
    const Value stored = client.get(pathOfCrd(definition));
    return dialect::isTrue(stored, "Established");
  };
  if (!waitUntil(client, kMinute, 50, established)) fail("the cluster does not serve {}", nameOf(definition));
}

std::vector<Value> crdsNeedingConversion(kube::Client& client) {
  std::vector<Value> found;
  for (const std::string_view name : serve::kGuardedDefinitions) {
    const std::optional<Value> definition = client.find(serve::definitionResource().path({}, name));
    if (definition && serve::needsConversion(*definition)) found.push_back(*definition);
  }
  return found;
}

// The API server takes a second to act on a new policy. A dry run of a write that would lose a field shows when it
// does.
void awaitConversionGuard(kube::Client& client) {
  const Value queues = client.get(serve::definitionResource().path({}, "clusterqueues.kueue.x-k8s.io"));
  if (!serve::needsConversion(queues) || serve::convertsByWebhook(queues)) return;
  Value trial = objectNamed(dialect::kueue::kV1beta1, "ClusterQueue", "", "muster-trial");
  trial.at("spec").at("cohort") = "trial";
  const std::string path = fmt::format("/apis/{}/clusterqueues?dryRun=All", dialect::kueue::kV1beta1);
  const auto losesNothing = [&] {
    const kube::Response response = client.call(Request::post(path, trial));
    return !response.ok() || !response.value()["spec"]["cohort"].isNull();
  };
  if (!waitUntil(client, kMinute, 100, losesNothing)) fail("the API server does not enforce muster-conversion-guard");
}

}  // namespace

void installCrds(kube::Client& client, const Progress& progress) {
  const std::vector<Value> definitions = serve::ownDefinitions();
  std::vector<std::string> refusals;
  for (const Value& definition : definitions) {
    try {
      progress(nameOf(definition), installCrd(client, definition));
    } catch (const Error& error) {
      refusals.emplace_back(error.what());
    }
  }
  if (!refusals.empty()) fail("{}", joined(refusals, "\n"));
  for (const Value& definition : definitions) awaitCrd(client, definition);
  if (crdsNeedingConversion(client).empty()) return;
  applyConversionGuard({.client = client, .progress = progress});
  awaitConversionGuard(client);
}

std::vector<Value> crdManifestsFor(kube::Client& client) {
  std::vector<Value> objects = serve::ownDefinitions();
  std::erase_if(objects, [&](const Value& definition) {
    const std::optional<Value> present = client.find(pathOfCrd(definition));
    return present && !serve::isOwnDefinition(*present);
  });
  if (!crdsNeedingConversion(client).empty()) std::ranges::move(serve::conversionGuard(), std::back_inserter(objects));
  return objects;
}

void applyConversionGuard(const Changes& changes) {
  for (const Value& object : serve::conversionGuard()) changes.make(object, serve::guardRequest(object), "applied");
}

void removeIdleConversionGuard(const Changes& changes) {
  const std::vector<Value> guard = serve::conversionGuard();
  if (std::ranges::all_of(crdsNeedingConversion(changes.client), serve::convertsByWebhook)) {
    for (const Value& object : std::views::reverse(guard)) changes.remove(object);
  } else if (changes.client.find(changes.client.pathOf(guard[0]))) {
    changes.progress(nameOf(guard[0]), "kept, since Kueue's CRDs have no conversion");
  }
}

kube::Resource storedResourceOf(const Value& definition) {
  const Value& spec = definition["spec"];
  return {fmt::format("{}/{}", spec["group"].text(), serve::storageVersionOf(definition)),
          std::string(spec["names"]["kind"].text()), std::string(spec["names"]["plural"].text()),
          spec["scope"] == "Namespaced"};
}

}  // namespace muster::install
