#include "bench/ceiling.h"

#include "base/error.h"
#include "base/log.h"
#include "bench/workload.h"
#include "fleet/spec.h"
#include "kube/watch.h"
#include "manifest/protobuf.h"

namespace muster::bench {
namespace {

using manifest::Value;

kube::Request bindingOf(const Value& metadata, const std::string& node) {
  const Value binding =
      Value::object({{"apiVersion", "v1"},
                     {"kind", "Binding"},
                     {"metadata", Value::object({{"name", metadata["name"]}, {"uid", metadata["uid"]}})},
                     {"target", Value::object({{"kind", "Node"}, {"name", node}})}});
  return {.method = kube::Method::Post,
          .path = kube::resources::pods().path(metadata["namespace"].text(), metadata["name"].text(), "binding"),
          .body = manifest::encodeProtobuf(binding),
          .contentType = kube::kProtobuf,
          .discardReply = true};
}

}  // namespace

void runCeiling(kube::Client& client) {
  std::vector<std::string> nodes;
  client.forEach(kube::resources::nodes().path(), [&](const Value& node) {
    const Value& metadata = node["metadata"];
    if (metadata["annotations"][fleet::kFakeKey].text() == "fake") nodes.emplace_back(metadata["name"].text());
  });
  if (nodes.empty()) fail("the cluster has no fake nodes to bind to");

  // As a scheduler must, it reads the whole first list before it binds.
  std::vector<kube::Request> waiting;
  bool listed = false;
  const auto flush = [&] {
    for (kube::Request& request : std::exchange(waiting, {})) {
      client.send(std::move(request), [](const kube::Response& response) {
        if (!response.ok()) log::warn("cannot bind: {}", response.message);
      });
    }
  };
  TextMap<bool> taken;
  kube::WatchHandlers handlers;
  handlers.onListEnd = [&] {
    listed = true;
    flush();
  };
  handlers.onChanged = [&](const Value& pod) {
    if (!pod["spec"]["nodeName"].text().empty()) return;
    if (!taken.emplace(std::string(pod["metadata"]["uid"].text()), true).second) return;
    waiting.push_back(bindingOf(pod["metadata"], nodes[taken.size() % nodes.size()]));
    if (listed) flush();
  };
  const kube::Watch watch(client, {.resource = kube::resources::pods(), .labelSelector = std::string(kRunLabel)},
                          handlers);
  client.loop().run();
}

}  // namespace muster::bench
