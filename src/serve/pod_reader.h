#pragma once

#include "serve/watches.h"

namespace muster::serve {

// Fetches what no watch shows of a pod: its events, and the end of its log.
class PodReader {
 public:
  PodReader(kube::Client& client, control::Controller& controller, const Watches& watches,
            std::function<void()> onChange)
      : client_(client), controller_(controller), watches_(watches), onChange_(std::move(onChange)) {}

  void readEvents(const control::ObjectRef& pod);
  void keepLog(const control::LogRequest& request);

 private:
  void fetchLog(const control::LogRequest& request, bool previous, bool mayRetry);
  void storeLog(const control::LogRequest& request, std::string_view log);

  kube::Client& client_;
  control::Controller& controller_;
  const Watches& watches_;
  std::function<void()> onChange_;
};

}  // namespace muster::serve
