#include "install/uninstall.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/strings.h"
#include "dialect/core/gpu_share.h"
#include "install/crds.h"
#include "install/install.h"
#include "install/peer.h"
#include "install/saved.h"
#include "install/take_over.h"
#include "install/users_objects.h"
#include "serve/history/pages.h"
#include "serve/leftovers.h"
#include "serve/stored_state.h"
#include "serve/webhook/definitions.h"
#include "serve/webhook/registration.h"

namespace muster::install {
namespace {

using dialect::kai::kReservationNamespace;
using manifest::Value;

class Uninstall {
 public:
  Uninstall(const Changes& changes, const UninstallOptions& options)
      : changes_(changes), client_(changes.client), options_(options), saved_(Saved::read(client_)) {
    for (Peer& peer : findPeers(client_)) {
      const bool restore = !options.noRestore && !wasRemoved(peer);
      peers_.push_back({std::move(peer), restore});
    }
  }

  void giveBackOnly() {
    for (const auto& [peer, restore] : peers_) {
      if (restore) giveBack(peer);
    }
    // muster goes on converting for a peer that is gone, and the way back must outlast that.
    if (std::ranges::all_of(peers_, &Party::restore)) changes_.remove(Saved::configMap());
  }

  // A running peer gets its webhooks back before muster's go, so that no job slips by. A stopped one gets them last,
  // since they refuse the writes in between.
  void removeAll() {
    const Lift agreed = agreeOnLift();
    noteOtherSchedulerNames();
    // Well before the conversions end, since the API server takes a second to act on a new policy.
    const bool endsNeededConversion = std::ranges::any_of(convertedDefinitions(), serve::needsConversion);
    if (endsNeededConversion) applyConversionGuard(changes_);
    for (const auto& [peer, restore] : peers_) {
      if (restore && peer.active) giveBack(peer);
    }
    const Lift lift = migrateStoredObjects() ? agreed : Lift::Nothing;
    stopServe();
    endConversions();
    releaseUsersObjects(changes_, lift);
    if (lift != Lift::Nothing && !changes_.dryRun) noteLateArrivals();
    removeOwnObjects();
    for (const auto& [peer, restore] : peers_) {
      if (restore && !peer.active) giveBack(peer);
      if (!restore) forget(peer);
    }
    // A dry run still sees the conversions that it would have ended for good.
    const bool staysNeeded = changes_.dryRun && endsNeededConversion && !peers_[0].restore;
    if (!staysNeeded) removeIdleConversionGuard(changes_);
    changes_.remove(Saved::configMap());
  }

 private:
  struct Party {
    Peer peer;
    bool restore = false;
  };

  // Its webhooks would refuse every job for ever.
  bool wasRemoved(const Peer& peer) {
    for (const auto& [key, saved] : saved_.objects) {
      if (peer.active || saved.peer != peer.id || saved.service.empty() || client_.find(saved.service)) continue;
      if (!saved.service.ends_with("-webhook-service")) continue;
      changes_.note(
          fmt::format("{} has been removed since the take-over, so its webhooks are not restored", peer.name));
      return true;
    }
    return false;
  }

  Lift whatToLift() const {
    const auto& [kueue, restore] = peers_[0];
    if (kueue.active) return Lift::Nothing;
    return restore && (saved_.holds(kueue.id) || !kueue.deployments.empty()) ? Lift::AllButOthersGates : Lift::All;
  }

  Lift agreeOnLift() const {
    const Lift lift = whatToLift();
    const std::vector<GatedPod> pods = podsLosingGates(client_, lift);
    if (!pods.empty()) options_.confirm(pods);
    // Nobody has agreed to start a pod, so one that is queued from now on must not start either.
    if (lift == Lift::All && std::ranges::none_of(pods, &GatedPod::wouldStart)) return Lift::AllButOthersGates;
    return lift;
  }

  void noteLateArrivals() const {
    const size_t count = podsLosingGates(client_, whatToLift()).size();
    if (count > 0) changes_.note(fmt::format("pods queued meanwhile keep their gates ({}). Run this again", count));
  }

