#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kube/config.h"
#include "kube/event_loop.h"
#include "kube/request.h"

namespace muster::kube {

class RequestQueue;
class Transport;

struct ClientOptions {
  // Requests in flight, each on a connection of its own. Connections open as they are needed.
  int parallelism = 256;
  // Fewer at first, and more for as long as fewer than this many queue at the server. A new connection costs as much as
  // many requests do, and takes the most memory during its handshake. High priority is not held to this.
  int initialParallelism = parallelism;
  // 0 is no limit.
  double requestsPerSecond = 0;
  int burst = 1;
  // While the server has a backlog of our requests, read its replies in batches. That saves much CPU, and delays
  // everything on the loop by a small part of the time that a request then takes.
  bool batchUnderLoad = false;
};

// For a scheduler, whose work comes in bursts of any size.
inline constexpr ClientOptions kForBinding{.initialParallelism = 64, .batchUnderLoad = true};

// A queued request of a higher priority always leaves first.
enum class Priority { High, Normal, Low };

// Requests to one API server. The loop must outlive it; destroying it drops what is unanswered, without callbacks.
class Client {
 public:
  using Callback = std::function<void(const Response&)>;

  Client(EventLoop& loop, Config config, ClientOptions options = {});
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client();

  EventLoop& loop() const { return loop_; }
  const Config& config() const;

  // Queues a request. The callback runs once, from the loop, and never inside this call. Throttling (429 with
  // Retry-After) and expired credentials are retried here; a refused eviction and everything else is the caller's.
  void send(Request request, Callback onResponse = {}, Priority priority = Priority::Normal);
  // Queued or in flight.
  size_t unanswered() const;

  // The rest block, by running the loop, so callbacks must not use them. All but `call` throw Error on a failure.

  Response call(Request request);
  // Fails with one clear message if the server is unreachable or rejects the credentials.
  void checkConnection();
  // Empty on 404.
  std::optional<manifest::Value> find(const std::string& path);
  manifest::Value get(const std::string& path);
  // Page by page. The path is a collection's, with any selectors. Items carry their apiVersion and kind.
  void forEach(const std::string& path, const std::function<void(manifest::Value)>& visit);
  std::vector<manifest::Value> list(const std::string& path);
  // Pipelines `count` requests, made as there is room for them. `onResponse` may throw, which ends the run; without
  // one, the first failure does.
  void sendAll(size_t count, const std::function<Request(size_t index)>& make,
               const std::function<void(size_t index, const Response&)>& onResponse = {});

  // Discovery. Empty if the server has no such kind; kinds that were found are remembered.
  std::optional<Resource> resourceFor(std::string_view apiVersion, std::string_view kind);
  // The path of an object, in the context's namespace unless it names one.
  std::string pathOf(const manifest::Value& object);
  // Server-side apply. Returns the stored object.
  manifest::Value apply(const manifest::Value& object);
  manifest::Value create(const manifest::Value& object);
  // False if it was not there.
  bool remove(const std::string& path, const manifest::Value& options = {});

  // For watches.
  Transport& transport() const { return *transport_; }

 private:
  Resource requireResource(const manifest::Value& object);

  EventLoop& loop_;
  std::unique_ptr<Transport> transport_;
  std::unique_ptr<RequestQueue> queue_;
  std::vector<Resource> discovered_;
};

// For sendAll, where an object may have gone meanwhile.
void checkUnlessGone(size_t index, const Response& response);

// For finding kinds without blocking: GET this path, and give the reply's value to `resourcesIn`. 404 means none.
std::string discoveryPath(std::string_view apiVersion);
std::vector<Resource> resourcesIn(const manifest::Value& apiResourceList);

}  // namespace muster::kube
