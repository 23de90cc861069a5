// The conditions of Kubernetes' own PodGroups.
#include <gtest/gtest.h>

#include "control/world.h"

namespace muster::control {
namespace {

// The conditions that are written to the group next, as "TYPE=STATUS REASON".
std::string nextConditions(World& world) {
  std::string text;
  for (const Report& report : world.reports(10 * kSecond)) {
    const auto* patch = std::get_if<PatchStatus>(&report);
    if (patch == nullptr || patch->object.kind->name != "PodGroup") continue;
    for (const manifest::Value& it : patch->patch["status"]["conditions"].items())
      text += fmt::format("{}={} {}", it["type"].text(), it["status"].text(), it["reason"].text());
  }
  return text;
}

TEST(NativePodGroup, SaysWhetherItWasScheduledInTheWordsOfItsVersion) {
  for (const auto& [version, type] :
       {std::pair("v1alpha2", "PodGroupScheduled"), std::pair("v1beta1", "PodGroupInitiallyScheduled")}) {
    World world;
    world.addNode("n1", 1);
    world.apply(
        fmt::format("{{apiVersion: scheduling.k8s.io/{}, kind: PodGroup, metadata: {{name: g}}, "
                    "spec: {{schedulingPolicy: {{gang: {{minCount: 2}}}}}}}}",
                    version));
    for (const char* name : {"a", "b"}) world.setPod(name, "", "schedulingGroup: {podGroupName: g}");
    EXPECT_EQ(nextConditions(world), fmt::format("{}=False Unschedulable", type));

    world.addNode("n2", 1);
    ASSERT_EQ(world.step(), "bind a, bind b");
    for (const char* write : {"bind a", "bind b"}) world.settle(write);
    EXPECT_TRUE(nextConditions(world).starts_with(fmt::format("{}=True", type)));
  }
}

}  // namespace
}  // namespace muster::control
