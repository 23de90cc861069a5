#include "proxy.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/error.h"

namespace muster::test {
namespace {

std::string headerIn(std::string_view head, const std::string& name) {
  const size_t at = head.find("\r\n" + name + ": ");
  if (at == std::string_view::npos) return "";
  head.remove_prefix(at + name.size() + 4);
  return std::string(head.substr(0, head.find('\r')));
}

std::string injectedStatus(int code) {
  return fmt::format(R"({{"kind": "Status", "code": {0}, "message": "injected {0}"}})", code);
}

}  // namespace

Proxy::Proxy(const kube::Config& upstream)
    : upstream_(loop_, upstream), listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (bind(listener_, generic, size) != 0 || ::listen(listener_, 1024) != 0) fail("cannot listen on loopback");
  getsockname(listener_, generic, &size);
  port_ = ntohs(address.sin_port);
  loop_.watchDescriptor(listener_, EPOLLIN, [this](uint32_t) { accept(); });
  thread_ = std::thread([this] { loop_.run(); });
}

Proxy::~Proxy() {
  loop_.post([this] { loop_.stop(); });
  thread_.join();
  while (!connections_.empty()) hangUp(connections_.begin()->first);
  close(listener_);
}

std::string Proxy::url(const std::string& client) const { return fmt::format("http://127.0.0.1:{}/{}", port_, client); }

void Proxy::setRule(Rule rule) {
  const std::lock_guard lock(ruleMutex_);
  rule_ = std::move(rule);
}

void Proxy::releaseHeld() {
  loop_.post([this] {
    for (auto& [id, request] : std::exchange(held_, {})) forward(id, std::move(request), Treatment::Pass);
  });
}

void Proxy::cutWatches() {
  loop_.post([this] {
    std::vector<Id> watching;
    for (const auto& [id, connection] : connections_) {
      if (connection.watch != nullptr) watching.push_back(id);
    }
    for (const Id id : watching) hangUp(id);
  });
}

void Proxy::stallWatches(const std::string& client) {
  loop_.post([this, client] {
    for (auto& [id, connection] : connections_) connection.stalled |= connection.watch && connection.client == client;
  });
}

void Proxy::accept() {
  const int socket = accept4(listener_, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
  if (socket < 0) return;
  const int on = 1;
  setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  connections_[++lastId_].socket = socket;
  listen(lastId_);
}

void Proxy::listen(Id id) {
  const Connection& connection = connections_.at(id);
  loop_.watchDescriptor(connection.socket, connection.unsent.empty() ? EPOLLIN : EPOLLIN | EPOLLOUT,
                        [this, id](uint32_t events) { events == EPOLLOUT ? write(id, "") : read(id); });
}

void Proxy::read(Id id) {
  Connection& connection = connections_.at(id);
  std::array<char, 16384> chunk{};
  const ssize_t size = recv(connection.socket, chunk.data(), chunk.size(), 0);
  if (size < 0 && errno == EAGAIN) return;
  if (size <= 0) return hangUp(id);
  const std::string& text = connection.received.append(chunk.data(), size);
  const size_t headEnd = text.find("\r\n\r\n");
  if (headEnd == std::string::npos) return;
  const std::string head = text.substr(0, headEnd + 2);
  if (text.size() < headEnd + 4 + std::stoul("0" + headerIn(head, "Content-Length"))) return;

  // METHOD /client/path HTTP/1.1
  static constexpr std::array<std::string_view, 5> kMethods{"GET", "POST", "PUT", "PATCH", "DELETE"};
  const size_t space = head.find(' ');
  const size_t slash = head.find('/', space + 2);
  connection.client = head.substr(space + 2, slash - space - 2);
  kube::Request request{
      .method = static_cast<kube::Method>(std::ranges::find(kMethods, head.substr(0, space)) - kMethods.begin()),
      .path = head.substr(slash, head.find(' ', slash) - slash),
      .body = text.substr(headEnd + 4),
      .contentType = *mediaTypes_.insert(headerIn(head, "Content-Type")).first,
      .accept = *mediaTypes_.insert(headerIn(head, "Accept")).first};
  connection.received.clear();
  treat(id, std::move(request));
}

void Proxy::treat(Id id, kube::Request request) {
  Treatment treatment = Treatment::Pass;
  if (const std::lock_guard lock(ruleMutex_); rule_) treatment = rule_(connections_.at(id).client, request);
  if (treatment == Treatment::Throttle) return reply(id, 429, injectedStatus(429));
  if (treatment == Treatment::FailEarly) return reply(id, 500, injectedStatus(500));
  if (treatment == Treatment::Expire) return reply(id, 410, injectedStatus(410));
  if (treatment == Treatment::Forbid) return reply(id, 403, injectedStatus(403));
  if (treatment == Treatment::Hold) {
    held_.emplace_back(id, std::move(request));
    return;
  }
  isWatch(request) ? stream(id, std::move(request)) : forward(id, std::move(request), treatment);
}

void Proxy::forward(Id id, kube::Request request, Treatment treatment) {
  upstream_.start(std::move(request), [this, id, treatment](const kube::Transport::Result& result) {
    if (treatment == Treatment::LoseReply || result.response.status == 0) return hangUp(id);
    if (treatment == Treatment::FailLate) return reply(id, 500, injectedStatus(500));
    reply(id, result.response.status, result.response.body);
  });
}

void Proxy::stream(Id id, kube::Request request) {
  const auto onData = [this, id](std::string& received) {
    Connection& connection = connections_.at(id);
    std::string bytes = std::exchange(received, "");
    if (connection.stalled) return;
    if (!std::exchange(connection.streaming, true)) bytes.insert(0, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n");
    // Not from here, since a failed write would end the exchange whose callback this is.
    loop_.after(0, [this, id, bytes] { write(id, bytes); });
  };
  const auto onEnd = [this, id](const kube::Transport::Result& result) {
    Connection& connection = connections_.at(id);
    connection.watch = nullptr;
    if (!connection.streaming && result.response.status > 0)
      return reply(id, result.response.status, result.response.body);
    loop_.after(0, [this, id] {
      if (connections_.contains(id)) connections_.at(id).closing = true;
      write(id, "");
    });
  };
  request.timeout = kNever;
  connections_.at(id).watch = upstream_.start(std::move(request), onEnd, onData);
}

void Proxy::reply(Id id, int status, std::string_view body) {
  write(id, fmt::format("HTTP/1.1 {} -\r\nContent-Length: {}\r\n{}\r\n{}", status, body.size(),
                        status == 429 ? "Retry-After: 1\r\n" : "", body));
}

// A paused client reads nothing, so this must not block.
void Proxy::write(Id id, std::string_view bytes) {
  if (!connections_.contains(id)) return;
  Connection& connection = connections_.at(id);
  connection.unsent += bytes;
  const ssize_t sent = send(connection.socket, connection.unsent.data(), connection.unsent.size(), MSG_NOSIGNAL);
  if (sent < 0 && errno != EAGAIN) return hangUp(id);
  connection.unsent.erase(0, std::max<ssize_t>(sent, 0));
  connection.closing&& connection.unsent.empty() ? hangUp(id) : listen(id);
}

void Proxy::hangUp(Id id) {
  const auto found = connections_.find(id);
  if (found == connections_.end()) return;
  upstream_.cancel(found->second.watch);
  loop_.forgetDescriptor(found->second.socket);
  close(found->second.socket);
  connections_.erase(found);
}

}  // namespace muster::test
