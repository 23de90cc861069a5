#include "serve/leftovers.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "serve/webhook/definitions.h"

namespace muster::serve {
namespace {

using manifest::Value;

constexpr std::array<std::string_view, 2> kPeerProjects{"kueue", "jobset"};

// Collections, and single CRDs, since a cluster's whole list of those can run to many megabytes.
std::vector<std::string> placesOfRegistrations() {
  std::vector<std::string> paths{"/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations",
                                 "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
                                 "/apis/apiregistration.k8s.io/v1/apiservices"};
  for (const std::string_view name : kFollowedDefinitions) paths.push_back(definitionResource().path({}, name));
  for (const char* plural : {"resourceflavors", "topologies", "admissionchecks", "workloadpriorityclasses",
                             "provisioningrequestconfigs", "multikueueconfigs"}) {
    paths.push_back(definitionResource().path({}, fmt::format("{}.kueue.x-k8s.io", plural)));
  }
  return paths;
}

std::vector<Value> registrationsIn(const kube::Response& response) {
  if (response.notFound()) return {};
  const Value reply = response.value();
  const std::string_view kind = reply["kind"].text();
  std::vector<Value> objects;
  if (!kind.ends_with("List")) objects.push_back(reply);
  for (const Value& item : reply["items"].items()) {
    Value& object = objects.emplace_back(item);
    object.at("apiVersion") = reply["apiVersion"];
    object.at("kind") = kind.substr(0, kind.rfind("List"));
  }
  std::erase_if(objects, [](const Value& object) { return peerCalledBy(object).empty(); });
  return objects;
}

std::string_view harmOfLeftover(const Value& object) {
  if (object["kind"] == "APIService") return "discovery fails, and no namespace can finish deleting";
  if (object["kind"] == "CustomResourceDefinition") return "its objects cannot be read or written in another version";
  return "the API server refuses the jobs and pods that it covers";
}

// Throws Error if the request failed.
void addLeftovers(const kube::Response& response, control::Peers active, std::vector<std::string>& sentences) {
  for (const Value& object : registrationsIn(response)) {
    const bool isKueue = peerCalledBy(object) == "kueue";
    // A CRD that was taken over is the webhook's to mend.
    if ((isKueue ? active.kueue : active.jobSet) || isTakenOver(object)) continue;
    sentences.push_back(fmt::format("{} {} calls {}, which is not active: {}. Run `muster install --take-over`",
                                    object["kind"].text(), object["metadata"]["name"].text(),
                                    isKueue ? "Kueue" : "JobSet", harmOfLeftover(object)));
  }
}

std::string cannotLookForLeftovers(const Error& error) {
  return fmt::format("cannot tell whether a stopped Kueue or JobSet has left webhooks behind: {}", error.what());
}

}  // namespace

std::string_view peerServing(const Value& clientConfig) {
  for (const std::string_view peer : kPeerProjects) {
    if (clientConfig["service"]["name"].text().ends_with(fmt::format("{}-webhook-service", peer))) return peer;
  }
  return {};
}

std::string_view peerCalledBy(const Value& object) {
  const Value& spec = object["spec"];
  if (object["kind"] == "APIService") {
    return spec["group"] == "visibility.kueue.x-k8s.io" && !spec["service"].isNull() ? "kueue" : "";
  }
  if (object["kind"] == "CustomResourceDefinition") {
    const std::string_view named = peerServing(spec["conversion"]["webhook"]["clientConfig"]);
    const bool musters = named.empty() && (isOwnDefinition(object) || isTakenOver(object));
    if (musters || !convertsByWebhook(object)) return {};
    return spec["group"] == "jobset.x-k8s.io" ? "jobset" : "kueue";
  }
  // Not for a mere mention: a site's own policy about queues must stay.
  const std::string_view name = object["metadata"]["name"].text();
  for (const std::string_view peer : kPeerProjects) {
    const auto callsIt = [&](const Value& hook) { return peerServing(hook["clientConfig"]) == peer; };
    const auto isNamed = [&](const char* sort) {
      return name.ends_with(fmt::format("{}-{}-webhook-configuration", peer, sort));
    };
    if (name == peer || isNamed("mutating") || isNamed("validating") ||
        object["metadata"]["labels"]["app.kubernetes.io/name"].text() == peer ||
        std::ranges::any_of(object["webhooks"].items(), callsIt)) {
      return peer;
    }
  }
  return {};
}

std::vector<Value> findPeerRegistrations(kube::Client& client) {
  std::vector<Value> found;
  for (const std::string& path : placesOfRegistrations()) {
    std::ranges::move(registrationsIn(client.call(kube::Request::get(path))), std::back_inserter(found));
  }
  return found;
}

std::vector<std::string> describeLeftovers(kube::Client& client, control::Peers active) {
  std::vector<std::string> sentences;
  std::string failure;
  for (const std::string& path : placesOfRegistrations()) {
    const kube::Response response = client.call(kube::Request::get(path));
    try {
      addLeftovers(response, active, sentences);
    } catch (const Error& error) {
      if (failure.empty()) failure = cannotLookForLeftovers(error);
    }
  }
  if (!failure.empty()) sentences.push_back(failure);
  return sentences;
}

void warnOfLeftovers(kube::Client& client, control::Peers active) {
  const auto failed = std::make_shared<bool>(false);
  for (const std::string& path : placesOfRegistrations()) {
    client.send(kube::Request::get(path), [active, failed](const kube::Response& response) {
      std::vector<std::string> sentences;
      try {
        addLeftovers(response, active, sentences);
      } catch (const Error& error) {
        if (!std::exchange(*failed, true)) log::info("{}", cannotLookForLeftovers(error));
      }
      for (const std::string& sentence : sentences) log::warn("{}", sentence);
    });
  }
}

}  // namespace muster::serve
