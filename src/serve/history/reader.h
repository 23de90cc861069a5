#pragma once

#include "kube/client.h"
#include "serve/history/pages.h"

namespace muster::serve {

struct HistoryQuery {
  // Each is empty for all.
  std::string namespaceName;
  std::string job;
  dialect::Period period;
};

struct PastAttempts {
  // These are in order of their starts, and include those that still run.
  std::vector<dialect::Attempt> attempts;
  // Each says what is missing.
  std::vector<std::string> warnings;
};

// This reads the history as it stood at one moment. A page that is missing or damaged costs only what it held.
class HistoryReader {
 public:
  // This returns the ConfigMap of that name in kube-system, if there is one.
  using Fetch = std::function<std::optional<manifest::Value>(const std::string& name)>;

  // Both throw Error if the head cannot be read.
  HistoryReader(Fetch fetch, Time now);
  explicit HistoryReader(kube::Client& client);

  bool exists() const { return !head_.isNull(); }
  // Only the attempts name jobs, so rows by job reach back only as far as those do.
  dialect::UseReport use(const HistoryQuery& query, bool byJob) const;
  // The result stops at about so many, the latest.
  PastAttempts attempts(const HistoryQuery& query, size_t most = SIZE_MAX) const;

 private:
  using Warnings = std::vector<std::string>;
  using Visit = std::function<void(dialect::Attempt)>;

  void readPage(HistoryPart part, const HistoryIndex::Page& page, Warnings& warnings,
                const std::function<void(const manifest::Value&)>& read) const;
  void forEachAttempt(const HistoryQuery& query, Warnings& warnings, const Visit& visit,
                      const std::function<bool()>& enough = {}) const;
  void addWholeDays(const HistoryQuery& query, dialect::UseReport& report) const;
  void warnOfGaps(const dialect::Period& period, Warnings& warnings) const;

  Fetch fetch_;
  Time now_;
  manifest::Value head_;
  HistoryIndex index_;
};

}  // namespace muster::serve
