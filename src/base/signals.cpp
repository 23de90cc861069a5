#include "base/signals.h"

#include <sys/eventfd.h>

#include <atomic>
#include <cerrno>
#include <csignal>

namespace muster {
namespace {

std::atomic<bool> stopWasRequested = false;

void onStopSignal(int number) {
  const int savedErrno = errno;
  if (stopWasRequested.exchange(true)) {
    std::signal(number, SIG_DFL);
    std::raise(number);
  }
  eventfd_write(stopDescriptor(), 1);
  errno = savedErrno;
}

}  // namespace

void catchStopSignals() {
  // The handler must find the descriptor already made.
  stopDescriptor();
  struct sigaction action{};
  action.sa_handler = onStopSignal;
  action.sa_flags = SA_RESTART;
  sigaction(SIGTERM, &action, nullptr);
  sigaction(SIGINT, &action, nullptr);
}

bool stopRequested() { return stopWasRequested; }

void clearStopRequest() {
  eventfd_t ignored = 0;
  eventfd_read(stopDescriptor(), &ignored);
  stopWasRequested = false;
}

int stopDescriptor() {
  static const int kDescriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  return kDescriptor;
}

}  // namespace muster
