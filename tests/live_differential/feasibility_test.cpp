// muster and the real kube-scheduler must find the same nodes feasible for random pods on random clusters.
// MUSTER_DIFFERENTIAL_SEEDS=40 tries more clusters.
#include <gtest/gtest.h>

#include <deque>
#include <mutex>
#include <set>

#include "base/base64.h"
#include "base/certificates.h"
#include "base/error.h"
#include "control/controller.h"
#include "kube/watch.h"
#include "live_differential/recipe.h"
#include "manifest/json.h"
#include "serve/http/http_server.h"
#include "support/feature_gates.h"
#include "support/live_cluster.h"

namespace muster::test {
namespace {

using manifest::Value;
using NodeSet = std::set<std::string>;
// By the pod's name.
using FeasibleSets = std::map<std::string, NodeSet>;

std::string nameOf(const Value& object) { return std::string(object["metadata"]["name"].text()); }

// kube-scheduler shows an extender the nodes that passed its own filters. This one takes note and rejects them all, so
// that no probe is bound and each meets the same cluster.
class RecordingExtender {
 public:
  RecordingExtender()
      : server_({"127.0.0.1"}, serve::HttpServer::Security::Tls,
                serve::answeringPosts([this](auto /*path*/, auto body) { return record(body); })) {
    server_.useCertificate(identity_.certificate, identity_.key);
  }

  std::string schedulerConfig(const std::string& kubeconfig) const {
    return fmt::format(R"(
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {{kubeconfig: "{}", qps: 5000, burst: 5000}}
leaderElection: {{leaderElect: false}}
percentageOfNodesToScore: 100
extenders:
  - {{urlPrefix: "https://127.0.0.1:{}", filterVerb: filter, nodeCacheCapable: true, enableHTTPS: true,
     tlsConfig: {{caData: "{}"}}}}
)",
                       kubeconfig, server_.port(), encodeBase64(authority_.certificate));
  }

  FeasibleSets take() {
    const std::lock_guard lock(mutex_);
    return std::exchange(seen_, {});
  }

 private:
  std::string record(std::string_view body) {
    const Value arguments = manifest::parseJson(body);
    const std::lock_guard lock(mutex_);
    NodeSet& nodes = seen_[nameOf(arguments["Pod"])];
    for (const Value& node : arguments["NodeNames"].items()) nodes.emplace(node.text());
    return R"({"NodeNames": []})";
  }

  Certificate authority_ = makeAuthority("extender");
  Certificate identity_ = issueCertificate(authority_, {.commonName = "extender", .hosts = {"127.0.0.1"}});
  std::mutex mutex_;
  FeasibleSets seen_;
  serve::HttpServer server_;
};

// For a pod that has claims, kube-scheduler 1.34 claims an extended resource even where a device plugin offers it.
bool hasClaimsBesideAPlugin(const Value& pod, const Value& node) {
  const auto has = [](const Value& amounts) { return !amounts["example.com/accelerator"].isNull(); };
  return !pod["spec"]["resourceClaims"].isNull() && has(node["status"]["capacity"]) &&
         std::ranges::any_of(pod["spec"]["containers"].items(),
                             [&](const Value& it) { return has(it["resources"]["limits"]); });
}

class Differential : public testing::Test {
 protected:
  // The feature gates are for the API server and kube-scheduler.
  explicit Differential(std::string_view gates = "")
      : gates_(fmt::format("--feature-gates={}", gates)),
        cluster_(apiServerOnly(
            {.installCrds = false,
             // Nothing here would take the finalizers of that plugin off.
             .apiServerArguments = {"--disable-admission-plugins=StorageObjectInUseProtection", gates_,
                                    fmt::format("--runtime-config=resource.k8s.io/v1alpha3={}", !gates.empty())}})) {}

  // The pods that the API server accepts: some mixes of features are not valid.
  std::vector<Value> create(const std::vector<Value>& objects, const kube::Resource& resource) {
    std::vector<Value> accepted;
    client_.sendAll(
        objects.size(),
        [&](size_t index) {
          return kube::Request::post(resource.path(objects[index]["metadata"]["namespace"].text()), objects[index]);
        },
        [&](size_t /*index*/, const kube::Response& response) {
          if (response.status != 422) accepted.push_back(response.value());
        });
    EXPECT_GT(accepted.size(), objects.size() * 3 / 4);
    return accepted;
  }

