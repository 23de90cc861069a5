#pragma once

#include <map>

#include "dialect/history/notice.h"
#include "kube/client.h"
#include "serve/notices/courier.h"
#include "serve/notices/destinations.h"

namespace muster::serve {

// This sends jobs' notices to the destinations that are allowed, and puts an Event on a job whose notice goes nowhere.
// Each allowed entry has a courier of its own, so a slow one delays no other.
class Notifier {
 public:
  Notifier(kube::Client& client, std::vector<Destination> allowed);

  // Until lead(), the latest notices are only kept.
  void take(const dialect::Notice& notice);
  // An earlier leader has sent the notices up to that time. With kNever, only those of this replica's time are sent.
  void lead(Time sentUntil);
  bool idle() const;

 private:
  void send(const dialect::Notice& notice);
  void post(const dialect::Notice& notice, const Destination& destination, size_t entry);
  void complain(const std::string& reference, std::string_view reason, const std::string& message);

  kube::Client& client_;
  const std::vector<Destination> allowed_;
  const Time watchingSince_ = wallClock();
  // This is absent in a standby.
  std::optional<Time> sentUntil_;
  std::multimap<Time, dialect::Notice> kept_;
  int eventsUnderWay_ = 0;
  // These are by entry, and are made on first use.
  std::map<size_t, Courier> couriers_;
};

}  // namespace muster::serve
