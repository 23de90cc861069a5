#include "cli/history_source.h"

#include "base/error.h"
#include "cli/ask.h"
#include "serve/history/topic.h"

namespace muster::cli {

HistorySource::HistorySource(kube::Client& client) : client_(client) {
  const kube::Response head = client.call({.path = serve::historyPath(serve::kHistoryHead), .discardReply = true});
  if (head.status != 403) reader_.emplace(client);
}

std::optional<dialect::UseReport> HistorySource::use(const serve::HistoryQuery& query, bool byJob) const {
  if (reader_) return reader_->use(query, byJob);
  const auto view = byJob ? serve::HistoryView::TotalsByJob : serve::HistoryView::Totals;
  const auto answer =
      askScheduler(client_, query.namespaceName, serve::kHistoryTopic, serve::historyParameters(query, view));
  return answer ? std::optional(serve::useIn(*answer)) : std::nullopt;
}

std::optional<serve::PastAttempts> HistorySource::latestAttempts(const serve::HistoryQuery& query) const {
  if (reader_) return reader_->attempts(query, serve::kLatestAttempts);
  const auto answer = askScheduler(client_, query.namespaceName, serve::kHistoryTopic,
                                   serve::historyParameters(query, serve::HistoryView::Attempts));
  return answer ? std::optional(serve::attemptsIn(*answer)) : std::nullopt;
}

serve::PastAttempts HistorySource::allAttempts(const dialect::Period& period) const {
  if (!reader_) fail("this needs the whole history, and you may not get ConfigMaps in kube-system");
  return reader_->attempts({.period = period});
}

Time parseMoment(std::string_view flag, std::string_view text, Time now) {
  std::optional<Time> time = parseTimestamp(text);
  if (!time) time = parseTimestamp(fmt::format("{}T00:00:00Z", text));
  if (const std::optional<Duration> ago = parseDuration(text); ago && *ago >= 0) time = now - *ago;
  if (!time) {
    refuse(
        "{} is \"{:.40}\", and must be a date such as 2026-01-31, a time such as 2026-01-31T12:00:00Z, or a "
        "duration before now such as 7d",
        flag, text);
  }
  return std::max<Time>(*time, 0);
}

}  // namespace muster::cli
