#pragma once

#include <array>
#include <deque>
#include <list>

#include "kube/client.h"
#include "kube/transport.h"

namespace muster::kube {

// Decides when each request leaves: by priority, within the limits on parallelism and rate, and again if throttled.
class RequestQueue {
 public:
  RequestQueue(EventLoop& loop, Transport& transport, ClientOptions options);
  RequestQueue(const RequestQueue&) = delete;
  RequestQueue& operator=(const RequestQueue&) = delete;
  ~RequestQueue();

  void add(Request request, Client::Callback onResponse, Priority priority);
  size_t size() const;
  int parallelism() const { return options_.parallelism; }

 private:
  struct Call {
    Request request;
    Client::Callback onResponse;
    Priority priority;
    int retries = 0;
    // In nanoseconds.
    int64_t sent = 0;
    EventLoop::Timer retryTimer;
  };
  using Slot = std::list<Call>::iterator;

  void sendWaiting();
  std::deque<Call>* nextLine();
  bool takeToken();
  void transmit(Slot call);
  void noteWrite(int64_t nanoseconds);
  void settle(Slot call, Transport::Result& result);

  EventLoop& loop_;
  Transport& transport_;
  ClientOptions options_;
  std::array<std::deque<Call>, 3> waiting_;
  std::list<Call> inFlight_;
  int lowInFlight_ = 0;
  // Replies that came while other requests were waiting, and the server had time for more.
  int64_t busyReplies_ = 0;
  int64_t quickestWrite_ = INT64_MAX;
  double tokens_;
  Time tokensCounted_;
  EventLoop::Timer tokenTimer_;
};

}  // namespace muster::kube
