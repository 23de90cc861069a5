#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "kube/client.h"

namespace muster::test {

// A loopback HTTP server on the test's own loop, for the faults that a real API server will not show on request.
class ScriptedServer {
 public:
  struct Call {
    int socket;
    // "GET /api/v1/pods".
    std::string line;
    std::string whole;
  };

  explicit ScriptedServer(kube::EventLoop& loop);
  ScriptedServer(const ScriptedServer&) = delete;
  ScriptedServer& operator=(const ScriptedServer&) = delete;
  ~ScriptedServer();

  kube::Config config() const;
  // Runs the loop until a request arrives. Throws if none does.
  Call next();
  size_t waiting() const { return calls_.size(); }
  int connections() const { return accepted_; }

  static void reply(const Call& call, int status, const std::string& body = "{}", const std::string& headers = "");
  // A reply that lasts until hangUp.
  static void beginStream(const Call& call);
  static void write(const Call& call, std::string_view bytes);
  void hangUp(const Call& call);

 private:
  void read(int socket);

  kube::EventLoop& loop_;
  int listener_;
  int port_ = 0;
  int accepted_ = 0;
  std::map<int, std::string> received_;
  std::vector<Call> calls_;
};

}  // namespace muster::test
