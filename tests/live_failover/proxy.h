#pragma once

#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "kube/transport.h"

namespace muster::test {

enum class Treatment {
  Pass,
  // 429, with Retry-After.
  Throttle,
  // 500, before or after the API server has acted.
  FailEarly,
  FailLate,
  // The API server acts, and the connection closes with no reply.
  LoseReply,
  // It reaches the API server when releaseHeld() is called, whatever has become of its sender.
  Hold,
  // 410: the server no longer has the history that a watch asks for.
  Expire,
  // 403, as from a server that has yet to load its roles.
  Forbid,
};

// Stands between clients and a real API server, on loopback and on a thread of its own, and mistreats their requests.
class Proxy {
 public:
  // Runs on the proxy's thread.
  using Rule = std::function<Treatment(const std::string& client, const kube::Request& request)>;

  // Requests go on with these credentials.
  explicit Proxy(const kube::Config& upstream);
  Proxy(const Proxy&) = delete;
  Proxy& operator=(const Proxy&) = delete;
  ~Proxy();

  // The server's address for the client of that name.
  std::string url(const std::string& client) const;
  // Once it returns, the rule before it no longer runs. An empty one passes everything.
  void setRule(Rule rule);
  void releaseHeld();
  void cutWatches();
  // The client's watches stay open and deliver nothing more. Those that it opens later work.
  void stallWatches(const std::string& client);

 private:
  struct Connection {
    int socket = -1;
    std::string client;
    std::string received;
    std::string unsent;
    kube::Transport::Exchange* watch = nullptr;
    bool streaming = false;
    bool stalled = false;
    bool closing = false;
  };
  using Id = uint64_t;

  void accept();
  void listen(Id id);
  void read(Id id);
  void treat(Id id, kube::Request request);
  void forward(Id id, kube::Request request, Treatment treatment);
  void stream(Id id, kube::Request request);
  void reply(Id id, int status, std::string_view body);
  void write(Id id, std::string_view bytes);
  void hangUp(Id id);

  kube::EventLoop loop_;
  kube::Transport upstream_;
  int listener_;
  int port_ = 0;
  Id lastId_ = 0;
  std::map<Id, Connection> connections_;
  // Requests only view their media types.
  std::set<std::string> mediaTypes_;
  std::vector<std::pair<Id, kube::Request>> held_;
  std::mutex ruleMutex_;
  Rule rule_;
  std::thread thread_;
};

inline bool isBind(const kube::Request& request) { return request.path.ends_with("/binding"); }
inline bool isWatch(const kube::Request& request) { return request.path.contains("watch=true"); }
inline bool isLeaseCall(const kube::Request& request) { return request.path.contains("/kube-system/leases"); }

}  // namespace muster::test
