#pragma once

#include <functional>
#include <memory>
#include <string>

namespace muster::serve {

// Answers plain GETs with text, on a thread of its own.
class HttpServer {
 public:
  struct Reply {
    unsigned status = 200;
    std::string text;
  };
  // Runs on the server's thread, so it must share no Symbol with another.
  using Handler = std::function<Reply(std::string_view path)>;

  // The address is HOST:PORT, or :PORT for every interface; port 0 takes any. Throws InputError, or Error.
  HttpServer(const std::string& address, Handler handler);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  int port() const;

 private:
  struct Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace muster::serve
