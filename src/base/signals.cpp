#include "base/signals.h"

#include <sys/eventfd.h>

#include <atomic>
#include <cerrno>
#include <csignal>

namespace muster {
namespace {

// This is 0 until a stop is requested.
std::atomic<int> signalToStop = 0;

void onStopSignal(int number) {
  const int savedErrno = errno;
  if (signalToStop.exchange(number) != 0) {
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

bool stopRequested() { return signalToStop != 0; }

int stopSignal() { return signalToStop; }

void clearStopRequest() {
  eventfd_t ignored = 0;
  eventfd_read(stopDescriptor(), &ignored);
  signalToStop = 0;
}

int stopDescriptor() {
  static const int kDescriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  return kDescriptor;
}

}  // namespace muster
