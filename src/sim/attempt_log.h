#pragma once

#include "dialect/history/attempt.h"

namespace muster::sim {

// The attempts in serve's logs, text or JSON, with whatever kubectl logs puts before each line.
class AttemptLog {
 public:
  // Whether the text has a line of such a log.
  static bool isLog(std::string_view text);

  // A record that was cut short gets a warning. One that is whole and wrong throws InputError, with its line.
  void read(std::string_view text, std::string_view file);
  // Each attempt once, however many logs hold it, in order of their starts.
  std::vector<dialect::Attempt> take();
  // For standard error.
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  std::vector<dialect::Attempt> attempts_;
  std::vector<std::string> warnings_;
};

}  // namespace muster::sim
