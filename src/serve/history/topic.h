#pragma once

#include <future>
#include <list>

#include "serve/history/reader.h"
#include "serve/questions/question.h"

// Someone who may not read kube-system asks the scheduler for their namespace's part of the history.
namespace muster::serve {

inline constexpr std::string_view kHistoryTopic = "history";
// A list of jobs stops at about so many attempts.
inline constexpr size_t kLatestAttempts = 10'000;

enum class HistoryView { Totals, TotalsByJob, Attempts };

// These give a question's parameters, and read its answer.
manifest::Value historyParameters(const HistoryQuery& query, HistoryView view);
dialect::UseReport useIn(const manifest::Value& answer);
PastAttempts attemptsIn(const manifest::Value& answer);

// This throws Error.
manifest::Value answerFromHistory(const HistoryReader& reader, const Question& question);

// To read a long history takes a second, so each question has a thread and a connection of its own.
class HistoryTopic {
 public:
  explicit HistoryTopic(kube::Client& client) : client_(client) {}

  // This throws Error while too many are being answered.
  void answer(const Question& question, TakeAnswer take);

 private:
  kube::Client& client_;
  std::list<std::future<void>> answering_;
};

}  // namespace muster::serve
