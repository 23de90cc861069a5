#pragma once

#include <functional>

#include "serve/writer.h"

namespace muster::serve {

// KAI's binder holds each shared GPU with a reservation pod, and deletes that when the last sharer ends. Once muster
// has replaced KAI nothing else would, and the GPU would be lost. The loop must not run after this object is gone.
class KaiReservations {
 public:
  // `mayRelease` is false while KAI itself may be at work.
  KaiReservations(kube::Client& client, Writer& writer, std::function<bool()> mayRelease);

 private:
  void review();
  void releaseIdleOn(const std::string& node);

  kube::Client& client_;
  Writer& writer_;
  std::function<bool()> mayRelease_;
};

}  // namespace muster::serve
