#include "kube/scripted_server.h"

#include <netinet/in.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "base/error.h"

namespace muster::test {

ScriptedServer::ScriptedServer(kube::EventLoop& loop) : loop_(loop), listener_(socket(AF_INET, SOCK_STREAM, 0)) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (bind(listener_, generic, size) != 0 || listen(listener_, 64) != 0) fail("cannot listen on loopback");
  getsockname(listener_, generic, &size);
  port_ = ntohs(address.sin_port);
  loop_.watchDescriptor(listener_, EPOLLIN, [this](uint32_t) {
    const int socket = accept(listener_, nullptr, nullptr);
    ++accepted_;
    received_[socket] = "";
    loop_.watchDescriptor(socket, EPOLLIN, [this, socket](uint32_t) { read(socket); });
  });
}

ScriptedServer::~ScriptedServer() {
  while (!received_.empty()) hangUp({received_.begin()->first});
  hangUp({listener_});
}

kube::Config ScriptedServer::config() const { return {.server = fmt::format("http://127.0.0.1:{}", port_)}; }

void ScriptedServer::read(int socket) {
  std::array<char, 4096> chunk{};
  const ssize_t size = recv(socket, chunk.data(), chunk.size(), 0);
  if (size <= 0) return hangUp({socket});
  std::string& text = received_[socket].append(chunk.data(), size);
  const size_t headEnd = text.find("\r\n\r\n");
  const size_t length = text.find("Content-Length: ");
  if (headEnd == std::string::npos) return;
  if (length != std::string::npos && text.size() < headEnd + 4 + std::stoul(text.substr(length + 16))) return;
  calls_.push_back({socket, text.substr(0, text.find(" HTTP/")), text});
  text.clear();
}

ScriptedServer::Call ScriptedServer::next() {
  if (!loop_.runUntil([this] { return !calls_.empty(); }, 20 * kSecond)) fail("the expected request never came");
  Call call = calls_.front();
  calls_.erase(calls_.begin());
  return call;
}

void ScriptedServer::reply(const Call& call, int status, const std::string& body, const std::string& headers) {
  write(call, fmt::format("HTTP/1.1 {} -\r\nContent-Length: {}\r\n{}\r\n{}", status, body.size(), headers, body));
}

void ScriptedServer::beginStream(const Call& call) { write(call, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n"); }

void ScriptedServer::write(const Call& call, std::string_view bytes) {
  send(call.socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

void ScriptedServer::hangUp(const Call& call) {
  loop_.forgetDescriptor(call.socket);
  received_.erase(call.socket);
  close(call.socket);
}

}  // namespace muster::test
