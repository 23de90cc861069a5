#pragma once

#include <atomic>
#include <string_view>

#include "serve/sign_watch.h"

namespace muster::serve {

// A pod that asks for no whole GPU gets one only under NVIDIA's container runtime. Where that is not the nodes'
// default, the GPU Operator offers it as a RuntimeClass.
class GpuRuntime {
 public:
  explicit GpuRuntime(kube::Client& client);

  // This is empty if the cluster has no such class. Any thread may call it.
  std::string_view className() const;

 private:
  std::atomic<bool> exists_ = false;
  SignWatch<bool> signs_;
};

}  // namespace muster::serve
