#include "base/error.h"
#include "launch/cloud/names.h"
#include "launch/cloud/platform.h"
#include "launch/cluster/cluster.h"
#include "launch/cluster/template.h"

namespace muster::launch {
namespace {

using manifest::Value;

Value labelIs(std::string_view key, std::string_view value) {
  return Value::object({{"key", key}, {"operator", "In"}, {"values", Value::array({value})}});
}

Value gkeNodesWith(const Device& device) {
  if (device.kind == DeviceKind::Cpu) return labelIs("node.kubernetes.io/instance-type", device.machineType);
  return Value::object({{"key", device.isTpu() ? kTpuAcceleratorLabel : kGpuAcceleratorLabel}, {"operator", "Exists"}});
}

}  // namespace

void cacheImage(Session& session, const Device& device, const std::string& image, const std::string& key) {
  checkImageName("--docker-image", image);
  checkName("cache-key", key, 63);
  if (session.isGke() && session.dryRun()) session.ask(session.credentialsCommand());
  kube::Client* client = session.reader();
  const bool likeGke = client == nullptr || isLikeGke(session, *client, readClusterRecord(*client, session.cluster()));
  // Outside GKE, no label says which nodes have the device.
  const Value nodes = likeGke ? gkeNodesWith(device) : labelIs("kubernetes.io/os", "linux");
  const Value values =
      Value::object({{"key", key}, {"image", image}, {"nodes", nodes}, {"now", formatTimestamp(wallClock())}});
  Step step{.title = fmt::format("Keep {} on every {} node", image, likeGke ? device.kindName() : "Linux"),
            .objects = {clusterTemplate("parts", "imageCache", values)}};
  if (client != nullptr) {
    const Value present = client->find(client->pathOf(step.objects.front())).value_or(Value());
    for (const Value& container : present["spec"]["template"]["spec"]["containers"].items()) {
      const std::string_view held = container["image"].text();
      if (held != image) step.destroys = fmt::format("DaemonSet {}, which holds {}", key, held);
    }
  }
  Plan plan(session);
  plan.add(std::move(step));
  plan.carryOut();
}

}  // namespace muster::launch
