#pragma once

#include <string>

#include "base/time.h"
#include "kube/config.h"

namespace muster::kube {

// The token or certificate to present now. Those from a file or a plugin are renewed as they expire.
class Credentials {
 public:
  struct Secrets {
    std::string token;
    std::string certificate;
    std::string key;

    bool operator==(const Secrets&) const = default;
  };

  // The config must outlive this object.
  explicit Credentials(const Config& config);

  // May run the plugin, and so block. Throws Error.
  const Secrets& current();
  // Changes whenever the secrets do.
  int version() const { return version_; }
  // The server refused that version. Returns whether there is another to try.
  bool replace(int refusedVersion);

 private:
  void renew();
  Secrets runPlugin(Time& expiry) const;

  const Config& config_;
  bool usesPlugin_;
  Secrets secrets_;
  int version_ = 0;
  // Both on the wall clock.
  Time expiry_ = 0;
  Time lastReplaced_ = 0;
  std::string failure_;
};

}  // namespace muster::kube
