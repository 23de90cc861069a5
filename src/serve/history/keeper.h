#pragma once

#include "control/controller.h"
#include "kube/client.h"
#include "serve/history/ledger.h"

namespace muster::serve {

// This writes the history while its replica leads. It never holds up a decision, and a write that fails loses nothing.
class HistoryKeeper {
 public:
  // The controller must have Options::keepsHistory. `leading` says whether it is up to date, and may write.
  HistoryKeeper(kube::Client& client, control::Controller& controller, std::function<bool()> leading);
  HistoryKeeper(const HistoryKeeper&) = delete;
  HistoryKeeper& operator=(const HistoryKeeper&) = delete;
  ~HistoryKeeper();

  // The callback runs once, with the time of the last leader's last write. That is kNever if it is not known.
  void lead(std::function<void(Time lastWritten)> onRead);
  // The next leader tells by the history's time which notices have been sent, so call this for each.
  void writeSoon() { heartbeatAt_ = 0; }
  // This writes the history a last time. Run the loop until idle().
  void stop();
  bool idle() const { return !busy_; }

 private:
  void read();
  void open(const kube::Response& response);
  void tick();
  void writeNext(kube::Method method = kube::Method::Put);
  void finishWriting();
  void warnOnce(const std::string& problem);
  void after(Duration delay, void (HistoryKeeper::*step)());

  kube::Client& client_;
  control::Controller& controller_;
  std::function<bool()> leading_;
  std::function<void(Time)> onRead_;
  const Time watchingSince_ = wallClock();
  std::optional<HistoryLedger> ledger_;
  // These are pages, and then a head.
  std::deque<manifest::Value> unwritten_;
  Duration interval_ = 0;
  // This is on the steady clock.
  Time heartbeatAt_ = 0;
  bool busy_ = false;
  bool stopping_ = false;
  bool owesLastWrite_ = false;
  std::string problem_;
  kube::EventLoop::Timer timer_;
};

}  // namespace muster::serve
