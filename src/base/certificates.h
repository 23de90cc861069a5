#pragma once

#include <string>
#include <vector>

namespace muster {

// PEM. Keys are ECDSA P-256, and certificates last ten years.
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
};

std::string makePrivateKey();
Certificate makeAuthority(const std::string& name);
// Good for both servers and clients.
Certificate issueCertificate(const Certificate& authority, const CertificateSubject& subject);

std::string randomHex(size_t bytes);

}  // namespace muster
