#pragma once

#include "kube/client.h"
#include "serve/election/presence.h"

namespace muster::serve {

// Chooses the one replica that may write, by the Lease kube-system/muster. No two clocks are ever compared: the leader
// stops writing two thirds of the lease's duration after it sent its last renewal, and a standby waits the whole
// duration from when it saw that renewal.
class Election {
 public:
  // Whether this replica has seen every change made before that time, on the steady clock. Asked until it says yes.
  using CatchUp = std::function<bool(Time since)>;

  // Blocks for a first look at the lease. Throws Error if it may not write it.
  Election(kube::EventLoop& loop, const kube::Config& config, Duration leaseDuration);
  Election(const Election&) = delete;
  Election& operator=(const Election&) = delete;
  ~Election();

  // `onChange` runs whenever mayWrite() has turned true. Once another replica has taken over from this one, the loop
  // throws Error: what this one has decided and not yet written must never be.
  void campaign(CatchUp catchUp, std::function<void()> onChange);
  bool mayWrite() const { return steadyClock() < writeDeadline_; }
  // Ends all writing, and lets a standby take over at once. Blocks. Call it only with no write under way.
  void release();

 private:
  using Step = void (Election::*)();

  void after(Duration delay, Step step);
  void send(kube::Request request, kube::Client::Callback onResponse);
  void look();
  void observe(manifest::Value lease);
  void await();
  void take();
  void renew();
  void hold(kube::Request request);
  kube::Request patchIfHeld(std::string_view field, const manifest::Value& value) const;
  std::string_view holder() const { return lease_["spec"]["holderIdentity"].text(); }

  // Its own, so that no renewal waits behind binds.
  kube::Client client_;
  Presence presence_;
  Duration duration_;
  CatchUp catchUp_;
  std::function<void()> onChange_;
  // As last read; null if it has been deleted.
  manifest::Value lease_;
  // These three are on the steady clock.
  Time lookedAt_ = 0;
  Time vacantAt_ = kNever;
  Time writeDeadline_ = 0;
  bool elected_ = false;
  bool released_ = false;
  std::string lastFailure_;
  kube::EventLoop::Timer timer_;
};

}  // namespace muster::serve
