#pragma once

#include <fcntl.h>

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ip/v6_only.hpp>
#include <optional>

namespace muster::serve {

// Without an address it listens on every interface, in both IP families where the machine has both. Throws
// boost::system::system_error. It is inline because Asio is slow to compile, and its callers include that already.
inline void listenOn(boost::asio::ip::tcp::acceptor& acceptor, std::optional<boost::asio::ip::address> address,
                     uint16_t port) {
  namespace ip = boost::asio::ip;
  boost::system::error_code noIpv6;
  if (address) {
    acceptor.open(ip::tcp::endpoint(*address, port).protocol());
  } else if (acceptor.open(ip::tcp::v6(), noIpv6)) {
    address = ip::address_v4::any();
    acceptor.open(ip::tcp::v4());
  } else {
    address = ip::address_v6::any();
    acceptor.set_option(ip::v6_only(false));
  }
  // Programs that this process starts must not keep the port.
  fcntl(acceptor.native_handle(), F_SETFD, FD_CLOEXEC);
  acceptor.set_option(ip::tcp::acceptor::reuse_address(true));
  acceptor.bind({*address, port});
  acceptor.listen();
}

}  // namespace muster::serve
