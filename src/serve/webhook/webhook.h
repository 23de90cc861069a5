#pragma once

#include "base/certificates.h"
#include "control/controller.h"
#include "kube/client.h"
#include "serve/http/http_server.h"
#include "serve/webhook/queue_api.h"
#include "serve/webhook/registration.h"

namespace muster::serve {

// Serves the webhook, and keeps its certificate and its registrations current. Replicas share one certificate
// through a Secret.
class Webhook {
 public:
  // Blocks until it is registered. Throws Error.
  Webhook(kube::Client& client, WebhookOptions options, control::Peers peers = {});
  Webhook(const Webhook&) = delete;
  Webhook& operator=(const Webhook&) = delete;
  ~Webhook();

  // It leaves to an active peer what that peer's own webhook does.
  void setPeers(control::Peers peers);
  // Registers it again, soon. Of several replicas on loopback, the last to do so gets the requests.
  void registerAgain();

 private:
  void refresh();
  void renew(const manifest::Value& stored);
  void publish(const manifest::Value& secret);
  void sendRegistrations(const std::string& authorities, const std::function<void(const std::string& problem)>& done);
  void applyGuard(size_t index);
  void finish(const std::string& problem);
  std::vector<std::string> hosts() const;

  // Its own, so that no reply arrives after this object is gone, and none waits behind binds.
  kube::Client client_;
  WebhookOptions options_;
  HttpServer server_;
  control::Peers peers_;
  QueueApi queues_;
  std::string served_;
  bool refreshing_ = true;
  // Something changed during this refresh.
  bool outdated_ = false;
  bool warnedOfRights_ = false;
  // Of the last refresh, once there has been one.
  std::optional<std::string> problem_;
  kube::EventLoop::Timer timer_;
};

}  // namespace muster::serve
