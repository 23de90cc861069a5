#include "fleet/pools.h"

#include "fleet/node_maker.h"
#include "fleet/stored_spec.h"
#include "manifest/yaml.h"
#include "support/failures.h"
#include "support/paths.h"

namespace muster::fleet {
namespace {

TEST(Pools, GiveTheirNodesTheirOwnShapeAndSurviveStorage) {
  const Spec spec{.nodeCount = 1,
                  .pools = {{.name = "flex", .maxNodes = 4, .queued = true, .resources = {"nvidia.com/gpu=8"}},
                            {.name = "tpu",
                             .nodeCount = 2,
                             .cpu = "112",
                             .resources = {"google.com/tpu=4"},
                             .labels = {"topology=4x4"},
                             .taints = {"google.com/tpu=present:NoSchedule"}}},
                  .labels = {"all=yes"},
                  .settings = {.provisionAfter = 7 * kSecond, .refusals = 2}};
  const Spec stored = specIn(configMapOf(spec));
  EXPECT_EQ(configMapOf(stored), configMapOf(spec));
  const NodeMaker maker(stored);
  ASSERT_EQ(fixedNodeCount(stored), 3);
  const manifest::Value tpu = maker.node(2);
  EXPECT_EQ(tpu["metadata"]["name"].text(), "kwok-tpu-1");
  EXPECT_EQ(tpu["metadata"]["labels"]["topology"].text(), "4x4");
  EXPECT_EQ(tpu["metadata"]["labels"]["all"].text(), "yes");
  EXPECT_EQ(tpu["status"]["allocatable"]["cpu"].text(), "112");
  EXPECT_EQ(tpu["status"]["allocatable"]["google.com/tpu"].text(), "4");
  EXPECT_EQ(tpu["spec"]["taints"], manifest::parseYaml("[{key: google.com/tpu, value: present, effect: NoSchedule}]"));
  EXPECT_TRUE(maker.node(0)["spec"]["taints"].isNull());
  const manifest::Value gained = maker.node(firstGainedIndex(stored, stored.pools[0]) + 3);
  EXPECT_EQ(gained["metadata"]["name"].text(), "kwok-flex-3");
  EXPECT_TRUE(isGained(stored, gained));
  EXPECT_FALSE(isGained(stored, tpu) || isGained(Spec(), gained));
}

TEST(Pools, AFleetWithoutThemIsStoredInTwoFiles) {
  const Spec spec = specIn(manifest::parseYaml(R"({metadata: {labels: {muster.dev/fleet: old}},
      data: {nodes.yaml: "count: 5", settings.yaml: "parallelism: 3"}})"));
  EXPECT_EQ(fixedNodeCount(spec), 5);
  EXPECT_EQ(spec.settings.parallelism, 3);
  EXPECT_EQ(configMapOf(spec)["data"].members().size(), 2U);
}

TEST(Pools, AFileNamesItsMistakes) {
  const test::ScratchFolder scratch;
  const auto read = [&](const std::string& text) { return readPools(scratch.write("pools.yaml", text)); };
  EXPECT_EQ(encodePools(read("\xef\xbb\xbf- name: a\r\n  nodes: 2\r\n")), encodePools(read("- {name: a, nodes: 2}")));
  for (const auto& mistake : {std::pair{"- name: a\n  max: 2", "pools.yaml:2: a node pool has no field \"max\""},
                              {"- name: a\n- name: B", "pools.yaml:2: the node pool's name"},
                              {"- {name: a, queued: true}", "needs maxNodes"},
                              {"- {name: a, nodes: 3, maxNodes: 2}", "maxNodes below nodes"},
                              {"- {name: a, taints: [gpu]}", "must end in :NoSchedule"},
                              {"- {name: a, resources: {cpu: many}}", "not a quantity"},
                              {"name: a", "pools.yaml:1:"},
                              {"", "lists no node pools"},
                              {"[{name: a}, {name: a}]", "two node pools named a"},
                              {"[{name: a, maxNodes: 2000000}]", "at most 1000000 nodes"}}) {
    EXPECT_TRUE(test::mentions(test::messageOf<InputError>([&] { checkSpec({.pools = read(mistake.first)}); }),
                               mistake.second));
  }
}

}  // namespace
}  // namespace muster::fleet
