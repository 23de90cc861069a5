#pragma once

#include <deque>

#include "base/hash_map.h"
#include "serve/bind_hook.h"
#include "serve/watches.h"

namespace muster::serve {

// Carries out every write of control/writes.h, and answers only once the outcome is known. Before it answers a Create,
// a Patch or a Delete, it shows the controller the object as it then is. Those go one at a time for each object.
class Writer {
 public:
  using Done = std::function<void(control::WriteOutcome outcome, const std::string& detail)>;

  Writer(kube::Client& client, Watches& watches) : client_(client), watches_(watches) {}

  // The hook must outlive the write.
  void send(control::Bind bind, BindHook& hook, Done done);
  void send(control::Evict evict, Done done);
  void send(control::Suspend suspend, Done done);
  void send(const control::Resume& resume, Done done);
  void send(const control::Nominate& nominate, Done done);
  void send(control::Create create, Done done);
  void send(control::Patch patch, Done done);
  void send(const control::Delete& removal, Done done);

 private:
  // After a failure, this reads the outcome from the object, which is null if it is gone. An earlier transmission may
  // have taken effect if `doubtful`. With no outcome, the request has had no effect so far.
  using Verdict = std::function<std::optional<control::WriteOutcome>(const manifest::Value& object, bool doubtful)>;

  // One request, sent until its outcome is known.
  struct Call {
    kube::Request request;
    control::ObjectRef object;
    Verdict verdict;
    Done done;
    kube::Priority priority = kube::Priority::High;
    // The controller must see the object before it hears the outcome.
    bool showsObject = false;
    // This runs when its turn has come, in place of the first transmission.
    std::function<void(const std::shared_ptr<Call>&)> prepare;
    // The next of the calls that show the same object.
    std::shared_ptr<Call> next;
    int pauses = 0;
    int serverErrors = 0;
    bool doubtful = false;
  };
  using Handle = std::shared_ptr<Call>;

  // writer.cpp makes calls of writes.
  std::string pathOf(const control::ObjectRef& object, std::string_view subresource = {}) const;
  void postBinding(const control::Bind& bind, Done done);
  void postEviction(const control::ObjectRef& pod, manifest::Value options, Done done);
  void rehearseEviction(const control::ObjectRef& pod, Done done);
  void removePod(const control::Evict& evict, Done done);
  void abandonPod(const control::ObjectRef& pod, Done done);
  void releaseFromJob(const control::ObjectRef& pod, Done done);
  void returnToJob(const control::ObjectRef& pod, Done done);
  kube::Request requestFor(const control::Create& create) const;
  void completeFromPod(const Handle& call, const std::shared_ptr<control::Create>& create);

  // writer_delivery.cpp sees calls through.
  void sendAtOnce(Call call);
  void sendInTurn(Call call);
  void sendWaiting();
  void later(const Handle& call, std::function<void()> again);
  void transmit(const Handle& call);
  void takeReply(const Handle& call, const kube::Response& response);
  void lookUp(const Handle& call, const kube::Response& failure);
  void judge(const Handle& call, const kube::Response& failure, manifest::Value object);
  void retryOrGiveUp(const Handle& call, const kube::Response& failure);
  void finish(const Handle& call, control::WriteOutcome outcome, const std::string& detail);

  kube::Client& client_;
  Watches& watches_;
  // These three are of the calls that show their object. The first has the last call of each object that has any.
  TextMap<Handle> latest_;
  std::deque<Handle> waiting_;
  size_t underWay_ = 0;
};

}  // namespace muster::serve
