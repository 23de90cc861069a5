#pragma once

#include <string>
#include <string_view>

namespace muster::launch {

// Joins the replies to several requests for one container's log, each asked for with timestamps, into one text in which
// no line comes twice.
class LogJoiner {
 public:
  explicit LogJoiner(bool keepTimestamps) : keepTimestamps_(keepTimestamps) {}

  // Call it before each request. It returns the time to ask from, which is empty until a line has come.
  std::string begin();
  // Takes what it can use off the front of the bytes, and returns the text that is new.
  std::string take(std::string& received);

 private:
  bool isRepeat(std::string_view timestamp);

  bool keepTimestamps_;
  int requests_ = 0;
  // The latest timestamp so far, and how many lines have had it.
  std::string latest_;
  int linesAtLatest_ = 0;
  // A reply begins with lines that have come before. So many of those at `latest_` are still to come.
  int repeatsDue_ = 0;
  bool atLineStart_ = true;
  bool skippingLine_ = false;
};

}  // namespace muster::launch
