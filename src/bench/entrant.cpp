#include "bench/entrant.h"

#include <charconv>

#include "base/assets.h"
#include "base/error.h"
#include "base/log.h"
#include "bench/ceiling.h"
#include "manifest/yaml.h"

namespace muster::bench {
namespace {

using manifest::Value;

constexpr std::string_view kMusterEntrant = "muster";
constexpr std::string_view kKubeScheduler = "kube-scheduler";

Value describePeers() { return manifest::parseYaml(asset("bench/peers.yaml")); }

std::vector<Process> startPeer(local::Cluster& cluster, const Value& peer) {
  std::vector<Process> started;
  for (const Value& program : peer["programs"].items()) {
    std::vector<std::string> command{"env", "KUBECONFIG=" + cluster.kubeconfig()};
    for (const Value* words : {&peer["environment"], &program}) {
      for (const Value& word : words->items()) {
        command.push_back(fmt::format(fmt::runtime(word.text()), fmt::arg("folder", cluster.folder())));
      }
    }
    started.push_back(
        cluster.startProcess(std::string(started.empty() ? "scheduler" : program.items()[0].text()), command));
  }
  return started;
}

}  // namespace

std::vector<std::string> Entrant::names() {
  return {std::string(kMusterEntrant), std::string(kKubeScheduler), "kai", "volcano", std::string(kCeiling)};
}

Entrant::Entrant(std::string name) : name_(std::move(name)), peer_(describePeers()[name_]) {
  const auto require = [this](std::string_view program) {
    if (findProgram(std::string(program)).empty()) fail("cannot compare {}: {} is not on PATH", name_, program);
  };
  if (name_ == kKubeScheduler) require(name_);
  for (const Value& program : peer_["programs"].items()) require(program.items()[0].text());
}

Scenario Entrant::adapt(Scenario scenario) const {
  scenario.schedulerName = "default-scheduler";
  if (!peer_.isNull()) scenario.podGroup = peer_["podGroup"].text();
  return scenario;
}

std::vector<Value> Entrant::definitions() const {
  const auto definitions = peer_["definitions"].items();
  return {definitions.begin(), definitions.end()};
}

std::vector<Process> Entrant::start(local::Cluster& cluster) {
  if (!peer_.isNull()) return startPeer(cluster, peer_);
  const std::string kubeconfig = cluster.kubeconfig();
  if (name_ == kCeiling) {
    return {
        cluster.startProcess("scheduler", {cluster.musterBinary(), "bench", "ceiling", "--kubeconfig", kubeconfig})};
  }
  metricsPort_ = local::freePorts(1)[0];
  if (name_ == kMusterEntrant) {
    return {cluster.startScheduler(local::Scheduler::Muster,
                                   {fmt::format("--metrics-address=127.0.0.1:{}", metricsPort_)})};
  }
  return {cluster.startScheduler(
      local::Scheduler::KubeScheduler,
      {fmt::format("--secure-port={}", metricsPort_), "--tls-cert-file=" + cluster.configPath("server.crt"),
       "--tls-private-key-file=" + cluster.configPath("server.key"), "--authentication-skip-lookup",
       "--authentication-kubeconfig=" + kubeconfig, "--authorization-kubeconfig=" + kubeconfig})};
}

std::optional<double> Entrant::decisionSeconds(const local::Cluster& cluster) const {
  if (metricsPort_ == 0) return std::nullopt;
  const bool isMuster = name_ == kMusterEntrant;
  kube::Config config = kube::loadConfig(cluster.kubeconfig());
  config.server = fmt::format("{}://127.0.0.1:{}", isMuster ? "http" : "https", metricsPort_);
  kube::EventLoop loop;
  kube::Client client(loop, config);
  const kube::Response response = client.call({.path = "/metrics", .accept = "text/plain"});
  if (!response.ok()) log::warn("cannot read the metrics of {}: {}", name_, response.message);
  return metricIn(response.body,
                  isMuster ? "muster_engine_seconds_total" : "scheduler_scheduling_algorithm_duration_seconds_sum");
}

void createQueues(kube::Client& client, const Scenario& scenario) {
  Value queues = manifest::parseYaml(asset("bench/queues.yaml"))[scenario.podGroup];
  if (queues.isNull()) return;
  if (!scenario.queue.empty()) queues.editItems().back().at("metadata").at("name") = scenario.queue;
  for (const Value& queue : queues.items()) {
    client.create(queue);
    if (queue["status"].isNull()) continue;
    client.call(kube::Request::patch(client.pathOf(queue) + "/status", queue)).check();
  }
}

std::optional<double> metricIn(std::string_view text, std::string_view name) {
  // A line of help always comes first.
  const std::string start = fmt::format("\n{} ", name);
  const size_t found = text.find(start);
  if (found == std::string_view::npos) return std::nullopt;
  double value = 0;
  const auto parsed = std::from_chars(text.begin() + found + start.size(), text.end(), value);
  return parsed.ec == std::errc() ? std::optional(value) : std::nullopt;
}

}  // namespace muster::bench
