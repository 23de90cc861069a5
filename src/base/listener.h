#pragma once

#include <fcntl.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ip/v6_only.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <functional>
#include <optional>
#include <thread>

namespace muster {

// Accepts TCP connections, and runs their handlers on a thread of its own. Declare it after all that they use.
// It is inline because Asio is slow to compile, and its users include that already.
class Listener {
 public:
  using Socket = boost::asio::ip::tcp::socket;
  using Address = boost::asio::ip::address;

  // Without an address it listens on every interface, in both IP families where the machine has both. Port 0 takes
  // any. Throws boost::system::system_error.
  Listener(const std::optional<Address>& address, uint16_t port, std::function<void(Socket)> onConnection)
      : onConnection_(std::move(onConnection)) {
    const Address bound = open(address);
    // Programs that this process starts must not keep the port.
    fcntl(acceptor_.native_handle(), F_SETFD, FD_CLOEXEC);
    acceptor_.set_option(boost::asio::socket_base::reuse_address(true));
    acceptor_.bind({bound, port});
    acceptor_.listen();
    port_ = acceptor_.local_endpoint().port();
    accept();
    thread_ = std::thread([this] { context_.run(); });
  }
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener() {
    context_.stop();
    thread_.join();
  }

  int port() const { return port_; }
  // Runs the work on the listener's thread.
  void post(std::function<void()> work) { boost::asio::post(context_, std::move(work)); }

 private:
  // Returns the address to bind.
  Address open(const std::optional<Address>& address) {
    namespace ip = boost::asio::ip;
    if (address) {
      acceptor_.open(ip::tcp::endpoint(*address, 0).protocol());
      return *address;
    }
    if (boost::system::error_code noIpv6; acceptor_.open(ip::tcp::v6(), noIpv6)) {
      acceptor_.open(ip::tcp::v4());
      return ip::address_v4::any();
    }
    acceptor_.set_option(ip::v6_only(false));
    return ip::address_v6::any();
  }

  void accept() {
    acceptor_.async_accept([this](boost::system::error_code error, Socket socket) {
      if (error) {
        // The process is most likely out of descriptors, and trying again at once would spin.
        pause_.expires_after(std::chrono::milliseconds(100));
        return pause_.async_wait([this](boost::system::error_code /*cancelled*/) { accept(); });
      }
      if (!socket.set_option(boost::asio::ip::tcp::no_delay(true), error)) onConnection_(std::move(socket));
      accept();
    });
  }

  std::function<void(Socket)> onConnection_;
  boost::asio::io_context context_;
  boost::asio::ip::tcp::acceptor acceptor_{context_};
  boost::asio::steady_timer pause_{context_};
  int port_ = 0;
  std::thread thread_;
};

}  // namespace muster
