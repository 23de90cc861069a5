#include <map>

#include "base/certificates.h"
#include "base/files.h"
#include "kube/watch.h"
#include "manifest/json.h"
#include "manifest/yaml.h"
#include "support/failures.h"
#include "support/live_cluster.h"

namespace muster::kube {
namespace {

using manifest::Value;
using test::mentions;

std::string whoAmI(EventLoop& loop, const Config& config) {
  Client client(loop, config);
  const Response response =
      client.call(Request::post("/apis/authentication.k8s.io/v1/selfsubjectreviews", Value::object()));
  return response.ok() ? std::string(response.value()["status"]["userInfo"]["username"].text()) : response.message;
}

TEST(LiveClient, AuthenticatesInEveryWayAndExplainsEachFailure) {
  test::LiveCluster cluster(test::apiServerOnly({.installCrds = false}));
  const test::ScratchFolder scratch;
  const Config admin = cluster.client().config();
  const std::string folder = cluster.processes().folder();
  const Certificate alice =
      issueCertificate({readFile(folder + "/config/ca.crt"), readFile(folder + "/config/ca.key")}, {"alice"});
  const auto as = [&](const std::function<void(Config&)>& change) {
    Config config = admin;
    change(config);
    return whoAmI(cluster.loop(), config);
  };
  const auto plugin = [&](const std::string& script) {
    return [&scratch, script](Config& config) {
      config.token.clear();
      config.exec = {.apiVersion = "client.authentication.k8s.io/v1",
                     .arguments = {"sh", "-c", script, scratch.path()}};
    };
  };

  EXPECT_EQ(as([](Config&) {}), "admin");
  EXPECT_EQ(as([&](Config& c) { c.token = "", c.tokenFile = scratch.write("token", admin.token + "\n"); }), "admin");
  EXPECT_EQ(as([&](Config& c) { c.token = "", c.clientCertificate = alice.certificate, c.clientKey = alice.key; }),
            "alice");
  EXPECT_EQ(as([](Config& c) { c.impersonation = {"Impersonate-User: bob"}; }), "bob");
  EXPECT_EQ(as([](Config& c) { c.tlsServerName = "localhost"; }), "admin");
  EXPECT_EQ(as([](Config& c) { c.certificateAuthority = "", c.skipTlsVerify = true; }), "admin");
  const Value secrets = Value::object({{"clientCertificateData", alice.certificate}, {"clientKeyData", alice.key}});
  scratch.write("answer", manifest::toJson(Value::object({{"status", secrets}})));
  EXPECT_EQ(as(plugin(R"(cat "$0/answer")")), "alice");
  // The first token it prints has been revoked.
  EXPECT_EQ(as(plugin(R"(printf '{"status": {"token": "%s"}}' $(mkdir "$0/once" && echo revoked || cat "$0/token"))")),
            "admin");

  EXPECT_TRUE(
      mentions(as([](Config& c) { c.token = "wrong"; }), "rejected the credentials in " + cluster.kubeconfig()));
  EXPECT_TRUE(
      mentions(as([](Config& c) { c.certificateAuthority = makeAuthority("other").certificate; }), "certificate"));
  // A plugin may ask the user to sign in, so what it says is shown at once.
  testing::internal::CaptureStderr();
  const std::string refusal = as(plugin("echo log in first >&2; exit 1"));
  EXPECT_TRUE(mentions(testing::internal::GetCapturedStderr(), "log in first"));
  EXPECT_TRUE(mentions(refusal, "exit code 1"));

  Value kubeconfig = manifest::parseYaml(readFile(cluster.kubeconfig()));
  kubeconfig.at("users").editItems()[0].at("user").at("token") = "wrong";
  const std::string wrong = scratch.write("wrong", manifest::toYaml(kubeconfig));
  const RunResult rejected = cluster.muster({"fleet", "validate", "--kubeconfig", wrong});
  EXPECT_EQ(rejected.exitCode, 1);
  EXPECT_EQ(rejected.errors,
            fmt::format("muster: the API server at {} rejected the credentials in {}\n", admin.server, wrong));
  cluster.processes().stopProcess("kube-apiserver", 0);
  const RunResult unreachable = cluster.muster({"fleet", "validate"});
  EXPECT_EQ(unreachable.exitCode, 1);
  EXPECT_EQ(
      unreachable.errors,
      fmt::format("muster: cannot reach the API server at {}: nothing accepts connections there\n", admin.server));
}

// What a watch has shown, kept as its contract says.
struct Mirror {
  Mirror(Client& client, const WatchOptions& options)
      : watch(
            client, options,
            {.onListStart = [this] { versions.clear(); },
             .onListEnd = [this] { ++lists; },
             .onChanged = [this](const Value& pod) { versions[name(pod)] = pod["metadata"]["resourceVersion"].text(); },
             .onDeleted = [this](const Value& pod) { versions.erase(name(pod)); }}) {}
  static std::string name(const Value& pod) {
    return fmt::format("{}/{}", pod["kind"].text(), pod["metadata"]["name"].text());
  }

