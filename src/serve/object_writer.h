#pragma once

#include <deque>

#include "base/hash_map.h"
#include "serve/watches.h"

namespace muster::serve {

// Sends Create, Patch and Delete writes, and shows the controller each object as it then is before it answers.
// Writes to one object go one at a time, in order.
class ObjectWriter {
 public:
  using Action = std::variant<control::Create, control::Patch, control::Delete>;
  using Done = std::function<void(control::WriteOutcome outcome, const std::string& detail)>;

  ObjectWriter(kube::Client& client, Watches& watches) : client_(client), watches_(watches) {}

  void send(Action action, Done done);

 private:
  struct Call;
  using Handle = std::shared_ptr<Call>;

  void sendWaiting();
  kube::Request requestFor(const control::Create& create) const;
  kube::Request requestFor(const control::Patch& patch) const;
  kube::Request requestFor(const control::Delete& removal) const;
  void completeAndTransmit(const Handle& call);
  void transmit(const Handle& call);
  void takeReply(const Handle& call, const kube::Response& response);
  void lookUp(const Handle& call, const kube::Response& failure);
  void judgeFailure(const Handle& call, const kube::Response& failure);
  void finish(const Handle& call, control::WriteOutcome outcome, const std::string& detail);

  kube::Client& client_;
  Watches& watches_;
  // The last write to each object that has any unfinished.
  TextMap<Handle> latest_;
  std::deque<Handle> waiting_;
  size_t underWay_ = 0;
};

}  // namespace muster::serve
