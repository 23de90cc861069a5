#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <thread>

#include "base/time.h"

namespace muster::serve {

// This posts JSON on a thread of its own, one request at a time and in order. It has none of the cluster's credentials,
// and follows no redirect.
class Courier {
 public:
  struct Limits {
    size_t mostWaiting = 1000;
    int tries = 3;
    Duration timeout = 10 * kSecond;
    // Each later pause is four times the one before.
    Duration firstPause = kSecond;
  };
  struct Parcel {
    std::string url;
    std::string body;
    // This runs on the courier's thread after the last try. The problem has no part of the URL.
    std::function<void(const std::string& problem)> onFailure;
  };

  explicit Courier(const Limits& limits);
  Courier(const Courier&) = delete;
  Courier& operator=(const Courier&) = delete;
  // This drops what has not been delivered.
  ~Courier();

  // This returns false if too many wait already.
  bool send(Parcel parcel);
  bool idle() const { return unfinished_ == 0; }

 private:
  struct Answer {
    // This is empty on success.
    std::string problem;
    bool worthRetrying = false;
  };

  void run();
  void deliver(const Parcel& parcel);
  Answer post(const Parcel& parcel);

  const Limits limits_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Parcel> waiting_;
  std::atomic<size_t> unfinished_ = 0;
  std::atomic<bool> stopping_ = false;
  std::thread thread_{[this] { run(); }};
};

}  // namespace muster::serve
