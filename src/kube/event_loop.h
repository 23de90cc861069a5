#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "base/hash_map.h"
#include "base/time.h"

namespace muster::kube {

// Runs timers and socket callbacks on one thread. An exception from a callback leaves through the call that runs the
// loop. Callbacks must not run the loop themselves, so they make no blocking calls.
class EventLoop {
 public:
  using Task = std::function<void()>;
  // Due time on the steady clock, and a serial number.
  using Timer = std::pair<Time, uint64_t>;

  EventLoop();
  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;
  ~EventLoop();

  // With no delay, the task runs once the sockets that are ready now have been read: the place to act on a batch.
  Timer after(Duration delay, Task task);
  // Harmless for a timer that has fired, or an empty one.
  void cancel(const Timer& timer) { timers_.erase(timer); }
  // The one call that other threads may make.
  void post(Task task);

  // Until stop() or a stop signal (base/signals.h).
  void run();
  void stop() { stopped_ = true; }
  // Asks `done` after each turn. False if the timeout came first. Throws Interrupted on a stop signal.
  bool runUntil(const std::function<bool()>& done, Duration timeout = kNever);
  void runFor(Duration duration);

  // With nothing to do, the loop ignores its sockets for this long, so that it wakes to a batch and not to each event.
  // Timers are not delayed.
  void setBatchWindow(Duration window) { batchWindow_ = window; }

  // Events are epoll's.
  void watchDescriptor(int descriptor, uint32_t events, std::function<void(uint32_t events)> onReady);
  void forgetDescriptor(int descriptor);

 private:
  void turn(Time deadline);
  void runPosted();

  int epoll_;
  int wakeup_;
  bool stopped_ = false;
  bool turning_ = false;
  Duration batchWindow_ = 0;
  uint64_t lastTimer_ = 0;
  std::map<Timer, Task> timers_;
  HashMap<int, std::function<void(uint32_t)>> descriptors_;
  std::mutex postedMutex_;
  std::vector<Task> posted_;
};

}  // namespace muster::kube
