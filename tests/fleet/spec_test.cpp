#include "fleet/spec.h"

#include <map>

#include "fleet/addresses.h"
#include "fleet/deployment.h"
#include "fleet/node_maker.h"
#include "fleet/stored_spec.h"
#include "support/failures.h"
#include "support/paths.h"

namespace muster::fleet {
namespace {

using manifest::Value;
using test::mentions;

std::string refusalOf(const Spec& spec) {
  return test::messageOf<InputError>([&] { checkSpec(spec); });
}

TEST(Groups, LabelsAndSelectorsAgree) {
  Spec spec{.nodeCount = 250, .grouped = true, .nodesPerController = 100, .controller = ControllerKind::Kwok};
  const NodeMaker maker(spec);
  std::map<std::string, int> sizes;
  for (int index = 0; index < 250; ++index) {
    ++sizes[fmt::format("kwok-controller-group={}", maker.node(index)["metadata"]["labels"][kGroupLabel].text())];
  }
  ASSERT_EQ(groupCount(spec), 3);
  ASSERT_EQ(sizes.size(), 3U);
  for (const auto& [group, size] : {std::pair{0, 100}, {1, 100}, {2, 50}}) {
    const std::string flag = controllerArguments(spec, group).back();
    EXPECT_EQ(sizes[flag.substr(flag.find('=') + 1)], size) << flag;
  }
  for (const auto& [nodes, groups] : {std::pair{0, 1}, {100, 1}, {101, 2}, {5000, 50}}) {
    spec.nodeCount = nodes;
    EXPECT_EQ(groupCount(spec), groups);
  }
}

TEST(Groups, PodRangesNeitherOverlapNorMoveAsTheFleetGrows) {
  Spec spec{.nodeCount = 5000, .grouped = true, .nodesPerController = 1000};
  spec.settings.addressesPerGroup = addressesPerGroup(spec);
  EXPECT_EQ(podRangeOf(spec.settings, 0).cidr(), "100.64.0.0/15");
  EXPECT_EQ(podRangeOf(spec.settings, 4).cidr(), "100.72.0.0/15");
  EXPECT_THROW(podRangeOf(spec.settings, 32), InputError);
  spec.nodeCount = 20000;
  EXPECT_EQ(addressesPerGroup(spec), spec.settings.addressesPerGroup);
  spec.settings.podCidr = "10.0.0.1/24";
  EXPECT_EQ(addressesPerGroup(spec), 8);
}

TEST(AddressPool, NeverHandsOutAnAddressInUseOrOutOfRange) {
  AddressPool pool(parseCidr("10.0.0.1/29"));
  pool.hold(*parseAddress("10.0.0.2"));
  pool.hold(*parseAddress("192.168.0.2"));
  std::string taken;
  while (const auto address = pool.take()) taken += formatAddress(*address) + " ";
  EXPECT_EQ(taken, "10.0.0.1 10.0.0.3 10.0.0.4 10.0.0.5 10.0.0.6 ");
  pool.release(*parseAddress("10.0.0.4"));
  EXPECT_EQ(pool.take(), parseAddress("10.0.0.4"));
  EXPECT_FALSE(pool.take());
}

TEST(NodeMaker, LaysOutRacksBlocksAndZones) {
  const Spec spec{.nodeCount = 64, .gpus = 4, .nodesPerRack = 4, .racksPerBlock = 2, .zones = 3, .labels = {"a=b"}};
  const Value node = NodeMaker(spec).node(37);
  const Value& labels = node["metadata"]["labels"];
  EXPECT_EQ(node["metadata"]["name"].text(), "kwok-node-37");
  EXPECT_EQ(labels[kRackLabel].text(), "rack-9");
  EXPECT_EQ(labels[kBlockLabel].text(), "block-4");
  EXPECT_EQ(labels[kZoneLabel].text(), "zone-1");
  EXPECT_EQ(labels["a"].text(), "b");
  EXPECT_TRUE(labels[kGroupLabel].isNull());
  EXPECT_EQ(node["status"]["allocatable"][kGpuResource].text(), "4");
  EXPECT_EQ(node["status"]["addresses"].items()[0]["address"].text(), "127.1.0.47");
  EXPECT_TRUE(node["spec"]["taints"].isNull());
}

TEST(NodeMaker, KeepsRealWorkAndSharesAwayInARealCluster) {
  const Spec spec{.nodeCount = 1};
  const Value node = NodeMaker(spec, {.realNodes = true}).node(0);
  EXPECT_EQ(node["spec"]["taints"].items()[0]["key"].text(), kFakeKey);
  EXPECT_EQ(node["metadata"]["annotations"]["muster.dev/outside-shares"].text(), "true");
}

TEST(NodeMaker, TakesTelescopesTemplatesUnchanged) {
  for (const char* name : {"kwok-node.yaml", "kwok-node-grouped.yaml"}) {
    const std::string path = test::sharedPath(std::string("upstream/telescope/kwok/") + name);
    if (path.empty()) GTEST_SKIP() << "the shared templates are absent";
    const Spec spec{.nodeCount = 250, .cpu = "96", .templateFile = path, .grouped = true};
    checkSpec(spec);
    const Value node = NodeMaker(spec, {.realNodes = true}).node(249);
    EXPECT_EQ(node["metadata"]["labels"][kGroupLabel].text(), "2");
    EXPECT_EQ(quantityText(node["status"]["allocatable"]["cpu"]), "96");
    EXPECT_EQ(node["spec"]["providerID"].text(), "kwok://kwok-node-249");
    EXPECT_EQ(node["spec"]["taints"].items().size(), 1U);
  }
}

TEST(NodeMaker, RepeatsTheRowsOfANodeList) {
  const test::ScratchFolder scratch;
  const Spec spec{
      .nodeCount = 3,
      .nodeListFile = scratch.write("n.csv", "sn,cpu_milli,memory_mib,gpu,model\na,64000,1024,8,G2\nb,500,2,0,\n")};
  const NodeMaker maker(spec);
  EXPECT_EQ(maker.listedNodes(), 2);
  EXPECT_EQ(maker.node(1)["status"]["capacity"]["cpu"].text(), "500m");
  EXPECT_EQ(maker.node(2)["status"]["capacity"]["memory"].text(), "1024Mi");
  EXPECT_EQ(maker.node(2)["metadata"]["labels"]["nvidia.com/gpu.product"].text(), "G2");
}

TEST(CheckSpec, NamesTheFileAndLineOfABadTemplateOrList) {
  const test::ScratchFolder scratch;
  const std::string head = "apiVersion: v1\nkind: Node\n";
  for (const auto& [text, message] : std::vector<std::pair<std::string, std::string>>{
           {head + "metadata:\n  name: {{nodename}}\n", "t.yaml:4: {{nodename}} is not a placeholder"},
           {head + "# {{unused}}\nmetadata: {name: same}\n", "t.yaml:4: every node would get this name"},
           {head + "status:\n  capacity: {cpu: lots}\n", "t.yaml:4: cpu \"lots\" is not a quantity"},
           {head + "metadata:\n  labels: {a: 1}\n", "t.yaml:4: expected a string"},
           {head + "metadata:\n  labels: {a: b c}\n", "t.yaml:4: the label \"a=b c\""},
           {"apiVersion: v1\nkind: Pod\n", "t.yaml:1: the template must be a Node"},
           {"", "t.yaml:1: the template must be a Node"}}) {
    EXPECT_TRUE(mentions(refusalOf({.nodeCount = 2, .templateFile = scratch.write("t.yaml", text)}), message));
  }
  for (const auto& [text, message] : {std::pair{"sn,cpu_milli,memory_mib,gpu\na,1,2,x\n", "n.csv:2: gpu \"x\""},
                                      {"sn,cpu\na,1\n", "n.csv:1: a node list needs the column cpu_milli"},
                                      {"sn,cpu_milli,memory_mib,gpu\n", "n.csv: it lists no nodes"}}) {
    EXPECT_TRUE(mentions(refusalOf({.nodeListFile = scratch.write("n.csv", text)}), message));
  }
}

TEST(CheckSpec, RefusesWhatCannotWork) {
  EXPECT_TRUE(mentions(refusalOf({.name = "Big/Fleet"}), "lower-case"));
  EXPECT_TRUE(mentions(refusalOf({.nodeCount = 1'000'001}), "at most 1000000 nodes"));
  EXPECT_TRUE(mentions(refusalOf({.memory = "1\nkind: Pod"}), "is not a quantity"));
  EXPECT_TRUE(mentions(refusalOf({.nodesPerController = 0}), "at least 1"));
  EXPECT_TRUE(mentions(refusalOf({.settings = {.podCidr = "10.0.0.0"}}), "not an IPv4 range"));
  EXPECT_TRUE(
      mentions(refusalOf({.nodeCount = 300, .grouped = true, .settings = {.podCidr = "10.0.0.0/29"}}), "too small"));
  EXPECT_TRUE(mentions(refusalOf({.nodeSelector = {"pool"}}), "the node selector"));
  EXPECT_TRUE(mentions(refusalOf({.tolerations = {"a=b:Never"}}), "must end in NoSchedule"));
}

TEST(StoredSpec, LeavesOutSettingsThatAreUnset) {
  Spec spec{.name = "drill", .nodeCount = 7, .gpus = 2, .grouped = true};
  const std::string plain(configMapOf(spec)["data"]["settings.yaml"].text());
  for (const char* key : {"nodeIP", "QPS", "Burst"}) EXPECT_FALSE(plain.contains(key)) << plain;

  spec.settings = {
      .parallelism = 3, .leaseSeconds = 9, .jobRunFor = 1500, .nodeIp = "127.0.0.9", .qps = 2.5, .burst = 4};
  const Spec read = specIn(configMapOf(spec));
  EXPECT_EQ(configMapOf(read), configMapOf(spec));
  EXPECT_EQ(read.settings.nodeIp, "127.0.0.9");
  EXPECT_EQ(read.settings.qps, 2.5);
  EXPECT_EQ(read.settings.burst, 4);
}

}  // namespace
}  // namespace muster::fleet
