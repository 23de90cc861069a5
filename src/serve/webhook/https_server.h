#pragma once

#include <functional>
#include <memory>
#include <string>

namespace muster::serve {

// Answers POSTs of JSON over TLS, on a thread of its own. This keeps Boost.Beast, which is slow to compile, in one
// file.
class HttpsServer {
 public:
  // Runs on the server's thread, so it must share no Symbol with another. An exception is answered with 400.
  using Handler = std::function<std::string(std::string_view path, std::string_view body)>;

  // An empty address is every interface, and port 0 takes any. Throws Error if it cannot listen. Connections are
  // dropped until there is a certificate.
  HttpsServer(const std::string& address, int port, Handler handler);
  HttpsServer(const HttpsServer&) = delete;
  HttpsServer& operator=(const HttpsServer&) = delete;
  ~HttpsServer();

  int port() const;
  // PEM, for connections from now on. Throws Error if they do not make a pair.
  void useCertificate(const std::string& certificate, const std::string& key);

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace muster::serve
