#include "fleet/kubelet_server.h"

#include <curl/curl.h>
#include <pty.h>
#include <sys/wait.h>

#include <algorithm>
#include <boost/asio/as_tuple.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/ssl.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/websocket/ssl.hpp>
#include <boost/beast/websocket/stream.hpp>
#include <csignal>
#include <map>
#include <ranges>

#include "base/certificates.h"
#include "base/error.h"
#include "base/listener.h"
#include "base/spawn.h"
#include "dialect/core/fields.h"
#include "fleet/fake_container.h"
#include "kube/client.h"
#include "manifest/json.h"

namespace muster::fleet {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
namespace websocket = boost::beast::websocket;
using asio::ip::tcp;
using manifest::Value;
using Coroutine = asio::awaitable<void>;

// Gives the error back, where use_awaitable throws it.
constexpr auto kQuietly = asio::as_tuple(asio::use_awaitable);

// The first byte of each message, in k8s.io/apimachinery's remotecommand protocol.
enum Channel : unsigned char { Input, Output, Errors, Verdict, Resize, Close = 255 };

struct KubeletTarget {
  // The endpoint, namespace, pod and container.
  std::vector<std::string> path;
  std::multimap<std::string, std::string> query;

  std::string parameter(const std::string& name) const { return query.contains(name) ? query.find(name)->second : ""; }
  bool asks(const std::string& name) const { return parameter(name) == "1" || parameter(name) == "true"; }
};

std::string queryText(std::string encoded) {
  std::ranges::replace(encoded, '+', ' ');
  int size = 0;
  const std::unique_ptr<char, void (*)(void*)> text(curl_easy_unescape(nullptr, encoded.c_str(), 0, &size), curl_free);
  return {text.get(), static_cast<size_t>(size)};
}

KubeletTarget parseTarget(std::string_view text) {
  KubeletTarget target;
  const std::string_view path = text.substr(0, text.find('?'));
  for (const auto part : std::views::split(path, '/')) {
    if (!part.empty()) target.path.emplace_back(part.begin(), part.end());
  }
  for (const auto part : std::views::split(text.substr(std::min(path.size() + 1, text.size())), '&')) {
    const std::string_view pair(part.begin(), part.end());
    target.query.emplace(pair.substr(0, pair.find('=')), queryText(std::string(pair.substr(pair.find('=') + 1))));
  }
  return target;
}

Value verdictOf(int exitCode) {
  if (exitCode == 0) return Value::object({{"status", "Success"}});
  const Value cause = Value::object({{"reason", "ExitCode"}, {"message", std::to_string(exitCode)}});
  return Value::object({{"status", "Failure"},
                        {"reason", "NonZeroExitCode"},
                        {"details", Value::object({{"causes", Value::array({cause})}})}});
}

// One connection, which carries one request.
class KubeletSession : public std::enable_shared_from_this<KubeletSession> {
 public:
  KubeletSession(tcp::socket socket, asio::ssl::context& tls, kube::Client& client)
      : client_(client), executor_(socket.get_executor()), socket_(std::move(socket), tls) {}

  void start(Coroutine work) {
    asio::co_spawn(executor_, std::move(work), [self = shared_from_this()](const std::exception_ptr& failure) {
      if (failure) self->hangUp();
    });
  }

  Coroutine serve() {
    turn_.expires_after(std::chrono::seconds(30));
    turn_.async_wait([self = shared_from_this()](boost::system::error_code cancelled) {
      if (!cancelled) self->hangUp();
    });
    co_await stream().async_handshake(asio::ssl::stream_base::server, asio::use_awaitable);
    http::request_parser<http::empty_body> parser;
    // The command is in the URL.
    parser.header_limit(1 << 20);
    co_await http::async_read(stream(), buffer_, parser, asio::use_awaitable);
    turn_.expires_at(asio::steady_timer::time_point::max());
    request_ = parser.release();
    target_ = parseTarget(request_.target());

    const std::string endpoint = target_.path.size() == 4 ? target_.path[0] : "";
    const bool isExec = endpoint == "exec" && websocket::is_upgrade(request_);
    std::optional<FakeContainer> container;
    std::string refusal;
    try {
      if (!isExec && endpoint != "containerLogs") fail("a fake node serves only logs, and exec over WebSocket");
      if (target_.asks("previous")) fail("a fake container never restarts, so it has no previous log");
      container = findContainer();
      if (isExec && !container->running()) fail("the container {} has ended", target_.path[3]);
    } catch (const Error& error) {
      refusal = error.what();
    }
    Coroutine answer = !refusal.empty()
                           ? sendText("HTTP/1.0 400 Bad Request\r\nContent-Type: text/plain\r\n\r\n" + refusal)
                       : isExec ? execute(*container)
                                : sendLog(*container);
    co_await std::move(answer);
    if (!isExec || !refusal.empty()) co_await stream().async_shutdown(kQuietly);
  }

