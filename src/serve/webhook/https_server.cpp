#include "serve/webhook/https_server.h"

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/ssl.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <optional>

#include "base/error.h"
#include "base/io_thread.h"
#include "base/limits.h"
#include "serve/listening.h"

namespace muster::serve {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;

// Longer than the 90 s for which the API server keeps an idle connection, so that it is the one to close it.
constexpr std::chrono::seconds kIdleLimit{120};
constexpr std::chrono::seconds kHandshakeLimit{10};
// A review can hold an object and its earlier version.
constexpr size_t kMaxBodyBytes = 2 * kMaxObjectBytes + (1 << 20);

class HttpsSession : public std::enable_shared_from_this<HttpsSession> {
 public:
  HttpsSession(tcp::socket socket, std::shared_ptr<asio::ssl::context> tls, const HttpsServer::Handler& handler)
      : tls_(std::move(tls)), stream_(std::move(socket), *tls_), deadline_(stream_.get_executor()), handler_(handler) {}

  void start() {
    closeAfter(kHandshakeLimit);
    stream_.async_handshake(asio::ssl::stream_base::server, [self = shared_from_this()](error_code error) {
      if (!error) self->read();
    });
  }

 private:
  void closeAfter(std::chrono::seconds limit) {
    deadline_.expires_after(limit);
    deadline_.async_wait([weak = weak_from_this()](error_code cancelled) {
      if (const auto self = weak.lock(); self && !cancelled) self->stream_.next_layer().close();
    });
  }

  void read() {
    closeAfter(kIdleLimit);
    parser_.emplace().body_limit(kMaxBodyBytes);
    http::async_read(stream_, buffer_, *parser_, [self = shared_from_this()](error_code error, size_t /*bytes*/) {
      if (error == http::error::body_limit) {
        self->reply(http::status::payload_too_large, "the request is too large", false);
      } else if (!error) {
        self->answer(self->parser_->get());
      }
    });
  }

  void answer(const http::request<http::string_body>& request) {
    if (request.method() != http::verb::post) return reply(http::status::method_not_allowed, "only POST", false);
    const std::string_view target = request.target();
    try {
      reply(http::status::ok, handler_(target.substr(0, target.find('?')), request.body()), request.keep_alive());
    } catch (const std::exception& error) {
      reply(http::status::bad_request, error.what(), request.keep_alive());
    }
  }

  void reply(http::status status, std::string body, bool keepAlive) {
    response_ = {status, 11, std::move(body)};
    response_.set(http::field::content_type, status == http::status::ok ? "application/json" : "text/plain");
    response_.keep_alive(keepAlive);
    response_.prepare_payload();
    http::async_write(stream_, response_, [self = shared_from_this(), keepAlive](error_code error, size_t /*bytes*/) {
      if (!error && keepAlive) self->read();
    });
  }

  std::shared_ptr<asio::ssl::context> tls_;
  asio::ssl::stream<tcp::socket> stream_;
  asio::steady_timer deadline_;
  const HttpsServer::Handler& handler_;
  boost::beast::flat_buffer buffer_;
  std::optional<http::request_parser<http::string_body>> parser_;
  http::response<http::string_body> response_;
};

}  // namespace

class HttpsServer::Listener {
 public:
  Listener(const std::string& address, int port, Handler handler) : handler_(std::move(handler)) {
    listenOn(acceptor_, address.empty() ? std::nullopt : std::optional(asio::ip::make_address(address)),
             static_cast<uint16_t>(port));
    port_ = acceptor_.local_endpoint().port();
    accept();
    thread_.emplace(context_);
  }

  int port() const { return port_; }
  void use(std::shared_ptr<asio::ssl::context> tls) {
    asio::post(context_, [this, tls = std::move(tls)] { tls_ = tls; });
  }

 private:
  void accept() {
    acceptor_.async_accept([this](error_code error, tcp::socket socket) {
      if (error) {
        // Out of descriptors, most likely: trying again at once would spin.
        pause_.expires_after(std::chrono::milliseconds(100));
        return pause_.async_wait([this](error_code /*cancelled*/) { accept(); });
      }
      if (tls_ && !socket.set_option(tcp::no_delay(true), error)) {
        std::make_shared<HttpsSession>(std::move(socket), tls_, handler_)->start();
      }
      accept();
    });
  }

  Handler handler_;
  asio::io_context context_;
  tcp::acceptor acceptor_{context_};
  int port_ = 0;
  asio::steady_timer pause_{context_};
  std::shared_ptr<asio::ssl::context> tls_;
  std::optional<IoThread> thread_;
};

HttpsServer::HttpsServer(const std::string& address, int port, Handler handler) {
  try {
    listener_ = std::make_unique<Listener>(address, port, std::move(handler));
  } catch (const boost::system::system_error& error) {
    fail("cannot listen on {}:{}: {}", address, port, error.code().message());
  }
}

HttpsServer::~HttpsServer() = default;

int HttpsServer::port() const { return listener_->port(); }

void HttpsServer::useCertificate(const std::string& certificate, const std::string& key) {
  auto tls = std::make_shared<asio::ssl::context>(asio::ssl::context::tls_server);
  SSL_CTX_set_min_proto_version(tls->native_handle(), TLS1_2_VERSION);
  try {
    tls->use_certificate_chain(asio::buffer(certificate));
    tls->use_private_key(asio::buffer(key), asio::ssl::context::pem);
  } catch (const boost::system::system_error& error) {
    fail("cannot use the certificate: {}", error.code().message());
  }
  listener_->use(std::move(tls));
}

}  // namespace muster::serve
