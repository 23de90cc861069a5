#pragma once

#include "serve/owner_reader.h"
#include "serve/report_sender.h"
#include "serve/writer.h"

namespace muster::serve {

// Drives the controller from a live cluster, on the thread of the client's loop.
class Server {
 public:
  // Throws Error if the cluster cannot be reached.
  Server(kube::Client& client, const control::Options& options);

  control::Controller& controller() { return controller_; }
  void setBindHook(BindHook& hook) { writer_.setBindHook(hook); }
  // Until a stop signal; then it finishes the writes that it has begun. The loop must not run again afterwards.
  void run();

 private:
  Time now();
  void wake();
  void turn();
  void decide();
  void store(kube::Request request);
  void keepStoringUsage();
  void drain();

  kube::Client& client_;
  control::Options options_;
  control::Controller controller_;
  Watches watches_;
  OwnerReader owners_;
  Writer writer_;
  ReportSender reports_;
  kube::EventLoop::Timer alarm_;
  Time alarmAt_ = kNever;
  Time now_ = 0;
  int unstored_ = 0;
  bool woken_ = false;
  bool ready_ = false;
  // False until past use is restored, and again once it is stopping.
  bool deciding_ = false;
};

}  // namespace muster::serve
