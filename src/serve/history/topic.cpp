#include "serve/history/topic.h"

#include <re2/re2.h>

#include "base/base64.h"
#include "base/error.h"
#include "base/gzip.h"
#include "manifest/json.h"

namespace muster::serve {
namespace {

using manifest::Value;

constexpr size_t kMostAtOnce = 4;
constexpr std::array<std::string_view, 3> kViewNames{"totals", "totalsByJob", "attempts"};

// An answer travels in an object, whose size the API server limits.
Value packedAnswer(const Value& content) {
  return Value::object({{"gzip", encodeBase64(gzip(manifest::toJson(content)))}});
}

Value unpackedAnswer(const Value& answer) {
  const auto text = gunzip(decodeBase64(answer["gzip"].text()).value_or(""), size_t{256} << 20);
  if (!text) fail("the scheduler's answer about the history cannot be read");
  return manifest::parseJson(*text);
}

// Messages name a job as NAMESPACE/NAME. A resource's or a label's prefix has a dot, which no namespace has.
bool namesAnotherNamespace(std::string_view message, std::string_view own) {
  static const RE2 kPrefix("([-a-z0-9.]+)/[a-zA-Z0-9]");
  re2::StringPiece rest(message.data(), message.size());
  for (std::string prefix; RE2::FindAndConsume(&rest, kPrefix, &prefix);) {
    if (prefix != own && !prefix.contains('.')) return true;
  }
  return false;
}

std::string answerOnOwnConnection(const kube::Config& config, const Question& question) {
  try {
    kube::EventLoop loop;
    kube::Client client(loop, config, {.parallelism = 1});
    return manifest::toJson(answerFromHistory(HistoryReader(client), question));
  } catch (const std::exception& error) {
    return manifest::toJson(Value::object({{"error", error.what()}}));
  }
}

}  // namespace

Value historyParameters(const HistoryQuery& query, HistoryView view) {
  return Value::object({{"view", kViewNames[static_cast<size_t>(view)]},
                        {"job", query.job},
                        {"since", query.period.since},
                        {"until", query.period.until}});
}

dialect::UseReport useIn(const Value& answer) { return dialect::decodeReport(unpackedAnswer(answer)); }

PastAttempts attemptsIn(const Value& answer) {
  const Value content = unpackedAnswer(answer);
  PastAttempts past;
  for (const Value& record : content["attempts"].items()) past.attempts.push_back(dialect::decodeRecord(record));
  for (const Value& warning : content["warnings"].items()) past.warnings.emplace_back(warning.text());
  return past;
}

Value answerFromHistory(const HistoryReader& reader, const Question& question) {
  if (question.namespaceName.empty() && !question.seesAll) fail("the question names no namespace");
  const Value parameters = manifest::parseJson(question.parameters);
  const auto timeIn = [&](std::string_view field, Time usual) {
    return std::clamp<Time>(parameters[field].integer(usual), 0, kNever);
  };
  const HistoryQuery query{
      question.namespaceName, std::string(parameters["job"].text()), {timeIn("since", 0), timeIn("until", kNever)}};
  const std::string_view view = parameters["view"].text();
  if (std::ranges::count(kViewNames, view) == 0) fail("the history has no view \"{:.60}\"", view);
  if (view != "attempts") return packedAnswer(dialect::encodeReport(reader.use(query, view == "totalsByJob")));

  PastAttempts past = reader.attempts(query, kLatestAttempts);
  Value content = Value::object();
  for (dialect::Attempt& attempt : past.attempts) {
    if (!question.seesAll && namesAnotherNamespace(attempt.message.view(), question.namespaceName))
      attempt.message = "it made room for a job of another namespace";
    // Only a replay needs the shapes.
    for (dialect::Attempt::PodBatch& pods : attempt.pods) pods.shape = Value::object();
    content.at("attempts").push(dialect::encodeRecord(attempt));
  }
  for (const std::string& warning : past.warnings) content.at("warnings").push(warning);
  return packedAnswer(content);
}

void HistoryTopic::answer(const Question& question, TakeAnswer take) {
  answering_.remove_if(
      [](const auto& it) { return it.wait_for(std::chrono::seconds(0)) == std::future_status::ready; });
  if (answering_.size() >= kMostAtOnce) fail("the scheduler has too many questions about the history; try again");
  // A Value's copy shares its lists with the original, so none may go to another thread.
  kube::Config config = client_.config();
  if (config.exec) config.exec->cluster = manifest::parseJson(manifest::toJson(config.exec->cluster));
  const auto work = [&loop = client_.loop(), question, take = std::move(take)](const kube::Config& own) {
    loop.post([take, text = answerOnOwnConnection(own, question)] { take(text); });
  };
  answering_.push_back(std::async(std::launch::async, work, std::move(config)));
}

}  // namespace muster::serve
