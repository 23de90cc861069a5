#include "kube/event_loop.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "base/signals.h"

namespace muster::kube {

EventLoop::EventLoop() : epoll_(epoll_create1(EPOLL_CLOEXEC)), wakeup_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (epoll_ < 0 || wakeup_ < 0) fail("cannot make an event loop: {}", std::strerror(errno));
  watchDescriptor(wakeup_, EPOLLIN, [this](uint32_t) { runPosted(); });
  watchDescriptor(stopDescriptor(), EPOLLIN | EPOLLET, [](uint32_t) {});
}

EventLoop::~EventLoop() {
  close(wakeup_);
  close(epoll_);
}

EventLoop::Timer EventLoop::after(Duration delay, Task task) {
  const Timer timer{steadyClock() + std::clamp<Duration>(delay, 0, kNever), ++lastTimer_};
  timers_.emplace(timer, std::move(task));
  return timer;
}

void EventLoop::post(Task task) {
  const std::lock_guard lock(postedMutex_);
  posted_.push_back(std::move(task));
  eventfd_write(wakeup_, 1);
}

void EventLoop::runPosted() {
  const std::lock_guard lock(postedMutex_);
  eventfd_t ignored = 0;
  eventfd_read(wakeup_, &ignored);
  for (Task& task : posted_) after(0, std::move(task));
  posted_.clear();
}

void EventLoop::run() {
  while (!stopped_ && !stopRequested()) turn(kNever);
  stopped_ = false;
}

bool EventLoop::runUntil(const std::function<bool()>& done, Duration timeout) {
  const Time deadline = steadyClock() + timeout;
  while (!done()) {
    if (stopRequested()) throw Interrupted();
    if (steadyClock() >= deadline) return false;
    turn(deadline);
  }
  return true;
}

void EventLoop::runFor(Duration duration) {
  runUntil([] { return false; }, duration);
}

void EventLoop::watchDescriptor(int descriptor, uint32_t events, std::function<void(uint32_t)> onReady) {
  const bool isNew = descriptors_.insert_or_assign(descriptor, std::move(onReady)).second;
  epoll_event event{.events = events, .data = {.fd = descriptor}};
  epoll_ctl(epoll_, isNew ? EPOLL_CTL_ADD : EPOLL_CTL_MOD, descriptor, &event);
}

void EventLoop::forgetDescriptor(int descriptor) {
  if (descriptors_.erase(descriptor) > 0) epoll_ctl(epoll_, EPOLL_CTL_DEL, descriptor, nullptr);
}

void EventLoop::turn(Time deadline) {
  if (turning_) throw std::logic_error("a blocking call was made from a callback of the event loop");
  turning_ = true;
  const std::unique_ptr<bool, void (*)(bool*)> turnEnds(&turning_, [](bool* turning) { *turning = false; });

  if (!timers_.empty()) deadline = std::min(deadline, timers_.begin()->first.first);
  std::array<epoll_event, 512> ready;
  const auto timeLeft = [&](Duration most) {
    return static_cast<int>(std::clamp<Duration>(deadline - steadyClock(), 0, most));
  };
  int count = epoll_wait(epoll_, ready.data(), ready.size(), timeLeft(batchWindow_ > 0 ? 0 : kHour));
  if (count == 0 && batchWindow_ > 0 && timeLeft(1) > 0) {
    poll(nullptr, 0, timeLeft(batchWindow_));
    count = epoll_wait(epoll_, ready.data(), ready.size(), timeLeft(kHour));
  }
  for (int i = 0; i < count; ++i) {
    const int descriptor = ready[i].data.fd;
    const auto found = descriptors_.find(descriptor);
    if (found == descriptors_.end()) continue;
    // A copy, since the callback may change the table.
    const auto onReady = found->second;
    onReady(ready[i].events);
  }

  // Timers set from here on wait for the next turn, so a task that repeats itself cannot starve the sockets.
  const Timer last{steadyClock(), lastTimer_};
  while (!timers_.empty() && timers_.begin()->first <= last) timers_.extract(timers_.begin()).mapped()();
}

}  // namespace muster::kube
