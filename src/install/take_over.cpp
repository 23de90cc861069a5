#include "install/take_over.h"

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"
#include "base/text.h"
#include "dialect/core/fields.h"
#include "dialect/kueue/config.h"
#include "dialect/kueue/enqueue.h"
#include "dialect/kueue/names.h"
#include "dialect/kueue/ownership.h"
#include "install/crds.h"
#include "install/install.h"
#include "install/peer.h"
#include "install/saved.h"
#include "serve/leftovers.h"
#include "serve/webhook/definitions.h"
#include "serve/webhook/registration.h"
#include "serve/webhook/reviews.h"

namespace muster::install {
namespace {

using manifest::Value;

// Whether serve has registered a hook whose name starts so. Those that only hold work until then have no certificate.
bool hasOwnHook(kube::Client& client, std::string_view prefix) {
  const Value named =
      objectNamed("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "", serve::kWebhookName);
  const Value registration = client.find(client.pathOf(named)).value_or(Value());
  return std::ranges::any_of(registration["webhooks"].items(), [&](const Value& hook) {
    return hook["name"].text().starts_with(prefix) && !hook["clientConfig"]["caBundle"].isNull();
  });
}

bool isFollowed(const Value& definition) {
  return std::ranges::count(serve::kFollowedDefinitions, definition["metadata"]["name"].text()) > 0;
}

class TakeOver {
 public:
  explicit TakeOver(const Changes& changes)
      : changes_(changes),
        client_(changes.client),
        saved_(Saved::read(client_)),
        registrations_(serve::findPeerRegistrations(client_)),
        webhookRuns_(hasOwnHook(client_, "")) {}

  std::string run(const std::vector<std::string>& whileRunning) {
    std::vector<std::string> leftAlone;
    for (const Peer& peer : findPeers(client_)) {
      if (!peer.runs() || std::ranges::count(whileRunning, peer.id) > 0) {
        plan(peer);
      } else if (!saved_.holds(peer.id)) {
        leftAlone.push_back(fmt::format("{} is running. To take over from it, stop it{}, or add --while-running={}",
                                        peer.name, peer.howToScale(0), peer.id));
      }
    }
    if (saved_.objects.empty() && !leftAlone.empty()) fail("{}\nNothing was changed", joined(leftAlone, "\n"));
    for (const std::string& sentence : leftAlone) changes_.note(sentence);
    if (saved_.objects.empty()) changes_.note("found no webhook of Kueue's or JobSet's to take over");
    saved_.write(changes_);
    for (const Share& share : shares_) carryOut(share);
    return saved_.configuration;
  }

 private:
  struct Share {
    Peer peer;
    std::vector<Value> definitions;
    std::vector<Value> others;
  };

  // It only reads.
  void plan(const Peer& peer) {
    if (peer.id == "kueue") importConfiguration();
    if (peer.id == "kueue") requireKnownKinds();
    Share share{peer};
    for (const Value& object : registrations_) {
      if (serve::peerCalledBy(object) != peer.id) continue;
      (isDefinition(object) ? share.definitions : share.others).push_back(object);
      // The first take-over has already moved a CRD's annotations.
      if (!serve::isTakenOver(object)) saved_.add(client_, peer.id, object);
    }
    for (const std::string_view name : serve::kFollowedDefinitions) {
      const auto isThis = [&](const Value& definition) { return definition["metadata"]["name"].text() == name; };
      if (!name.contains(fmt::format(".{}.", peer.id)) || std::ranges::any_of(share.definitions, isThis)) continue;
      const auto definition = client_.find(serve::definitionResource().path({}, name));
      if (!definition || serve::isTakenOver(*definition)) continue;
      // muster's own get the label only where a peer has run under them.
      if (serve::isOwnDefinition(*definition) && share.others.empty()) continue;
      saved_.add(client_, peer.id, share.definitions.emplace_back(*definition));
    }
    if (peer.runs() && !webhookRuns_) {
      fail(
          "muster's webhook must stand in for a running {}'s: first run `muster install --wait 5m` without "
          "--take-over. Nothing was changed",
          peer.name);
    }
    shares_.push_back(std::move(share));
  }

  // Such work would keep its quota for good, since nobody would see it end.
  void requireKnownKinds() {
    const auto definition = client_.find(serve::definitionResource().path({}, "workloads.kueue.x-k8s.io"));
    if (!definition) return;
    if (serve::storesSeveralVersions(*definition) && !webhookRuns_)
      return changes_.note(
          "cannot look for kinds of job that only Kueue queues, since Workloads are stored in two versions");
    const auto config =
        saved_.configuration.empty() ? dialect::kueue::Config() : dialect::kueue::parseConfig(saved_.configuration);
    std::vector<std::string> stranded;
    client_.forEach(storedResourceOf(*definition).path(), [&](const Value& workload) {
      if (!dialect::kueue::needsKueue(workload, config) || dialect::isTrue(workload, "Finished")) return;
      const Value& owner = dialect::kueue::controllerOf(workload);
      stranded.push_back(titleOf(owner["kind"].text(), workload["metadata"]["namespace"].text(), owner["name"].text()));
    });
    if (stranded.empty()) return;
    fail("only Kueue can start and stop {}. Let such work end, or delete it, and try again. Nothing was changed",
         someOf(stranded));
  }

  void importConfiguration() {
    const auto found = findKueueConfiguration(client_);
    if (!found) return;
    const std::string source = titleOf("ConfigMap", found->space, found->name);
    try {
      const dialect::kueue::Config config = dialect::kueue::parseConfig(found->text);
      for (const auto& [line, message] : config.notes) {
        changes_.note(fmt::format("{}:{}: {}", source, line, message));
      }
      saved_.configuration = dialect::kueue::withDefaultsOf(found->release, found->text);
      if (config.waitForPodsReady && !dialect::kueue::parseConfig(saved_.configuration).waitForPodsReady)
        changes_.note(source + " has no waitForPodsReady, which stays off as it was before Kueue 0.19");
    } catch (const InputError& error) {
      throw error.inFile(source);
    }
  }

  void carryOut(const Share& share) {
    const Peer& peer = share.peer;
    for (const Value& definition : share.definitions) takeDefinition(peer, definition);
    // So that no job slips between the two webhooks.
    const std::string_view hook = (peer.id == "kueue" ? serve::kNamedQueuePath : serve::kJobSetPath).substr(1);
    if (peer.runs() && !changes_.dryRun &&
        !waitUntil(client_, kMinute, 50, [&] { return hasOwnHook(client_, hook); })) {
      fail("muster's webhook has not stood in for {}'s, which is still in place. Is muster running, in this version?",
           peer.name);
    }
    if (peer.id == "kueue" && !webhookRuns_ && !share.others.empty()) holdQueuedWork();
    for (const Value& object : share.others) changes_.remove(object, "saved and removed");
    if (peer.runs())
      changes_.note(fmt::format("{} still decides. Stop it to hand over{}", peer.name, peer.howToScale(0)));
  }

  // A stopped Kueue's webhook refuses queued work. Without it, that work would run with no quota until serve starts.
  void holdQueuedWork() {
    serve::WebhookOptions options{.service = std::string(kName)};
    if (!saved_.configuration.empty()) options.queueing = dialect::kueue::parseConfig(saved_.configuration);
    serve::WebhookScope scope{.queues = true};
    const auto localQueues = client_.find(serve::definitionResource().path({}, "localqueues.kueue.x-k8s.io"));
    if (localQueues && serve::storesSeveralVersions(*localQueues)) {
      // They cannot be listed yet, so any namespace may have a default queue.
      options.queueing.manageJobsWithoutQueueName = true;
    } else if (localQueues) {
      const std::string named = fmt::format("metadata.name={}", dialect::kueue::kDefaultQueue);
      for (const Value& queue :
           client_.list(kube::withQuery(storedResourceOf(*localQueues).path(), "fieldSelector", named))) {
        scope.namespacesWithDefaultQueue.emplace(queue["metadata"]["namespace"].text());
      }
    }
    const Value registration = serve::holdingRegistration(options, scope);
    // Under serve's field manager, so that serve's first registration replaces it whole.
    changes_.make(registration, kube::Request::apply(client_.pathOf(registration), registration),
                  "refuses work that would start without quota, until muster runs");
  }

  void takeDefinition(const Peer& peer, const Value& definition) {
    // With no conversion, what is stored in the older version would be read without its renamed fields.
    const bool needsOne = serve::storesSeveralVersions(definition);
    if (!isFollowed(definition) && (needsOne || peer.runs())) {
      return changes_.note(fmt::format("{} keeps {}'s conversion webhook", nameOf(definition), peer.name));
    }
    // Until serve replaces it, a dead conversion refuses the writes that would lose fields with none.
    const bool serveReplaces = peer.id == "kueue" && isFollowed(definition);
    Value metadata;
    metadata.at("labels").at(serve::kTakenOverLabel) = "true";
    for (const std::string_view key : kInjectionAnnotations) metadata.at("annotations").at(key);
    const Value conversion = serveReplaces ? Value() : Value::object({{"strategy", "None"}});
    changes_.make(definition, definitionPatch(definition, metadata, conversion), "taken over");
    if (needsOne && !webhookRuns_) {
      changes_.note(fmt::format("{} stores objects in two versions: some cannot be read until muster's webhook runs",
                                nameOf(definition)));
    }
  }

  const Changes& changes_;
  kube::Client& client_;
  Saved saved_;
  std::vector<Value> registrations_;
  bool webhookRuns_;
  std::vector<Share> shares_;
};

}  // namespace

std::optional<FoundConfiguration> findKueueConfiguration(kube::Client& client) {
  std::vector<std::pair<std::string, std::string>> places;
  std::string release;
  const std::string deployments = kube::resources::deployments().path();
  if (client.call(kube::Request::get(deployments + "?limit=1")).status != 403) {
    for (const Value& deployment : controllersOf(client, "kueue")) {
      for (const Value& container : deployment["spec"]["template"]["spec"]["containers"].items()) {
        const std::string_view image = split(container["image"].text(), '@')[0];
        if (image.contains("kueue") && image.contains(':')) release = image.substr(image.rfind(':') + 1);
      }
      for (const Value& volume : deployment["spec"]["template"]["spec"]["volumes"].items()) {
        const std::string_view name = volume["configMap"]["name"].text();
        if (!name.empty()) places.emplace_back(deployment["metadata"]["namespace"].text(), name);
      }
    }
  }
  places.emplace_back("kueue-system", "kueue-manager-config");
  for (const auto& [space, name] : places) {
    const kube::Response response = client.call(kube::Request::get(kube::resources::configMaps().path(space, name)));
    if (response.notFound() || response.status == 403) continue;
    const Value map = response.value();
    for (const auto& [key, content] : map["data"].members()) {
      if (!content.text().contains("config.kueue.x-k8s.io/")) continue;
      return FoundConfiguration{std::string(space), std::string(name), std::string(content.text()), release};
    }
  }
  return std::nullopt;
}

std::string takeOver(const Changes& changes, const std::vector<std::string>& whileRunning) {
  return TakeOver(changes).run(whileRunning);
}

kube::Request definitionPatch(const Value& definition, const Value& metadata, const Value& conversion) {
  Value patch = Value::object({{"metadata", metadata.isNull() ? Value::object() : metadata}});
  if (!conversion.isNull()) {
    Value& written = patch.at("spec").at("conversion") = conversion;
    // Nulls, so that nothing of the old one is merged in.
    if (written.at("webhook").isObject()) {
      for (const char* key : {"url", "service", "caBundle"}) written.at("webhook").at("clientConfig").at(key);
    }
  }
  return kube::Request::patch(serve::definitionResource().path({}, definition["metadata"]["name"].text()), patch);
}

}  // namespace muster::install
