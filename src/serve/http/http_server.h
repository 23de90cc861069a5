#pragma once

#include <functional>
#include <memory>
#include <string>

namespace muster::serve {

// Answers HTTP requests on a thread of its own. This keeps Boost.Beast, which is slow to compile, in one file.
class HttpServer {
 public:
  enum class Security { None, Tls };
  struct Endpoint {
    // An IP address, or empty for every interface.
    std::string host;
    // With 0, the server takes any.
    int port = 0;
  };
  struct Request {
    std::string_view method;
    // The query is left out.
    std::string_view path;
    std::string_view body;
  };
  struct Reply;
  // The thread that owns the server may call this, once. The argument then runs on the server's thread.
  using Finish = std::function<void(std::function<Reply()> makeReply)>;
  struct Reply {
    unsigned status = 200;
    std::string text;
    std::string_view contentType = "text/plain";
    // The connection ends with this reply.
    bool closes = false;
    // If this is set, the real reply comes later. Other connections are served meanwhile.
    std::function<void(Finish)> later;
  };
  // A handler runs on the server's thread, so it must share no Symbol with another. An exception is answered with 400.
  using Handler = std::function<Reply(const Request& request)>;

  // Throws Error if it cannot listen. Under TLS, connections are dropped until there is a certificate.
  HttpServer(const Endpoint& endpoint, Security security, Handler handler);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  int port() const;
  // Both are PEM, and serve the connections from now on. Throws Error if they do not make a pair.
  void useCertificate(const std::string& certificate, const std::string& key);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

// Reads HOST:PORT, or :PORT for every interface. Throws InputError.
HttpServer::Endpoint parseEndpoint(const std::string& address);
// The handler takes only POSTs, and replies with the JSON that `answer` returns.
HttpServer::Handler answeringPosts(std::function<std::string(std::string_view path, std::string_view body)> answer);

}  // namespace muster::serve
