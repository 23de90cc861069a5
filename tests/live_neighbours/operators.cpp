#include "live_neighbours/operators.h"

#include <fmt/core.h>

#include "base/error.h"

namespace muster::test {

RunningOperator::RunningOperator(LiveCluster& cluster, const std::string& program) : cluster_(cluster) {
  if (program == "lws") {
    startLeaderWorkerSet();
  } else if (program == "kuberay-operator") {
    startKubeRay();
  } else if (program == "training-operator") {
    startTrainingOperator();
  } else if (program == "trainer-controller-manager") {
    startTrainer();
  } else if (program == "mpi-operator") {
    startNeighbour(cluster, {program, "-kubeConfig", cluster.kubeconfig(), "-lock-namespace", "default"});
  } else {
    startNeighbour(cluster, {program, "--kubeconfig", cluster.kubeconfig(), "--leader-elect=false"});
  }
}

std::string RunningOperator::makeCertificate() {
  const std::string certificate = scratch_.path() + "/tls.crt";
  const RunResult made = runProgram({"openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "1", "-subj",
                                     "/CN=operator", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout",
                                     scratch_.path() + "/tls.key", "-out", certificate});
  if (made.exitCode != 0) fail("openssl: {}", made.errors);
  return runProgram({"base64", "-w0", certificate}).output;
}

void RunningOperator::startLeaderWorkerSet() {
  const int port = local::freePorts(1)[0];
  const std::string certificate = makeCertificate();
  const std::string config = scratch_.write("config.yaml", fmt::format(R"(
apiVersion: config.lws.x-k8s.io/v1alpha1
kind: Configuration
webhook: {{host: 127.0.0.1, port: {}, certDir: "{}"}}
internalCertManagement: {{enable: false}}
leaderElection: {{leaderElect: false}}
metrics: {{bindAddress: "0"}})",
                                                                       port, scratch_.path()));
  startNeighbour(cluster_, {"lws", "--config", config});
  // Its webhooks give the pods their group's labels and their exclusive placement.
  cluster_.apply(fmt::format(R"(
{{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {{name: lws}}, webhooks: [
  {{name: set.lws.example.com, admissionReviewVersions: [v1], sideEffects: None,
    rules: [{{operations: [CREATE], apiGroups: [leaderworkerset.x-k8s.io], apiVersions: [v1], resources: ["*"]}}],
    clientConfig: {{url: "https://127.0.0.1:{0}/mutate-leaderworkerset-x-k8s-io-v1-leaderworkerset", caBundle: {1}}}}},
  {{name: pod.lws.example.com, admissionReviewVersions: [v1], sideEffects: None,
    objectSelector: {{matchExpressions: [{{key: leaderworkerset.sigs.k8s.io/name, operator: Exists}}]}},
    rules: [{{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}}],
    clientConfig: {{url: "https://127.0.0.1:{0}/mutate--v1-pod", caBundle: {1}}}}}]}})",
                             port, certificate));
}

void RunningOperator::startKubeRay() {
  rayDashboard_ = std::make_unique<serve::HttpServer>(
      serve::HttpServer::Endpoint{.host = "127.0.0.1"}, serve::HttpServer::Security::None,
      [this](const serve::HttpServer::Request&) {
        return serve::HttpServer::Reply{
            .text = fmt::format(R"({{"status": "{}", "applications": {{"app": {{"status": "{}"}}}}}})",
                                rayJobIsDone_ ? "SUCCEEDED" : "RUNNING", rayServes_ ? "RUNNING" : "DEPLOYING")};
      });
  startNeighbour(cluster_, {"kuberay-operator", "-enable-leader-election=false"},
                 {fmt::format("HTTP_PROXY=http://127.0.0.1:{}", rayDashboard_->port()), "NO_PROXY=", "no_proxy="});
}

void RunningOperator::startTrainingOperator() {
  // It starts no controller before it has renewed its webhook's certificate in these objects.
  cluster_.apply(R"(
{apiVersion: v1, kind: Secret, metadata: {name: training-operator-webhook-cert, namespace: default}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration,
 metadata: {name: validator.training-operator.kubeflow.org}})");
  makeCertificate();
  startWithOwnTmp("training-operator", "", "");
}

void RunningOperator::startTrainer() {
  const int port = local::freePorts(1)[0];
  const std::string certificate = makeCertificate();
  startWithOwnTmp("trainer-controller-manager", "--config=config.yaml",
                  fmt::format(R"(
apiVersion: config.trainer.kubeflow.org/v1alpha1
kind: Configuration
webhook: {{host: 127.0.0.1, port: {}}}
certManagement: {{enable: false}}
leaderElection: {{leaderElect: false}}
metrics: {{bindAddress: "0"}})",
                              port));
  // Its webhooks stamp each runtime patch, and refuse a change to one while the job runs.
  for (const auto& [kind, path] : {std::pair("Mutating", "mutate"), std::pair("Validating", "validate")}) {
    cluster_.apply(fmt::format(R"(
{{apiVersion: admissionregistration.k8s.io/v1, kind: {}WebhookConfiguration, metadata: {{name: trainer}}, webhooks: [
  {{name: job.trainer.example.com, admissionReviewVersions: [v1], sideEffects: None,
    rules: [{{operations: [CREATE, UPDATE], apiGroups: [trainer.kubeflow.org], apiVersions: ["*"], resources: [trainjobs]}}],
    clientConfig: {{url: "https://127.0.0.1:{}/{}-trainer-kubeflow-org-v1alpha1-trainjob", caBundle: {}}}}}]}})",
                               kind, port, path, certificate));
  }
}

void RunningOperator::startWithOwnTmp(const std::string& program, const std::string& arguments,
                                      const std::string& config) {
  scratch_.write("config.yaml", config);
  // The files are opened before the new /tmp hides them.
  const std::string script = scratch_.write("start", R"sh(
exec 3<"$1/tls.crt" 4<"$1/tls.key" 5<"$KUBECONFIG" 6<"$(command -v "$2")" 7<"$1/config.yaml"
mount -t tmpfs none /tmp && mkdir -p /tmp/k8s-webhook-server/serving-certs && cd /tmp/k8s-webhook-server/serving-certs &&
cat <&3 >tls.crt && cat <&4 >tls.key && cat <&5 >kubeconfig && cat <&7 >config.yaml &&
KUBECONFIG=$PWD/kubeconfig exec /dev/fd/6 $3)sh");
  startNeighbour(cluster_, {"unshare", "--map-root-user", "--mount", "sh", script, scratch_.path(), program, arguments},
                 {"MY_POD_NAMESPACE=default"});
}

}  // namespace muster::test