 private:
  asio::ssl::stream<tcp::socket>& stream() { return socket_.next_layer(); }
  FakeContainer findContainer() {
    return {client_.get(kube::resources::pods().path(target_.path[1], target_.path[2])), target_.path[3]};
  }

  void hangUp() {
    if (child_ > 0) kill(-child_, SIGHUP);
    turn_.cancel();
    boost::system::error_code ignored;
    static_cast<void>(stream().next_layer().close(ignored));  // NOLINT(bugprone-unused-return-value)
  }

  Coroutine pause(int milliseconds) {
    asio::steady_timer timer(executor_, std::chrono::milliseconds(milliseconds));
    co_await timer.async_wait(asio::use_awaitable);
  }

  Coroutine sendText(std::string text) {
    co_await asio::async_write(stream(), asio::buffer(text), asio::use_awaitable);
  }

  Coroutine sendLog(FakeContainer container) {
    co_await sendText("HTTP/1.0 200 OK\r\nContent-Type: text/plain\r\n\r\n");
    std::vector<std::string> lines = container.log(target_.asks("timestamps"));
    const size_t tail = dialect::parseInteger(target_.parameter("tailLines")).value_or(-1);
    for (size_t next = lines.size() - std::min(tail, lines.size());;
         lines = container.log(target_.asks("timestamps"))) {
      while (next < lines.size()) co_await sendText(lines[next++]);
      // A reader that leaves sends TLS's goodbye.
      if (!target_.asks("follow") || !container.running() || stream().next_layer().available() > 0) break;
      co_await pause(500);
      try {
        container = findContainer();
      } catch (const Error&) {
        break;
      }
    }
  }

  Coroutine send(Channel channel, std::string bytes) {
    while (sending_) co_await turn_.async_wait(kQuietly);
    sending_ = true;
    bytes.insert(0, 1, static_cast<char>(channel));
    const auto result = co_await socket_.async_write(asio::buffer(bytes), kQuietly);
    sending_ = false;
    turn_.cancel();
    if (std::get<0>(result)) hangUp();
  }

  Coroutine relayOutput(Channel channel, int descriptor) {
    asio::posix::stream_descriptor source(executor_, descriptor);
    std::string chunk(1 << 15, '\0');
    const bool wanted = target_.asks(channel == Output ? "output" : "error");
    while (true) {
      const auto result = co_await source.async_read_some(asio::buffer(chunk), kQuietly);
      if (std::get<0>(result)) break;
      if (wanted) co_await send(channel, chunk.substr(0, std::get<1>(result)));
    }
    --relays_;
  }

  Coroutine relayInput(int descriptor) {
    asio::posix::stream_descriptor sink(executor_, descriptor);
    if (!target_.asks("input")) sink.close();
    for (buffer_.clear();; buffer_.clear()) {
      co_await socket_.async_read(buffer_, asio::use_awaitable);
      const std::string_view message(static_cast<const char*>(buffer_.data().data()), buffer_.size());
      if (message.empty() || !sink.is_open()) continue;
      const auto channel = static_cast<Channel>(message[0]);
      if (channel == Input) co_await asio::async_write(sink, buffer_.data() + 1, kQuietly);
      if (channel == Close && message.ends_with('\0')) sink.close();
      if (channel == Resize) resize(descriptor, manifest::parseJson(message.substr(1)));
    }
  }

  static void resize(int terminal, const Value& size) {
    const winsize window{static_cast<uint16_t>(size["Height"].integer()),
                         static_cast<uint16_t>(size["Width"].integer())};
    ioctl(terminal, TIOCSWINSZ, &window);
  }

  void startCommand(const FakeContainer& container) {
    std::vector<std::string> command;
    for (const auto& [name, value] : target_.query) {
      if (name == "command") command.push_back(value);
    }
    if (command.empty()) fail("there is no command");
    const auto launch = [&](int input, int output, int errors) {
      child_ = spawn(command, {{input, output, errors}, container.environment(), true, true, container.hostname()});
    };
    const auto relay = [&](Channel channel, const OwnedDescriptor& end) {
      if (channel != Input) ++relays_;
      start(channel == Input ? relayInput(dup(end.get())) : relayOutput(channel, dup(end.get())));
    };
    if (target_.asks("tty")) {
      std::array<int, 2> ends{};
      if (openpty(ends.data(), &ends[1], nullptr, nullptr, nullptr) != 0) fail("there is no free terminal");
      const Pipe terminal{OwnedDescriptor(ends[0]), OwnedDescriptor(ends[1])};
      launch(ends[1], ends[1], ends[1]);
      for (const Channel channel : {Input, Output}) relay(channel, terminal.reader);
    } else {
      const std::array pipes{makePipe(), makePipe(), makePipe()};
      launch(pipes[Input].reader.get(), pipes[Output].writer.get(), pipes[Errors].writer.get());
      relay(Input, pipes[Input].writer);
      for (const Channel channel : {Output, Errors}) relay(channel, pipes[channel].reader);
    }
  }

