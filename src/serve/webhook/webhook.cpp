#include "serve/webhook/webhook.h"

#include <algorithm>

#include "base/base64.h"
#include "base/error.h"
#include "base/log.h"
#include "manifest/json.h"
#include "serve/webhook/gpu_admission.h"

namespace muster::serve {
namespace {

using manifest::Value;

constexpr std::string_view kWebhookNamespace = "kube-system";
constexpr std::string_view kWebhookName = "muster-webhook";
constexpr std::string_view kGpuSharingPath = "/gpu-sharing";
// For API servers to notice a new authority, before its certificate is shown to them.
constexpr Duration kTrustDelay = 2 * kSecond;

kube::Resource secretResource() { return {"v1", "Secret", "secrets"}; }

std::string secretField(const Value& secret, std::string_view key) {
  return decodeBase64(secret["data"][key].text()).value_or("");
}

std::string answerReview(std::string_view path, std::string_view body) {
  if (path != kGpuSharingPath) fail("there is no webhook at this path");
  return manifest::toJson(reviewGpuShare(manifest::parseJson(body)));
}

}  // namespace

Value webhookRegistration(const WebhookOptions& options, const std::string& authorities) {
  Value hook = manifest::parseJson(R"({
    "name": "gpu-sharing.muster.dev", "admissionReviewVersions": ["v1"], "sideEffects": "None", "failurePolicy": "Fail",
    "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}]})");
  hook.at("matchConditions")
      .push(Value::object({{"name", "shares-a-gpu"}, {"expression", gpuShareCondition(options.schedulerNames)}}));
  Value& target = hook.at("clientConfig");
  target.at("caBundle") = encodeBase64(authorities);
  if (options.service.empty()) {
    target.at("url") = fmt::format("https://127.0.0.1:{}{}", options.port, kGpuSharingPath);
  } else {
    target.at("service") =
        Value::object({{"namespace", kWebhookNamespace}, {"name", options.service}, {"path", kGpuSharingPath}});
  }
  return Value::object({{"apiVersion", "admissionregistration.k8s.io/v1"},
                        {"kind", "MutatingWebhookConfiguration"},
                        {"metadata", Value::object({{"name", kWebhookName}})},
                        {"webhooks", Value::array({hook})}});
}

Webhook::Webhook(kube::Client& client, WebhookOptions options)
    : client_(client.loop(), client.config(), {.parallelism = 2}),
      options_(std::move(options)),
      server_(options_.service.empty() ? "127.0.0.1" : "0.0.0.0", options_.port, answerReview) {
  options_.port = server_.port();
  client_.checkConnection();
  refresh();
  client_.loop().runUntil([this] { return problem_.has_value(); });
  if (problem_->empty()) return;
  client_.loop().cancel(timer_);
  fail("cannot set up the webhook: {}", *problem_);
}

Webhook::~Webhook() { client_.loop().cancel(timer_); }

std::string Webhook::host() const {
  return options_.service.empty() ? "127.0.0.1" : fmt::format("{}.{}.svc", options_.service, kWebhookNamespace);
}

void Webhook::refresh() {
  const std::string path = secretResource().path(kWebhookNamespace, kWebhookName);
  client_.send(kube::Request::get(path), [this](const kube::Response& response) {
    if (response.notFound()) return renew({});
    if (!response.ok()) return finish(response.message);
    const Value secret = response.value();
    const Time expiry = validUntil({secretField(secret, "tls.crt"), secretField(secret, "tls.key")}, host());
    const bool fresh = expiry - wallClock() > options_.certificateLifetime / 3;
    fresh && !secretField(secret, "ca.crt").empty() ? publish(secret) : renew(secret);
  });
}

// Each certificate has an authority of its own, whose key is not kept. The last authority stays trusted, for replicas
// that have yet to change over.
void Webhook::renew(const Value& stored) {
  const Certificate authority = makeAuthority("muster webhook " + randomHex(4));
  const Certificate issued = issueCertificate(
      authority, {.commonName = "muster", .hosts = {host()}, .lifetime = options_.certificateLifetime});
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
  const Value registration =
      webhookRegistration(options_, secretField(secret, "ca.crt") + secretField(secret, "previous-ca.crt"));
  const kube::Resource resource{"admissionregistration.k8s.io/v1", "", "mutatingwebhookconfigurations", false};
  const Certificate identity{secretField(secret, "tls.crt"), secretField(secret, "tls.key")};
  const auto adopt = [this, identity] {
    server_.useCertificate(identity.certificate, identity.key);
    served_ = identity.certificate;
  };
  if (served_.empty()) adopt();
  client_.send(kube::Request::apply(resource.path({}, kWebhookName), registration),
               [this, identity, adopt](const kube::Response& response) {
                 if (!response.ok() || served_ == identity.certificate) return finish(response.message);
                 timer_ = client_.loop().after(kTrustDelay, [this, adopt] {
                   adopt();
                   log::info("the webhook has a new certificate");
                   finish("");
                 });
               });
}

void Webhook::finish(const std::string& problem) {
  if (problem_ && !problem.empty()) log::warn("cannot refresh the webhook's certificate: {}", problem);
  problem_ = problem;
  timer_ = client_.loop().after(std::min(kMinute, options_.certificateLifetime / 30), [this] { refresh(); });
}

}  // namespace muster::serve
