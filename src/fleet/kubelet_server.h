#pragma once

#include <memory>
#include <string>

#include "kube/config.h"

namespace muster::fleet {

// The kubelet's log and exec endpoints for fake pods, on a free port of 127.0.0.1 and a thread of its own. Commands
// run on this machine, so it talks to one client only: whoever holds the key of the given certificate (PEM).
class KubeletServer {
 public:
  // Throws InputError for a certificate that cannot be read.
  KubeletServer(const kube::Config& cluster, const std::string& clientCertificate);
  KubeletServer(const KubeletServer&) = delete;
  KubeletServer& operator=(const KubeletServer&) = delete;
  ~KubeletServer();

  int port() const;

 private:
  class Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace muster::fleet
