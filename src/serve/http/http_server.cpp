#include "serve/http/http_server.h"

#include <boost/asio/ssl.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <charconv>
#include <optional>

#include "base/error.h"
#include "base/limits.h"
#include "base/listener.h"

namespace muster::serve {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;

constexpr std::chrono::seconds kHandshakeLimit{10};

struct SessionLimits {
  std::chrono::seconds idle;
  size_t bodyBytes;
  bool keepsAlive;
};
// Probes and scrapes send no body, and anyone can reach their port.
constexpr SessionLimits kPlainLimits{.idle = std::chrono::seconds(30), .bodyBytes = 1 << 12, .keepsAlive = false};
// The API server keeps an idle connection for 90 s, and should be the one to close it. A review can hold an object and
// its earlier version.
constexpr SessionLimits kTlsLimits{
    .idle = std::chrono::seconds(120), .bodyBytes = 2 * kMaxObjectBytes + (1 << 20), .keepsAlive = true};

// One connection. Its stream is a socket, or TLS over one.
template <typename Stream>
class HttpSession : public std::enable_shared_from_this<HttpSession<Stream>> {
 public:
  HttpSession(Stream stream, const SessionLimits& limits, const HttpServer::Handler& handler)
      : stream_(std::move(stream)), deadline_(stream_.get_executor()), limits_(limits), handler_(handler) {}

  void shakeHands() {
    closeAfter(kHandshakeLimit);
    stream_.async_handshake(asio::ssl::stream_base::server, [self = this->shared_from_this()](error_code error) {
      if (!error) self->read();
    });
  }

  void read() {
    closeAfter(limits_.idle);
    parser_.emplace().body_limit(limits_.bodyBytes);
    http::async_read(stream_, buffer_, *parser_, [self = this->shared_from_this()](error_code error, size_t /*bytes*/) {
      if (error == http::error::body_limit) {
        self->send({413, "the request is too large"});
      } else if (!error) {
        self->send(self->answer(self->parser_->get()));
      }
    });
  }

 private:
  void closeAfter(std::chrono::seconds limit) {
    deadline_.expires_after(limit);
    deadline_.async_wait([weak = this->weak_from_this()](error_code cancelled) {
      if (const auto self = weak.lock(); self && !cancelled) self->stream_.lowest_layer().close();
    });
  }

  HttpServer::Reply answer(const http::request<http::string_body>& request) const {
    const std::string_view target = request.target();
    try {
      return handler_({request.method_string(), target.substr(0, target.find('?')), request.body()});
    } catch (const std::exception& error) {
      return {400, error.what()};
    }
  }

  // Only the timer keeps the session alive meanwhile, so it goes with the server.
  void await(const std::function<void(HttpServer::Finish)>& later) {
    deadline_.expires_after(limits_.idle);
    deadline_.async_wait([self = this->shared_from_this()](error_code /*cancelled*/) {});
    later([weak = this->weak_from_this()](std::function<HttpServer::Reply()> makeReply) {
      auto self = weak.lock();
      if (!self) return;
      const auto executor = self->stream_.get_executor();
      asio::post(executor, [session = std::move(self), make = std::move(makeReply)] {
        session->closeAfter(session->limits_.idle);
        session->send(make());
      });
    });
  }

  void send(HttpServer::Reply reply) {
    if (reply.later) return await(reply.later);
    response_ = {http::int_to_status(reply.status), 11, std::move(reply.text)};
    response_.set(http::field::content_type, reply.contentType);
    response_.keep_alive(limits_.keepsAlive && !reply.closes && parser_->is_done() && parser_->keep_alive());
    response_.prepare_payload();
    http::async_write(stream_, response_, [self = this->shared_from_this()](error_code error, size_t /*bytes*/) {
      if (!error && self->response_.keep_alive()) self->read();
    });
  }

  Stream stream_;
  asio::steady_timer deadline_;
  SessionLimits limits_;
  const HttpServer::Handler& handler_;
  boost::beast::flat_buffer buffer_;
  std::optional<http::request_parser<http::string_body>> parser_;
  http::response<http::string_body> response_;
};

}  // namespace

struct HttpServer::Parts {
  void greet(tcp::socket socket) {
    using TlsStream = asio::ssl::stream<tcp::socket>;
    if (security == Security::None) {
      std::make_shared<HttpSession<tcp::socket>>(std::move(socket), kPlainLimits, handler)->read();
    } else if (tls) {
      // OpenSSL keeps what the stream needs of a context that is replaced.
      std::make_shared<HttpSession<TlsStream>>(TlsStream(std::move(socket), *tls), kTlsLimits, handler)->shakeHands();
    }
  }

  Security security = Security::None;
  Handler handler;
  std::shared_ptr<asio::ssl::context> tls;
  std::optional<Listener> listener;
};

HttpServer::HttpServer(const Endpoint& endpoint, Security security, Handler handler)
    : parts_(std::make_unique<Parts>()) {
  parts_->security = security;
  parts_->handler = std::move(handler);
  try {
    const auto address = endpoint.host.empty() ? std::nullopt : std::optional(asio::ip::make_address(endpoint.host));
    parts_->listener.emplace(address, static_cast<uint16_t>(endpoint.port),
                             [parts = parts_.get()](tcp::socket socket) { parts->greet(std::move(socket)); });
  } catch (const boost::system::system_error& error) {
    const std::string host = endpoint.host.contains(':') ? "[" + endpoint.host + "]" : endpoint.host;
    fail("cannot listen on {}:{}: {}", host, endpoint.port, error.code().message());
  }
}

HttpServer::~HttpServer() = default;

int HttpServer::port() const { return parts_->listener->port(); }

void HttpServer::useCertificate(const std::string& certificate, const std::string& key) {
  auto tls = std::make_shared<asio::ssl::context>(asio::ssl::context::tls_server);
  SSL_CTX_set_min_proto_version(tls->native_handle(), TLS1_2_VERSION);
  try {
    tls->use_certificate_chain(asio::buffer(certificate));
    tls->use_private_key(asio::buffer(key), asio::ssl::context::pem);
  } catch (const boost::system::system_error& error) {
    fail("cannot use the certificate: {}", error.code().message());
  }
  parts_->listener->post([parts = parts_.get(), tls] { parts->tls = tls; });
}

HttpServer::Endpoint parseEndpoint(const std::string& address) {
  const size_t colon = address.rfind(':');
  std::string host = address.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (host == "localhost") host = "127.0.0.1";
  error_code error;
  if (!host.empty()) asio::ip::make_address(host, error);
  uint16_t port = 0;
  const char* end = address.data() + address.size();
  const auto parsed = std::from_chars(address.data() + (colon + 1), end, port);
  if (error || parsed.ec != std::errc() || parsed.ptr != end || colon == std::string::npos) {
    refuse("\"{}\" is not an address such as :8080 or 127.0.0.1:8080", address);
  }
  return {host, port};
}

HttpServer::Handler answeringPosts(std::function<std::string(std::string_view path, std::string_view body)> answer) {
  return [answer = std::move(answer)](const HttpServer::Request& request) -> HttpServer::Reply {
    if (request.method != "POST") return {405, "only POST"};
    return {200, answer(request.path, request.body), "application/json"};
  };
}

}  // namespace muster::serve
