#pragma once

#include <functional>
#include <set>

#include "dialect/kueue/config.h"
#include "serve/webhook/question_review.h"

// The objects that tell an API server what to send to the webhook.
namespace muster::serve {

inline constexpr std::string_view kWebhookNamespace = "kube-system";
// Of both registrations, and of the certificate's Secret.
inline constexpr std::string_view kWebhookName = "muster-webhook";
// After the Service's name, that of the one which also leads to pods that are not ready.
inline constexpr std::string_view kUnreadyServiceSuffix = "-conversion";

struct WebhookOptions {
  // 0 takes any.
  int port = 0;
  // The Service, in kube-system, whose port 443 leads here. Without one, the webhook listens on loopback and is
  // registered by URL, which suits an API server on the same machine.
  std::string service;
  std::vector<std::string> schedulerNames;
  Duration certificateLifetime = 365 * 24 * kHour;
  dialect::kueue::Config queueing;
  // Null, or matchExpressions that a namespace must meet for any of its objects to be sent.
  manifest::Value namespaceRequirements;
  // This names the RuntimeClass for pods that share a GPU. Any thread may call it, and it may be null.
  std::function<std::string_view()> gpuRuntime;
  AskScheduler askScheduler;
};

// What muster answers for in this cluster, besides shared GPUs.
struct WebhookScope {
  bool queues = false;
  // Kueue's own controller admits, and muster only stands in for its webhook.
  bool forKueue = false;
  bool jobSets = false;
  std::set<std::string> namespacesWithDefaultQueue;

  bool operator==(const WebhookScope&) const = default;
};

// The MutatingWebhookConfiguration, and the ValidatingWebhookConfiguration. Authorities are PEM.
manifest::Value webhookRegistration(const WebhookOptions& options, const std::string& authorities,
                                    const WebhookScope& scope = {});
manifest::Value validatingRegistration(const WebhookOptions& options, const std::string& authorities,
                                       const WebhookScope& scope);
// The MutatingWebhookConfiguration for the time until serve first registers its own. It trusts no certificate, so the
// API server refuses the queued jobs and pods that would start without quota. Suspended jobs are let in.
manifest::Value holdingRegistration(const WebhookOptions& options, const WebhookScope& scope);
// A CRD's spec.conversion.
manifest::Value conversionRegistration(const WebhookOptions& options, const std::string& authorities);

}  // namespace muster::serve