  // Returns the probes.
  std::vector<Value> populate(const RandomCluster& world) {
    EXPECT_EQ(create(world.nodes, kube::resources::nodes()).size(), world.nodes.size());
    for (const Value& pod : create(world.boundPods, kube::resources::pods())) {
      // With no kubelet, a deleted pod terminates for ever.
      if (nameOf(pod).ends_with('3')) client_.remove(client_.pathOf(pod));
      if (!nameOf(pod).ends_with('7')) continue;
      const Value succeeded = manifest::parseJson(R"({"status": {"phase": "Succeeded"}})");
      client_.call(kube::Request::patch(client_.pathOf(pod) + "/status", succeeded)).check();
    }
    std::vector<Value> probes;
    std::set<std::string> names;
    for (const ProbePair& pair : world.probes) {
      for (const Value& pod : {pair.with, pair.without}) {
        if (names.insert(nameOf(pod)).second) probes.push_back(pod);
      }
    }
    probes = create(probes, kube::resources::pods());
    createOthers(world.others);
    return probes;
  }

  void createOthers(std::vector<Value> objects) {
    std::map<std::string, std::string, std::less<>> uids;
    for (const Value& pod : client_.list(kube::resources::pods().path()))
      uids.emplace(nameOf(pod), pod["metadata"]["uid"].text());
    std::vector<std::string> paths;
    for (Value& object : objects) {
      for (const auto& [parent, list] :
           {std::pair("metadata", "ownerReferences"), std::pair("status", "reservedFor")}) {
        if (object[parent][list].isNull()) continue;
        for (Value& reference : object.at(parent).at(list).editItems())
          reference.at("uid") = uids.find(reference["uid"].text())->second;
      }
      paths.push_back(client_.pathOf(object));
      collections_.insert(paths.back().substr(0, paths.back().rfind('/')));
    }
    client_.sendAll(objects.size(), [&](size_t at) {
      return kube::Request::post(paths[at].substr(0, paths[at].rfind('/')), objects[at]);
    });
    std::vector<kube::Request> statuses;
    for (size_t at = 0; at < objects.size(); ++at) {
      const Value& status = objects[at]["status"];
      if (!status.isNull())
        statuses.push_back(kube::Request::patch(paths[at] + "/status", Value::object({{"status", status}})));
    }
    client_.sendAll(statuses.size(), [&](size_t at) { return statuses[at]; });
  }

  void clear() {
    const Value atOnce = Value::object({{"gracePeriodSeconds", 0}});
    for (const char* space : {"red", "blue"}) client_.remove(kube::resources::pods().path(space), atOnce);
    client_.remove(kube::resources::nodes().path());
    for (const std::string& collection : std::exchange(collections_, {})) client_.remove(collection);
  }

  // The objects come as `serve` gets them, through its watches and decoders.
  FeasibleSets askMuster(const std::vector<Value>& probes) {
    control::Controller controller(
        {.settings = {.allocate = false, .reserve = false, .preempt = false, .reclaim = false}});
    std::deque<kube::Watch> watches;
    std::vector resources{kube::resources::namespaces(), kube::resources::nodes(), kube::resources::pods()};
    for (const control::Kind& kind : control::kinds()) {
      if (kind.role != control::Role::Attachment) continue;
      for (const char* version : {"v1", "v1alpha3"}) {
        const std::string apiVersion = kind.group.empty() ? version : fmt::format("{}/{}", kind.group, version);
        if (const auto served = client_.resourceFor(apiVersion, kind.name)) resources.push_back(*served);
      }
    }
    for (const kube::Resource& resource : resources) {
      const control::Kind* kind = control::findKind(resource.apiVersion, resource.kind);
      watches.emplace_back(
          client_, kube::WatchOptions{.resource = resource},
          kube::WatchHandlers{.onChanged = [&, kind](const Value& object) { controller.apply(*kind, object); }});
    }
    EXPECT_TRUE(cluster_.eventually([&] { return std::ranges::all_of(watches, &kube::Watch::synced); }));
    EXPECT_TRUE(controller.step(wallClock()).writes.empty());
    FeasibleSets sets;
    for (const Value& pod : probes) {
      for (const Symbol& node : controller.feasibleNodes(pod["metadata"]["namespace"].text(), nameOf(pod))) {
        sets[nameOf(pod)].insert(node.str());
      }
    }
    return sets;
  }

