#include "serve/webhook/webhook.h"

#include <algorithm>

#include "base/base64.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "manifest/json.h"
#include "serve/webhook/definitions.h"
#include "serve/webhook/reviews.h"

namespace muster::serve {
namespace {

using manifest::Value;

// For API servers to notice a new authority, before its certificate is shown to them.
constexpr Duration kTrustDelay = 2 * kSecond;
constexpr Duration kRegistrationRetry = 5 * kSecond;

kube::Resource secretResource() { return {"v1", "Secret", "secrets"}; }

std::string secretField(const Value& secret, std::string_view key) {
  return decodeBase64(secret["data"][key].text()).value_or("");
}

HttpServer::Handler reviewHandler(const WebhookOptions& options) {
  const HttpServer::Handler atOnce = answeringPosts(
      [config = options.queueing, runtime = options.gpuRuntime](std::string_view path, std::string_view body) {
        return manifest::toJson(answerReview(path, manifest::parseJson(body), config, runtime ? runtime() : ""));
      });
  return [atOnce, ask = options.askScheduler](const HttpServer::Request& request) {
    return request.path == kQuestionPath ? reviewQuestion(manifest::parseJson(request.body), ask) : atOnce(request);
  };
}

kube::Request applyRegistration(const Value& registration) {
  const kube::Resource resource{"admissionregistration.k8s.io/v1", "", lowerCase(registration["kind"].text()) + "s",
                                false};
  return kube::Request::apply(resource.path({}, kWebhookName), registration);
}

}  // namespace

Webhook::Webhook(kube::Client& client, WebhookOptions options, control::Peers peers)
    : client_(client.loop(), client.config(), {.parallelism = 4}),
      options_(std::move(options)),
      server_({options_.service.empty() ? "127.0.0.1" : "", options_.port}, HttpServer::Security::Tls,
              reviewHandler(options_)),
      peers_(peers),
      queues_(client_, [this] { registerAgain(); }) {
  options_.port = server_.port();
  client_.checkConnection();
  client_.loop().runUntil([this] { return queues_.known(); });
  refresh();
  client_.loop().runUntil([this] { return problem_.has_value(); });
  if (problem_->empty()) return;
  client_.loop().cancel(timer_);
  fail("cannot set up the webhook: {}", *problem_);
}

Webhook::~Webhook() { client_.loop().cancel(timer_); }

void Webhook::setPeers(control::Peers peers) {
  if (std::exchange(peers_, peers) != peers) registerAgain();
}

// By way of the Secret, so that no replica puts back an authority that another has just replaced.
void Webhook::registerAgain() {
  outdated_ = true;
  if (refreshing_) return;
  client_.loop().cancel(timer_);
  refresh();
}

std::vector<std::string> Webhook::hosts() const {
  if (options_.service.empty()) return {"127.0.0.1"};
  return {fmt::format("{}.{}.svc", options_.service, kWebhookNamespace),
          fmt::format("{}{}.{}.svc", options_.service, kUnreadyServiceSuffix, kWebhookNamespace)};
}

void Webhook::refresh() {
  refreshing_ = true;
  const std::string path = secretResource().path(kWebhookNamespace, kWebhookName);
  client_.send(kube::Request::get(path), [this](const kube::Response& response) {
    if (response.notFound()) return renew({});
    if (!response.ok()) return finish(response.message);
    const Value secret = response.value();
    const Certificate stored{secretField(secret, "tls.crt"), secretField(secret, "tls.key")};
    const bool fresh = std::ranges::all_of(hosts(), [&](const std::string& host) {
      return validUntil(stored, host) - wallClock() > options_.certificateLifetime / 3;
    });
    fresh && !secretField(secret, "ca.crt").empty() ? publish(secret) : renew(secret);
  });
}

// Each certificate has an authority of its own, whose key is not kept. The last authority stays trusted, for replicas
// that have yet to change over.
void Webhook::renew(const Value& stored) {
  const Certificate authority = makeAuthority("muster webhook " + randomHex(4));
  const Certificate issued =
      issueCertificate(authority, {.commonName = "muster", .hosts = hosts(), .lifetime = options_.certificateLifetime});
  Value secret = stored.isNull() ? Value::object({{"type", "kubernetes.io/tls"}}) : stored;
  secret.at("metadata").at("name") = kWebhookName;
  secret.at("data") = Value::object({{"tls.crt", encodeBase64(issued.certificate)},
                                     {"tls.key", encodeBase64(issued.key)},
                                     {"ca.crt", encodeBase64(authority.certificate)},
                                     {"previous-ca.crt", stored["data"]["ca.crt"].text()}});
  kube::Request request = stored.isNull()
                              ? kube::Request::post(secretResource().path(kWebhookNamespace), secret)
                              : kube::Request::put(secretResource().path(kWebhookNamespace, kWebhookName), secret);
  client_.send(std::move(request), [this, secret](const kube::Response& response) {
    // Another replica was first.
    if (response.conflict()) return refresh();
    response.ok() ? publish(secret) : finish(response.message);
  });
}

void Webhook::publish(const Value& secret) {
  const Certificate identity{secretField(secret, "tls.crt"), secretField(secret, "tls.key")};
  const auto adopt = [this, identity] {
    server_.useCertificate(identity.certificate, identity.key);
    served_ = identity.certificate;
  };
  if (served_.empty()) adopt();
  const std::string authorities = secretField(secret, "ca.crt") + secretField(secret, "previous-ca.crt");
  sendRegistrations(authorities, [this, identity, adopt](const std::string& problem) {
    if (!problem.empty() || served_ == identity.certificate) return finish(problem);
    timer_ = client_.loop().after(kTrustDelay, [this, adopt] {
      adopt();
      log::info("the webhook has a new certificate");
      finish("");
    });
  });
}

void Webhook::sendRegistrations(const std::string& authorities, const std::function<void(const std::string&)>& done) {
  outdated_ = false;
  const WebhookScope scope{.queues = queues_.served() && (!peers_.kueue || queues_.kueueTakenOver()),
                           .forKueue = peers_.kueue,
                           .jobSets = !peers_.jobSet || queues_.jobSetTakenOver(),
                           .namespacesWithDefaultQueue = queues_.namespacesWithDefaultQueue()};
  std::vector<kube::Request> requests{applyRegistration(webhookRegistration(options_, authorities, scope)),
                                      applyRegistration(validatingRegistration(options_, authorities, scope))};
  std::ranges::move(queues_.conversionPatches(conversionRegistration(options_, authorities), peers_.kueue),
                    std::back_inserter(requests));
  if (queues_.losesFields()) applyGuard(0);
  const auto unanswered = std::make_shared<size_t>(requests.size());
  const auto problem = std::make_shared<std::string>();
  for (size_t index = 0; index < requests.size(); ++index) {
    client_.send(std::move(requests[index]), [=, this](const kube::Response& response) {
      // An account that may only register the mutating webhook still serves that.
      if (index > 0 && response.status == 403) {
        if (!std::exchange(warnedOfRights_, true))
          log::warn("part of the webhook is not registered: {}", response.message);
      } else if (!response.ok()) {
        *problem = response.message;
      }
      if (--*unanswered == 0) done(*problem);
    });
  }
}

// One by one, since a binding is checked against its policy. The next refresh tries again after a failure.
void Webhook::applyGuard(size_t index) {
  const std::vector<Value> guard = conversionGuard();
  if (index == guard.size()) return;
  client_.send(guardRequest(guard[index]), [this, index](const kube::Response& response) {
    if (response.ok()) return applyGuard(index + 1);
    log::warn("Kueue's CRDs have no conversion, and nothing refuses the writes that lose fields: {}", response.message);
  });
}

void Webhook::finish(const std::string& problem) {
  if (problem_ && !problem.empty() && problem != *problem_) log::warn("cannot refresh the webhook: {}", problem);
  problem_ = problem;
  refreshing_ = false;
  const Duration pause = problem.empty() ? (outdated_ ? 0 : kMinute) : kRegistrationRetry;
  timer_ = client_.loop().after(std::min(pause, options_.certificateLifetime / 30), [this] { refresh(); });
}

}  // namespace muster::serve
