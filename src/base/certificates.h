#pragma once

#include <string>
#include <vector>

#include "base/time.h"

namespace muster {

// PEM. Keys are ECDSA P-256.
struct Certificate {
  std::string certificate;
  std::string key;
};

struct CertificateSubject {
  std::string commonName;
  // Kubernetes reads this as a client's group.
  std::string organization;
  // DNS names and IP addresses.
  std::vector<std::string> hosts;
  Duration lifetime = 3650 * 24 * kHour;
};

std::string makePrivateKey();
Certificate makeAuthority(const std::string& name);
// Good for both servers and clients.
Certificate issueCertificate(const Certificate& authority, const CertificateSubject& subject);
// When it expires; 0 if it cannot be read, does not go with its key, or is not for that host.
Time validUntil(const Certificate& certificate, const std::string& host);

std::string randomHex(size_t bytes);

}  // namespace muster
