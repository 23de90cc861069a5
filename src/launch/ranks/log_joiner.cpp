#include "launch/ranks/log_joiner.h"

#include "base/time.h"

namespace muster::launch {

std::string LogJoiner::begin() {
  ++requests_;
  repeatsDue_ = linesAtLatest_;
  atLineStart_ = true;
  // The API takes whole seconds.
  return latest_.empty() ? "" : formatTimestamp(parseTimestamp(latest_).value_or(0) / kSecond * kSecond);
}

std::string LogJoiner::take(std::string& received) {
  std::string text;
  std::string_view rest = received;
  while (!rest.empty()) {
    if (atLineStart_) {
      const size_t blank = rest.find_first_of(" \n");
      if (blank == std::string_view::npos) break;
      const std::string_view word = rest.substr(0, blank);
      // The kubelet's own complaints have no timestamp, and it makes them again for each request.
      const bool stamped = rest[blank] == ' ' && parseTimestamp(word).has_value();
      skippingLine_ = stamped ? isRepeat(word) : requests_ > 1;
      if (stamped && !keepTimestamps_) rest.remove_prefix(blank + 1);
    }
    const size_t lineEnd = rest.find('\n');
    atLineStart_ = lineEnd != std::string_view::npos;
    const std::string_view piece = atLineStart_ ? rest.substr(0, lineEnd + 1) : rest;
    if (!skippingLine_) text += piece;
    rest.remove_prefix(piece.size());
  }
  received.erase(0, received.size() - rest.size());
  return text;
}

// The kubelet writes every timestamp with the same number of digits, so they compare as text.
bool LogJoiner::isRepeat(std::string_view timestamp) {
  if (repeatsDue_ > 0 && timestamp <= latest_) {
    if (timestamp == latest_) --repeatsDue_;
    return true;
  }
  repeatsDue_ = 0;
  if (timestamp > latest_) {
    latest_ = timestamp;
    linesAtLatest_ = 0;
  }
  if (timestamp == latest_) ++linesAtLatest_;
  return false;
}

}  // namespace muster::launch
