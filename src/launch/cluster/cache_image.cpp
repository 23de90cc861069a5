#include "base/error.h"
#include "launch/cloud/names.h"
#include "launch/cluster/cluster.h"
#include "launch/cluster/template.h"

namespace muster::launch {

using manifest::Value;

void cacheImage(Session& session, const Device& device, const std::string& image, const std::string& key) {
  checkImageName("--docker-image", image);
  checkName("cache-key", key, 63);
  Value nodes =
      Value::object({{"key", device.isTpu() ? kTpuAcceleratorLabel : kGpuAcceleratorLabel}, {"operator", "Exists"}});
  if (device.kind == DeviceKind::Cpu) {
    nodes = Value::object({{"key", "node.kubernetes.io/instance-type"},
                           {"operator", "In"},
                           {"values", Value::array({device.machineType})}});
  }
  const Value values =
      Value::object({{"key", key}, {"image", image}, {"nodes", nodes}, {"now", formatTimestamp(wallClock())}});
  Step step{.title = fmt::format("Keep {} on every {} node", image, device.kindName()),
            .objects = {clusterTemplate("parts", "imageCache", values)}};
  if (session.isGke() && session.dryRun()) session.ask(session.credentialsCommand());
  if (kube::Client* client = session.reader()) {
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
