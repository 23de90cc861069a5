#pragma once

#include "base/certificates.h"
#include "kube/client.h"
#include "serve/webhook/https_server.h"

namespace muster::serve {

struct WebhookOptions {
  // 0 takes any.
  int port = 0;
  // The Service, in kube-system, whose port 443 leads here. Without one, the webhook listens on loopback and is
  // registered by URL, which suits an API server on the same machine.
  std::string service;
  std::vector<std::string> schedulerNames;
  Duration certificateLifetime = 365 * 24 * kHour;
};

// Serves the mutating webhook, and keeps its certificate and its registration current. Replicas share one certificate
// through a Secret.
class Webhook {
 public:
  // Blocks until it is registered. Throws Error.
  Webhook(kube::Client& client, WebhookOptions options);
  Webhook(const Webhook&) = delete;
  Webhook& operator=(const Webhook&) = delete;
  ~Webhook();

 private:
  void refresh();
  void renew(const manifest::Value& stored);
  void publish(const manifest::Value& secret);
  void finish(const std::string& problem);
  std::string host() const;

  // Its own, so that no reply arrives after this object is gone, and none waits behind binds.
  kube::Client client_;
  WebhookOptions options_;
  HttpsServer server_;
  std::string served_;
  // Of the last refresh, once there has been one.
  std::optional<std::string> problem_;
  kube::EventLoop::Timer timer_;
};

// The MutatingWebhookConfiguration.
manifest::Value webhookRegistration(const WebhookOptions& options, const std::string& authorities);

}  // namespace muster::serve
