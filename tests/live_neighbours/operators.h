#pragma once

#include <atomic>
#include <memory>

#include "live_neighbours/neighbour.h"
#include "serve/http/http_server.h"

namespace muster::test {

// Starts one operator, with what it needs around it: lws, kuberay-operator, mpi-operator, training-operator,
// trainer-controller-manager or vc-controller-manager.
class RunningOperator {
 public:
  RunningOperator(LiveCluster& cluster, const std::string& program);

  // No Ray runs on fake nodes, so a stand-in answers for its dashboard. From now on, it says that the job succeeded.
  void finishRayJob() { rayJobIsDone_ = true; }
  // It says that a RayService's application runs, until it is told otherwise.
  void setRayServing(bool serves) { rayServes_ = serves; }

 private:
  void startLeaderWorkerSet();
  void startKubeRay();
  void startTrainingOperator();
  void startTrainer();
  // The program reads its certificate at a fixed path, so it gets a /tmp of its own, in which it has a config.yaml.
  void startWithOwnTmp(const std::string& program, const std::string& arguments, const std::string& config);
  // Writes tls.crt and tls.key, and returns the certificate in base64.
  std::string makeCertificate();

  LiveCluster& cluster_;
  ScratchFolder scratch_;
  std::atomic<bool> rayJobIsDone_ = false;
  std::atomic<bool> rayServes_ = true;
  std::unique_ptr<serve::HttpServer> rayDashboard_;
};

}  // namespace muster::test
