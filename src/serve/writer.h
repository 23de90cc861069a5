#pragma once

#include "serve/bind_hook.h"
#include "serve/object_writer.h"

namespace muster::serve {

// Sends the controller's writes, and settles each only once its outcome is known.
class Writer {
 public:
  Writer(kube::Client& client, control::Controller& controller, Watches& watches, std::function<void()> onChange)
      : client_(client),
        controller_(controller),
        watches_(watches),
        objects_(client, watches),
        onChange_(std::move(onChange)) {}

  // It must outlive the writer.
  void setBindHook(BindHook& hook) { hook_ = &hook; }
  // Told of each write as it is settled.
  void observe(std::function<void(control::WriteId, control::WriteOutcome)> observer) {
    observer_ = std::move(observer);
  }
  void send(control::Write write);
  size_t unsettled() const { return unsettled_; }

 private:
  using Done = std::function<void(control::WriteOutcome outcome, const std::string& detail)>;
  // Reads from the object whether the request took effect; empty if it did not.
  using Verdict = std::function<std::optional<control::WriteOutcome>(const manifest::Value& object)>;
  struct Attempt;

  Done settler(control::WriteId id);
  void carryOut(control::Bind bind, Done done);
  void carryOut(control::Evict evict, Done done);
  void carryOut(control::Suspend suspend, Done done);
  void carryOut(control::Resume resume, Done done);
  void carryOut(control::Nominate nominate, Done done);
  void carryOut(ObjectWriter::Action action, Done done) { objects_.send(std::move(action), std::move(done)); }
  void postBinding(const control::Bind& bind, Done done);
  void postEviction(const control::ObjectRef& pod, bool dryRun, Done done);
  void removePod(const control::Evict& evict, Done done);
  void setJobTracking(const control::ObjectRef& pod, bool tracked, Done done);

  std::string pathOf(const control::ObjectRef& object, std::string_view subresource = {}) const;
  void sendUntilKnown(kube::Request request, const control::ObjectRef& object, kube::Priority priority, Verdict verdict,
                      Done done);
  void transmit(const std::shared_ptr<Attempt>& attempt);
  void lookUp(const std::shared_ptr<Attempt>& attempt, const kube::Response& doubtful);

  kube::Client& client_;
  control::Controller& controller_;
  const Watches& watches_;
  ObjectWriter objects_;
  std::function<void()> onChange_;
  std::function<void(control::WriteId, control::WriteOutcome)> observer_;
  BindHook* hook_ = nullptr;
  size_t unsettled_ = 0;
};

}  // namespace muster::serve
