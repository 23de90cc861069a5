#include "serve/election/presence.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>

#include "base/certificates.h"
#include "base/error.h"
#include "base/process.h"

namespace muster::serve {
namespace {

// A socket, or -1 if the name is taken or cannot be had.
int holdName(std::string_view identity) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::string name = fmt::format("muster{}", identity.substr(identity.rfind('_')));
  name.copy(&address.sun_path[1], sizeof address.sun_path - 1);
  const int held = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (held < 0 || bind(held, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0) return held;
  close(held);
  return -1;
}

}  // namespace

Presence::Presence() {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  const std::string random = randomHex(8);
  // A process's birth begins with the id of the machine's boot.
  constexpr size_t kBootIdLength = 36;
  const std::optional<Process> self = Process::find(getpid());
  struct stat network{};
  if (self && stat("/proc/self/ns/net", &network) == 0) socket_ = holdName("_" + random);
  if (socket_ >= 0)
    place_ = fmt::format("{}_{}-{}_", host.data(), self->birth().substr(0, kBootIdLength), network.st_ino);
  identity_ = socket_ >= 0 ? place_ + random : fmt::format("{}_{}", host.data(), random);
}

Presence::~Presence() {
  if (socket_ >= 0) close(socket_);
}

bool Presence::hasEnded(std::string_view other) const {
  if (place_.empty() || !other.starts_with(place_)) return false;
  const int held = holdName(other);
  return held >= 0 && close(held) == 0;
}

}  // namespace muster::serve
