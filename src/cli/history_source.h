#pragma once

#include "serve/history/reader.h"

namespace muster::cli {

// This reads the cluster's history from kube-system, or asks the scheduler if the user may not.
class HistorySource {
 public:
  explicit HistorySource(kube::Client& client);

  // Both are absent if the user can get no answer either way. They throw Error.
  std::optional<dialect::UseReport> use(const serve::HistoryQuery& query, bool byJob) const;
  std::optional<serve::PastAttempts> latestAttempts(const serve::HistoryQuery& query) const;
  // This throws Error unless the user may read kube-system.
  serve::PastAttempts allAttempts(const dialect::Period& period) const;

 private:
  kube::Client& client_;
  std::optional<serve::HistoryReader> reader_;
};

// This reads a date, a time, or a duration before now, and throws InputError.
Time parseMoment(std::string_view flag, std::string_view text, Time now);

}  // namespace muster::cli
