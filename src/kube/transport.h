#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "kube/credentials.h"
#include "kube/event_loop.h"
#include "kube/request.h"

struct curl_slist;  // NOLINT(readability-identifier-naming)

namespace muster::kube {

// HTTP/1.1 exchanges with one server over a pool of connections: libcurl on the event loop. It neither queues nor
// retries.
class Transport {
 public:
  struct Result {
    Request request;
    Response response;
    // Set when the same request is worth sending again after this pause: it was throttled, or has new credentials.
    std::optional<Duration> retryAfter;
  };
  using OnDone = std::function<void(Result&)>;
  // Takes what it can use off the front of the bytes received so far.
  using OnData = std::function<void(std::string& received)>;
  struct Exchange;

  Transport(EventLoop& loop, Config config);
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  ~Transport();

  const Config& config() const { return config_; }
  // Callbacks run from the loop. With onData, a successful reply is streamed. The result is valid until onDone runs.
  Exchange* start(Request request, OnDone onDone, OnData onData = {});
  // No callback follows.
  void cancel(Exchange* exchange);
  // Asked just before each write goes on the wire. If it says no, the write ends as Unsent.
  void guardWrites(std::function<bool()> mayWrite) { mayWrite_ = std::move(mayWrite); }

 private:
  using Headers = std::shared_ptr<curl_slist>;

  bool permits(const Request& request) const { return request.method == Method::Get || !mayWrite_ || mayWrite_(); }
  void resolveAddress();
  Exchange& idleExchange();
  void configure(Exchange& exchange);
  void prepare(Exchange& exchange);
  Headers headersFor(const Request& request, const std::string& token);
  void watchSocket(int socket, int interest);
  void setTimer(long delay);
  void advance(int socket, int events);
  void dispatch();
  void finish(Exchange& exchange, int code);
  void release(Exchange& exchange);

  EventLoop& loop_;
  Config config_;
  Credentials credentials_;
  std::function<bool()> mayWrite_;
  std::string baseUrl_;
  std::string hostHeader_;
  Headers connectTo_;
  bool loopback_ = false;
  void* multi_ = nullptr;
  EventLoop::Timer timer_;
  EventLoop::Timer dispatchTimer_;
  std::vector<std::unique_ptr<Exchange>> exchanges_;
  std::vector<Exchange*> idle_;
  std::vector<Exchange*> withData_;
  std::map<std::string, Headers> headers_;
  int headersVersion_ = 0;
};

}  // namespace muster::kube