  Coroutine execute(FakeContainer container) {
    const bool newest = std::string_view(request_[http::field::sec_websocket_protocol]).contains("v5.channel.k8s.io");
    socket_.set_option(websocket::stream_base::decorator([newest](websocket::response_type& response) {
      response.set(http::field::sec_websocket_protocol, newest ? "v5.channel.k8s.io" : "v4.channel.k8s.io");
    }));
    socket_.binary(true);
    socket_.auto_fragment(false);
    co_await socket_.async_accept(request_, asio::use_awaitable);
    Value verdict;
    try {
      startCommand(container);
    } catch (const Error& error) {
      verdict = Value::object({{"status", "Failure"}, {"message", error.what()}});
    }
    int status = 0;
    while (child_ > 0 && (relays_ > 0 || waitpid(child_, &status, WNOHANG) == 0)) co_await pause(10);
    if (std::exchange(child_, 0) > 0) verdict = verdictOf(exitCodeOf(status));
    co_await send(Verdict, manifest::toJson(verdict));
    co_await socket_.async_close(websocket::close_code::normal, kQuietly);
  }

  kube::Client& client_;
  asio::any_io_executor executor_;
  websocket::stream<asio::ssl::stream<tcp::socket>, false> socket_;
  boost::beast::flat_buffer buffer_;
  http::request<http::empty_body> request_;
  KubeletTarget target_;
  // First the deadline for the request, then what senders wait on: a WebSocket takes one write at a time.
  asio::steady_timer turn_{executor_};
  bool sending_ = false;
  int child_ = 0;
  int relays_ = 0;
};

}  // namespace

class KubeletServer::Parts {
 public:
  Parts(const kube::Config& cluster, const std::string& clientCertificate) : client_(loop_, cluster) {
    const std::unique_ptr<BIO, int (*)(BIO*)> text(BIO_new_mem_buf(clientCertificate.c_str(), -1), BIO_free);
    trusted_.reset(PEM_read_bio_X509(text.get(), nullptr, nullptr, nullptr));
    if (!trusted_) refuse("this is not a certificate in PEM");
    // An API server checks a kubelet's certificate only when it is given an authority for that.
    const Certificate own = issueCertificate(makeAuthority("muster-fleet-ca"), {"muster-fleet", "", {"127.0.0.1"}});
    tls_.use_certificate_chain(asio::buffer(own.certificate));
    tls_.use_private_key(asio::buffer(own.key), asio::ssl::context::pem);
    tls_.set_verify_mode(asio::ssl::verify_peer | asio::ssl::verify_fail_if_no_peer_cert);
    SSL_CTX_set_min_proto_version(tls_.native_handle(), TLS1_3_VERSION);
    SSL_CTX_set_num_tickets(tls_.native_handle(), 0);
    const auto isTrusted = [](X509_STORE_CTX* offered, void* trusted) {
      return X509_cmp(X509_STORE_CTX_get0_cert(offered), static_cast<X509*>(trusted)) == 0 ? 1 : 0;
    };
    SSL_CTX_set_cert_verify_callback(tls_.native_handle(), isTrusted, trusted_.get());
    // A command may close its input. Unlike SIG_IGN, a handler does not pass on to it.
    std::signal(SIGPIPE, [](int /*number*/) {});
    listener_.emplace(asio::ip::address_v4::loopback(), 0, [this](tcp::socket socket) {
      const auto session = std::make_shared<KubeletSession>(std::move(socket), tls_, client_);
      session->start(session->serve());
    });
  }

  int port() const { return listener_->port(); }

 private:
  kube::EventLoop loop_;
  kube::Client client_;
  std::unique_ptr<X509, void (*)(X509*)> trusted_{nullptr, X509_free};
  asio::ssl::context tls_{asio::ssl::context::tls_server};
  std::optional<Listener> listener_;
};

KubeletServer::KubeletServer(const kube::Config& cluster, const std::string& clientCertificate)
    : parts_(std::make_unique<Parts>(cluster, clientCertificate)) {}

KubeletServer::~KubeletServer() = default;

int KubeletServer::port() const { return parts_->port(); }

}  // namespace muster::fleet