  void noteOtherSchedulerNames() {
    std::vector<std::string> names =
        serve::settingsIn(serve::readStoredState(client_)).value_or(control::Options()).schedulerNames;
    std::erase(names, kName);
    if (!names.empty())
      changes_.note("muster also answered to " + joined(names, ", ") + ": those pods need their own scheduler");
  }

  void giveBack(const Peer& peer) {
    // The CRDs last: with their label goes the hook that stands in for the peer's.
    for (const bool definitions : {false, true}) {
      for (const auto& [key, saved] : saved_.objects) {
        if (saved.peer != peer.id || isDefinition(saved.object) != definitions) continue;
        definitions ? restoreDefinition(saved.object, true) : recreate(saved.object);
      }
    }
    if (!peer.active && saved_.holds(peer.id)) {
      changes_.note(fmt::format("{} is not seen to run, and its webhooks refuse jobs until it does{}", peer.name,
                                peer.howToScale(1)));
    }
  }

  void forget(const Peer& peer) {
    for (const auto& [key, saved] : saved_.objects) {
      if (saved.peer == peer.id && isDefinition(saved.object)) restoreDefinition(saved.object, false);
    }
  }

  void recreate(const Value& object) {
    const std::string path = client_.pathOf(object);
    if (client_.find(path)) return changes_.progress(nameOf(object), "is there again, and kept as it is");
    changes_.make(object, kube::Request::post(path.substr(0, path.rfind('/')), object), "restored");
  }

  void restoreDefinition(const Value& saved, bool withConversion) {
    const auto present = client_.find(client_.pathOf(saved));
    if (!present) return;
    Value metadata;
    metadata.at("labels").at(serve::kTakenOverLabel);
    Value conversion;
    if (withConversion) metadata.at("annotations") = saved["metadata"]["annotations"];
    // The peer's own upgrade may have put a newer one there. And muster's own was saved with muster's webhook.
    const bool savedMusters = serve::isOwnDefinition(*present) &&
                              serve::peerServing(saved["spec"]["conversion"]["webhook"]["clientConfig"]).empty();
    if (withConversion && !savedMusters && serve::peerCalledBy(*present).empty())
      conversion = saved["spec"]["conversion"];
    changes_.make(saved, definitionPatch(saved, metadata, conversion), withConversion ? "restored" : "let go");
    if (!conversion.isNull() || !savedMusters) settled_.emplace_back(saved["metadata"]["name"].text());
  }

  // While muster's webhook still runs, so that nothing is left that only it could read. False if some objects
  // must wait for Kueue's webhook instead.
  bool migrateStoredObjects() {
    bool readable = true;
    for (const Value& definition : convertedDefinitions()) {
      if (!serve::storesSeveralVersions(definition)) continue;
      try {
        if (!changes_.dryRun) rewriteStored(client_, definition);
      } catch (const Error& error) {
        const std::string problem =
            fmt::format("{} stores objects in two versions: {}", nameOf(definition), error.what());
        if (!peers_[0].restore) fail("{}\nmuster's webhook must run to convert them. It is still installed", problem);
        changes_.note(problem + ". Gates and finalizers are left to Kueue");
        settled_.emplace_back(definition["metadata"]["name"].text());
        readable = false;
        continue;
      }
      const Value stored = Value::object({{"storedVersions", Value::array({serve::storageVersionOf(definition)})}});
      changes_.make(definition,
                    kube::Request::patch(client_.pathOf(definition) + "/status", Value::object({{"status", stored}})),
                    "has all its objects stored as " + serve::storageVersionOf(definition));
    }
    return readable;
  }

