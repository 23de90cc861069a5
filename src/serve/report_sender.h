#pragma once
#include "base/hash_map.h"
#include "serve/watches.h"

namespace muster::serve {

// Sends events, conditions and status with whatever capacity the writes leave.
class ReportSender {
 public:
  ReportSender(kube::Client& client, control::Controller& controller, const Watches& watches,
               std::function<void()> onChange)
      : client_(client), controller_(controller), watches_(watches), onChange_(std::move(onChange)) {}

  // Sends what is due and there is room for. Returns when to call it again, unless a reply comes first.
  Time pump(Time now, bool writesWaiting);
  size_t inFlight() const { return inFlight_; }

 private:
  struct SentWarning {
    std::string path;
    int count = 1;
    Time at = 0;
  };

  kube::Request requestFor(const control::Event& event);
  kube::Request repeat(SentWarning& sent) const;
  kube::Request requestFor(const control::MarkUnschedulable& mark) const;
  kube::Request requestFor(const control::PatchStatus& status) const;
  void onResponse(const control::Report& report, const kube::Response& response);

  kube::Client& client_;
  control::Controller& controller_;
  const Watches& watches_;
  std::function<void()> onChange_;
  size_t inFlight_ = 0;
  Time now_ = 0;
  Time pausedUntil_ = 0;
  Time quietUntil_ = 0;
  uint64_t lastEventId_ = 0;
  // These are by a hash of the object, the reason and the message.
  HashMap<size_t, SentWarning> warnings_;
};

}  // namespace muster::serve