  std::map<std::string, std::string> versions;
  int lists = 0;
  Watch watch;
};

TEST(LiveClient, WatchesStayTrueThroughPipelinedWritesAndARestart) {
  test::LiveCluster cluster(test::apiServerOnly({.installCrds = false}));
  Client& client = cluster.client();
  const auto create = [&](size_t from, size_t count) {
    client.sendAll(count, [&](size_t i) {
      return Request::post(
          resources::pods().path("default"),
          manifest::parseYaml(fmt::format(
              "{{metadata: {{name: p{}, labels: {{odd: '{}'}}}}, spec: {{containers: [{{name: c, image: i}}]}}}}",
              from + i, i % 2)));
    });
  };
  create(0, 520);
  Mirror protobuf(client, {.resource = resources::pods(), .pageSize = 100});
  Mirror json(client, {.resource = resources::pods(), .wholeObjects = true, .pageSize = 100});
  Mirror odd(client, {.resource = resources::pods(), .labelSelector = "odd=1", .fieldSelector = "metadata.name!=p1"});
  const auto allTrue = [&] {
    std::map<std::string, std::string> truth;
    for (const Value& pod : cluster.pods()) truth[Mirror::name(pod)] = pod["metadata"]["resourceVersion"].text();
    return protobuf.versions == truth && json.versions == truth;
  };
  ASSERT_TRUE(cluster.eventually([&] { return protobuf.watch.synced() && json.watch.synced(); }));
  create(520, 80);
  EXPECT_TRUE(client.remove(resources::pods().path("default", "p0")));
  EXPECT_FALSE(client.remove(resources::pods().path("default", "p0")));
  EXPECT_TRUE(cluster.eventually(allTrue));
  EXPECT_EQ(protobuf.versions.size(), 599U);
  EXPECT_TRUE(cluster.eventually([&] { return odd.versions.size() == 299; }));

  // The watches stand still while the server restarts, which loses their place in its history, and a pod goes.
  cluster.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {a: '1'}}");
  {
    const std::vector<std::string> command = cluster.processes().argumentsOf("kube-apiserver");
    cluster.processes().stopProcess("kube-apiserver", 0);
    cluster.processes().startProcess("kube-apiserver", command);
    EventLoop ownLoop;
    Client other(ownLoop, client.config());
    while (!other.call(Request::get("/readyz")).ok()) ownLoop.runFor(100);
    other.remove(resources::pods().path("default", "p2"));
  }
  EXPECT_TRUE(cluster.eventually(allTrue));
  EXPECT_FALSE(protobuf.versions.contains("Pod/p2"));
  EXPECT_EQ(protobuf.lists, 2);
  EXPECT_EQ(json.lists, 2);

  Request duplicate =
      Request::post(resources::pods().path("default"),
                    manifest::parseYaml("{metadata: {name: p3}, spec: {containers: [{name: c, image: i}]}}"));
  duplicate.discardReply = true;
  const Response refused = client.call(duplicate);
  EXPECT_EQ(refused.outcome, Outcome::Refused);
  EXPECT_EQ(refused.message, "pods \"p3\" already exists");

  EXPECT_EQ(client.resourceFor("policy/v1", "PodDisruptionBudget")->plural, "poddisruptionbudgets");
  EXPECT_FALSE(client.resourceFor("absent.example/v1", "Thing"));
  cluster.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {b: '2'}}");
  EXPECT_EQ(client.get(resources::configMaps().path("default", "c"))["data"], Value::object({{"b", "2"}}));
}

}  // namespace
}  // namespace muster::kube