  std::vector<Value> convertedDefinitions() {
    std::vector<Value> found;
    for (const std::string_view name : serve::kFollowedDefinitions) {
      if (std::ranges::count(settled_, name) > 0) continue;
      const Value definition = client_.find(serve::definitionResource().path({}, name)).value_or(Value());
      const bool ours = serve::isTakenOver(definition) ||
                        (serve::isOwnDefinition(definition) && serve::peerCalledBy(definition).empty());
      if (ours && serve::convertsByWebhook(definition)) found.push_back(definition);
    }
    return found;
  }

  void endConversions() {
    for (const Value& definition : convertedDefinitions()) {
      changes_.make(definition, definitionPatch(definition, {}, Value::object({{"strategy", "None"}})),
                    "no longer calls muster");
    }
  }

  void stopServe() {
    for (const Value& object : ownObjects_) {
      if (goesFirst(object)) changes_.remove(object);
    }
    if (changes_.dryRun) return;
    if (!waitUntil(client_, options_.timeout, 200, [&] { return musterPods(client_).empty(); })) {
      fail("muster's pods have not ended after {}. Run this again when they have", formatDuration(options_.timeout));
    }
    const Value lease = client_.find(kube::resources::leases().path(kNamespace, kName)).value_or(Value());
    const Value& spec = lease["spec"];
    const Time until =
        parseTimestamp(spec["renewTime"].text()).value_or(0) + spec["leaseDurationSeconds"].integer() * kSecond;
    if (!spec["holderIdentity"].text().empty() && until > wallClock()) {
      changes_.note("muster's lease is still held. If a serve runs outside the cluster, stop it and run this again");
    }
  }

  static bool goesFirst(const Value& object) {
    return object["kind"] == "Deployment" || object["kind"].text().ends_with("WebhookConfiguration");
  }

  void removeOwnObjects() {
    const bool reserving = !client_.list(kube::resources::pods().path(kReservationNamespace)).empty();
    if (reserving) {
      changes_.note(
          fmt::format("the namespace {} stays, since its pods hold shared GPUs. Delete it once the pods that "
                      "share them have ended",
                      kReservationNamespace));
    }
    for (const Value& object : std::views::reverse(ownObjects_)) {
      const Value& metadata = object["metadata"];
      const bool needed = reserving && metadata["name"].text() == kReservationNamespace;
      // Those that went first, again: a serve with an administrator's rights may have put its webhooks back.
      if (!isDefinition(object) && !needed && !(changes_.dryRun && goesFirst(object))) changes_.remove(object);
    }
    changes_.remove(objectNamed("v1", "Secret", kNamespace, serve::kWebhookName));
    changes_.remove(objectNamed("coordination.k8s.io/v1", "Lease", kNamespace, kName));
    for (const char* name : {"muster-settings", "muster-usage", "muster-brakes"}) {
      changes_.remove(objectNamed("v1", "ConfigMap", kNamespace, name));
    }
    if (client_.call(kube::Request::get(serve::historyPath(serve::kHistoryHead))).ok()) {
      changes_.note(
          fmt::format("the history stays, for `muster usage` and a later install. To delete it: kubectl -n {} "
                      "delete configmaps -l {}",
                      kNamespace, serve::kHistoryLabel));
    }
  }

  const Changes& changes_;
  kube::Client& client_;
  const UninstallOptions& options_;
  const std::vector<Value> ownObjects_ = manifests({.image = "muster"});
  const Saved saved_;
  // Kueue, then JobSet.
  std::vector<Party> peers_;
  // The CRDs whose conversion is no longer muster's to end.
  std::vector<std::string> settled_;
};

}  // namespace

bool isInstalledOtherwise(kube::Client& client, std::string_view helmRelease) {
  const auto deployment = client.find(kube::resources::deployments().path(kNamespace, kName));
  return deployment && (*deployment)["metadata"]["annotations"]["meta.helm.sh/release-name"].text() != helmRelease;
}

std::vector<Dependent> uninstall(const Changes& changes, const UninstallOptions& options) {
  Uninstall run(changes, options);
  options.keepScheduler ? run.giveBackOnly() : run.removeAll();
  return findDependents(changes.client);
}

}  // namespace muster::install