  // Where no node passes, the extender is not asked. Every probe ends with a condition that says why it waits.
  FeasibleSets askKubeScheduler(size_t probeCount) {
    std::set<std::string> tried;
    const auto noteCondition = [&](const Value& pod) {
      for (const Value& condition : pod["status"]["conditions"].items()) {
        if (condition["status"].text() != "False") continue;
        EXPECT_NE(condition["reason"].text(), "SchedulerError") << condition["message"].text();
        tried.insert(nameOf(pod));
        reasons_ += condition["message"].text();
      }
    };
    const kube::Watch watch(client_, {.resource = kube::resources::pods()}, {.onChanged = noteCondition});
    const std::string config = scratch_.write("scheduler.yaml", extender_.schedulerConfig(cluster_.kubeconfig()));
    cluster_.processes().startScheduler(local::Scheduler::KubeScheduler, {"--config=" + config, gates_});
    EXPECT_TRUE(cluster_.eventually([&] { return tried.size() == probeCount; }, 2 * kMinute));
    cluster_.processes().stopProcess("scheduler");
    return extender_.take();
  }

  // Agreement means something only if every feature, and every reason for a refusal, had a say.
  void compare(const std::function<RandomCluster(unsigned)>& generate, unsigned usualSeeds,
               const std::vector<std::string>& features, std::initializer_list<const char*> reasons) {
    cluster_.apply(supportingObjects());
    const char* wanted = std::getenv("MUSTER_DIFFERENTIAL_SEEDS");
    const unsigned seeds = wanted == nullptr ? usualSeeds : std::stoul(wanted);
    for (unsigned seed = 1; seed <= seeds; ++seed) compareOn(generate(seed), seed);
    fmt::print("{} probes on {} clusters, {} with a feasible node\n", probes_, seeds, placeable_);
    EXPECT_GT(placeable_, probes_ / 2);
    for (const std::string& feature : features) EXPECT_GT(decisive_[feature], 0) << feature;
    for (const char* reason : reasons) EXPECT_TRUE(reasons_.contains(reason)) << reason;
  }

  void compareOn(const RandomCluster& world, unsigned seed) {
    const std::vector<Value> probes = populate(world);
    FeasibleSets ours = askMuster(probes);
    FeasibleSets theirs = askKubeScheduler(probes.size());
    std::set<std::string> present;
    for (const Value& pod : probes) present.insert(nameOf(pod));
    for (const ProbePair& pair : world.probes) {
      for (const Value& pod : {pair.with, pair.without}) {
        for (const Value& node : world.nodes) {
          if (!hasClaimsBesideAPlugin(pod, node)) continue;
          ours[nameOf(pod)].erase(nameOf(node));
          theirs[nameOf(pod)].erase(nameOf(node));
        }
        EXPECT_EQ(ours[nameOf(pod)], theirs[nameOf(pod)]) << "seed " << seed << ": " << manifest::toJson(pod);
      }
      const bool both = present.contains(nameOf(pair.with)) && present.contains(nameOf(pair.without));
      if (both && theirs[nameOf(pair.with)] != theirs[nameOf(pair.without)]) ++decisive_[pair.feature];
    }
    probes_ += probes.size();
    for (const auto& [pod, nodes] : theirs) placeable_ += nodes.empty() ? 0 : 1;
    clear();
  }

  ScratchFolder scratch_;
  RecordingExtender extender_;
  std::string gates_;
  LiveCluster cluster_;
  kube::Client& client_ = cluster_.client();
  std::map<std::string, int> decisive_;
  std::set<std::string> collections_;
  std::string reasons_;
  size_t probes_ = 0;
  size_t placeable_ = 0;
};

TEST_F(Differential, MusterAndKubeSchedulerAgreeOnFeasibleNodes) {
  compare(randomCluster, 4, featureNames(),
          {"Too many pods", "were unschedulable", "untolerated taint", "free ports", "existing pods anti-affinity",
           "(missing required label)"});
}

TEST_F(Differential, TheyAgreeOnVolumesAndDevices) {
  const Recipe recipe = attachmentRecipe();
  compare([&](unsigned seed) { return recipe.generate(seed); }, 2, recipe.featureNames(),
          {"PersistentVolume's node affinity", "no available volume zone", "available persistent volumes to bind",
           "enough free storage", "max volume count", "ReadWriteOncePod", "unbound immediate",
           "cannot allocate all claims", "resourceclaim not available on the node"});
}

class DifferentialWithAlphaGates : public Differential {
 protected:
  DifferentialWithAlphaGates() : Differential(kNewerDeviceGates) {}
};

TEST_F(DifferentialWithAlphaGates, TheyAgreeOnTheNewerFeaturesOfDevices) {
  const Recipe recipe = newerDevicesRecipe();
  compare([&](unsigned seed) { return recipe.generate(seed); }, 2, recipe.featureNames(),
          {"cannot allocate all claims"});
}

}  // namespace
}  // namespace muster::test
