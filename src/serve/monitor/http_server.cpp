#include "serve/monitor/http_server.h"

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <charconv>
#include <optional>

#include "base/error.h"
#include "base/io_thread.h"
#include "serve/listening.h"

namespace muster::serve {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;

// One request and its reply.
struct HttpVisit {
  explicit HttpVisit(tcp::socket accepted) : socket(std::move(accepted)), deadline(socket.get_executor()) {}

  tcp::socket socket;
  asio::steady_timer deadline;
  boost::beast::flat_buffer buffer;
  http::request<http::empty_body> request;
  http::response<http::string_body> response;
};

void answerVisit(const std::shared_ptr<HttpVisit>& visit, const HttpServer::Handler& handler) {
  visit->deadline.expires_after(std::chrono::seconds(30));
  visit->deadline.async_wait([weak = std::weak_ptr(visit)](error_code /*cancelled*/) {
    if (const auto slow = weak.lock()) slow->socket.close();
  });
  http::async_read(visit->socket, visit->buffer, visit->request, [visit, &handler](error_code error, size_t /*bytes*/) {
    if (error) return;
    const std::string_view target = visit->request.target();
    HttpServer::Reply reply = visit->request.method() == http::verb::get ? handler(target.substr(0, target.find('?')))
                                                                         : HttpServer::Reply{405, "only GET\n"};
    visit->response = {http::int_to_status(reply.status), 11, std::move(reply.text)};
    // Prometheus goes by this version.
    visit->response.set(http::field::content_type, "text/plain; version=0.0.4; charset=utf-8");
    visit->response.keep_alive(false);
    visit->response.prepare_payload();
    http::async_write(visit->socket, visit->response, [visit](error_code /*error*/, size_t /*bytes*/) {});
  });
}

void listenAt(tcp::acceptor& acceptor, const std::string& address) {
  const size_t colon = address.rfind(':');
  std::string host = address.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  error_code error;
  std::optional<asio::ip::address> ip;
  if (!host.empty()) ip = asio::ip::make_address(host == "localhost" ? "127.0.0.1" : host, error);
  uint16_t port = 0;
  const char* end = address.data() + address.size();
  const auto parsed = std::from_chars(address.data() + (colon + 1), end, port);
  if (error || parsed.ec != std::errc() || parsed.ptr != end || colon == std::string::npos) {
    refuse("\"{}\" is not an address such as :8080 or 127.0.0.1:8080", address);
  }
  listenOn(acceptor, ip, port);
}

}  // namespace

struct HttpServer::Listener {
  void accept() {
    acceptor.async_accept([this](error_code error, tcp::socket socket) {
      if (!error) answerVisit(std::make_shared<HttpVisit>(std::move(socket)), handler);
      // After an error, most likely out of descriptors, trying again at once would spin.
      pause.expires_after(std::chrono::milliseconds(error ? 100 : 0));
      pause.async_wait([this](error_code /*cancelled*/) { accept(); });
    });
  }

  Handler handler;
  asio::io_context context;
  tcp::acceptor acceptor{context};
  asio::steady_timer pause{context};
  int port = 0;
  std::optional<IoThread> thread;
};

HttpServer::HttpServer(const std::string& address, Handler handler) : listener_(std::make_unique<Listener>()) {
  try {
    listenAt(listener_->acceptor, address);
  } catch (const boost::system::system_error& error) {
    fail("cannot listen on {}: {}", address, error.code().message());
  }
  listener_->handler = std::move(handler);
  listener_->port = listener_->acceptor.local_endpoint().port();
  listener_->accept();
  listener_->thread.emplace(listener_->context);
}

HttpServer::~HttpServer() = default;

int HttpServer::port() const { return listener_->port; }

}  // namespace muster::serve
