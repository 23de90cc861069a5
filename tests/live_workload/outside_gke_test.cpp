#include <algorithm>

#include "live_workload/support.h"
#include "manifest/json.h"

namespace muster::test {
namespace {

TEST(OutsideGke, PodsArePlainAndRunForAnyUserBeforeAndAfterAdapt) {
  LiveCluster cluster({.fleet = {.nodeCount = 4, .gpus = 8}});
  const LaunchingUser user(cluster);
  const std::string asMember = " --kubeconfig " + cluster.memberKubeconfig();

  const auto expectToRun = [&](const std::string& name, const std::string& flags) {
    SCOPED_TRACE(name);
    ASSERT_TRUE(user.gets(
        "workload create --scheduler muster --command x --docker-image i --num-nodes 2 --workload " + name + flags, 0));
    std::vector<manifest::Value> pods;
    const auto bothBound = [&] {
      pods = cluster.pods("xpk.google.com/workload=" + name);
      return std::ranges::count_if(pods, [](const auto& pod) { return !pod["spec"]["nodeName"].isNull(); }) == 2;
    };
    ASSERT_TRUE(cluster.eventually(bothBound)) << manifest::toJson(user.row(name));
    const std::string spec = manifest::toJson(pods[0]["spec"]);
    for (const char* word : {"privileged", "hostNetwork", "cloud.google.com", "gke.io"})
      EXPECT_FALSE(spec.contains(word)) << word;
  };
  expectToRun("admin", " --device-type h100-80gb-8");
  expectToRun("member", " --device-type l4-2" + asMember);
  ASSERT_TRUE(user.gets("cluster adapt --cluster here --device-type l4-2 --kubeconfig " + cluster.kubeconfig(), 0));
  expectToRun("admin-queued", " --device-type l4-2");
  expectToRun("member-queued", " --device-type l4-2" + asMember);
  EXPECT_TRUE(cluster.eventually([&] { return user.gets("info --clusterqueue", 0, "/32"); }));

  ASSERT_TRUE(user.gets(
      "cluster cacheimage --cluster here --device-type l4-2 --docker-image i --cache-key cache --kubeconfig " +
          cluster.kubeconfig(),
      0));
  EXPECT_TRUE(cluster.eventually([&] { return cluster.pods("k8s-app=cache").size() == 4; }));
}

}  // namespace
}  // namespace muster::test
