#include "serve/gpu_runtime.h"

#include <fmt/format.h>

namespace muster::serve {
namespace {

constexpr std::string_view kNvidiaRuntime = "nvidia";

}  // namespace

GpuRuntime::GpuRuntime(kube::Client& client)
    : signs_(
          client, [](const kube::Response& /*response*/) { return std::nullopt; },
          [this](const std::vector<bool>& found) { exists_ = !found.empty(); }) {
  signs_.follow(
      {.resource = {"node.k8s.io/v1", "RuntimeClass", "runtimeclasses", false},
       .fieldSelector = fmt::format("metadata.name={}", kNvidiaRuntime)},
      [](const manifest::Value& /*object*/, const bool* /*before*/) { return SignWatch<bool>::Sign{true, kNever}; });
  signs_.awaitLists();
}

std::string_view GpuRuntime::className() const { return exists_ ? kNvidiaRuntime : ""; }

}  // namespace muster::serve
