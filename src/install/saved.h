#pragma once

#include <array>
#include <map>
#include <string>

#include "install/changes.h"

namespace muster::install {

// These ask a program to keep writing a peer's certificate into a CRD, over muster's.
inline constexpr std::array<std::string_view, 3> kInjectionAnnotations{"cert-manager.io/inject-ca-from",
                                                                       "cert-manager.io/inject-ca-from-secret",
                                                                       "service.beta.openshift.io/inject-cabundle"};

struct SavedObject {
  // "kueue" or "jobset".
  std::string peer;
  // As it can be created again. Of a CRD, only the conversion and those annotations.
  manifest::Value object;
  // The path of the Service that it calls, if that existed. Once it is gone, the peer has been removed for good.
  std::string service;
};

// What a take-over has replaced, in the ConfigMap kube-system/muster-take-over.
struct Saved {
  // By "kind.name".
  std::map<std::string, SavedObject> objects;
  // Kueue's Configuration; empty if there was none.
  std::string configuration;

  // Empty where there has been no take-over. Throws Error if it is damaged.
  static Saved read(kube::Client& client);
  static manifest::Value configMap();

  void add(kube::Client& client, std::string_view peer, const manifest::Value& original);
  bool holds(std::string_view peer) const;
  // In one request, which drops nothing that is stored already.
  void write(const Changes& changes) const;
};

}  // namespace muster::install
