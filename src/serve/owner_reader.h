#pragma once

#include "serve/watches.h"

namespace muster::serve {

// Fetches the owners that no watch has delivered.
class OwnerReader {
 public:
  OwnerReader(kube::Client& client, control::Controller& controller, const Watches& watches,
              std::function<void()> onChange)
      : client_(client), controller_(controller), watches_(watches), onChange_(std::move(onChange)) {}

  void read(const control::OwnerRequest& request);

 private:
  void readAfter(Duration delay, const control::OwnerRequest& request);
  void locate(const control::OwnerRequest& request);
  void fetch(const control::OwnerRequest& request, const kube::Resource& resource);
  void fetchFailed(const control::OwnerRequest& request, const kube::Response& response);
  void giveUp(const control::OwnerRequest& request);
  bool isWatched(const control::OwnerRequest& request) const;

  kube::Client& client_;
  control::Controller& controller_;
  const Watches& watches_;
  std::function<void()> onChange_;
  // By apiVersion and kind.
  std::map<std::pair<Symbol, Symbol>, kube::Resource> resources_;
};

}  // namespace muster::serve
