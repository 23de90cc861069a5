#pragma once

#include "serve/brake_keeper.h"
#include "serve/election/election.h"
#include "serve/gpu_handover.h"
#include "serve/history/keeper.h"
#include "serve/monitor/monitor.h"
#include "serve/notices/notifier.h"
#include "serve/owner_reader.h"
#include "serve/pod_reader.h"
#include "serve/report_sender.h"
#include "serve/writer.h"

namespace muster::serve {

// Drives the controller from a live cluster, on the thread of the client's loop.
class Server {
 public:
  // With no election it leads from the start. The election and the monitor may be null, and must outlive it.
  Server(kube::Client& client, const control::Options& options, Election* election, Monitor* monitor,
         std::vector<Destination> noticeDestinations);

  Writer& writer() { return writer_; }
  // The result is null unless this replica leads, and has decided since it began to.
  control::Controller* leadingController();
  void setPeers(const control::Peers& peers);
  // It decides nothing for as long as another scheduler has one of its names. That is a sentence, or empty for none.
  void standAsideFor(const std::string& rival);
  // Keeps up with the cluster, and writes nothing, until it is elected. Throws Interrupted on a stop signal.
  void standBy();
  // Until a stop signal; then it finishes the writes that it has begun. Throws Error if another replica takes over.
  // The loop must not run again afterwards. The pods that reserve shared GPUs run the given image.
  void lead(const ReservationOptions& reservations);

 private:
  enum class Phase { StandingBy, Leading, Stopping };

  control::Options withRecording(control::Options options);
  bool mayWrite() const { return election_ == nullptr || election_->mayWrite(); }
  Time now();
  void wake();
  void turn();
  void decide();
  size_t unfinishedWrites() const;
  void carryOut(control::Step step);
  void tryPod(const control::PodTrial& trial);
  void send(control::Write write);
  void keepMonitoring();
  void store(kube::Request request);
  void keepStoringUsage();
  void drain();

  kube::Client& client_;
  control::Options options_;
  Election* election_;
  Monitor* monitor_;
  control::Controller controller_;
  Watches watches_;
  OwnerReader owners_;
  PodReader pods_;
  Writer writer_;
  // Only a leader has one, and only a leader writes.
  std::optional<GpuHandover> handover_;
  ReportSender reports_;
  BrakeKeeper brakes_;
  HistoryKeeper history_;
  Notifier notifier_;
  kube::EventLoop::Timer alarm_;
  std::string rival_;
  Time alarmAt_ = kNever;
  Time now_ = 0;
  size_t unsettled_ = 0;
  int unstored_ = 0;
  bool woken_ = false;
  bool hasDecided_ = false;
  Phase phase_ = Phase::StandingBy;
};

}  // namespace muster::serve
