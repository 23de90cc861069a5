#include "base/files.h"
#include "base/sha256.h"
#include "base/strings.h"
#include "manifest/json.h"
#include "manifest/yaml.h"
#include "replica.h"
#include "serve/history/topic.h"
#include "support/failures.h"
#include "support/paths.h"

namespace muster::test {
namespace {

using dialect::Attempt;
using dialect::UseRow;
using manifest::Value;

// A minute on one GPU.
Attempt minuteLong(int64_t serial, Time started) {
  const std::string digits = sha256Hex(std::to_string(serial));
  const std::string name = "train-" + digits.substr(32, 5);
  return {.namespaceName = fmt::format("team-{}", serial % 10),
          .kind = "Job",
          .name = name,
          .job = {"Job", name, digits.substr(0, 32)},
          .user = fmt::format("user-{}", serial % 50),
          .submitted = started,
          .started = started,
          .ended = started + kMinute,
          .outcome = Attempt::Ending::Succeeded,
          .gpus = {1, 60},
          .models = {{"H100", 60}},
          .pods = {{1, started, started, started + kMinute, Value::object()}}};
}

void record(StoredHistory& stored, const std::vector<Attempt>& attempts, Time now) {
  serve::HistoryLedger ledger(stored.head(), 0, now);
  std::vector<dialect::AttemptProgress> all;
  for (const Attempt& attempt : attempts) {
    const dialect::HoldChange holding{attempt.started, "H100", {1000}};
    all.push_back({all.size() + 1, {holding, holding.undoneAt(attempt.ended)}, 0, 0, true, attempt});
  }
  ledger.advance(std::move(all), now);
  stored.write(ledger.layOut());
}

// A thousand attempts a day.
StoredHistory historyOf(int days) {
  StoredHistory stored;
  for (int64_t day = 0; day < days; ++day) {
    std::vector<Attempt> attempts;
    attempts.reserve(1000);
    for (int64_t index = 0; index < 1000; ++index)
      attempts.push_back(minuteLong(day * 1000 + index, kMidnight + day * serve::kHistoryDay + (index + 1) * kMinute));
    record(stored, attempts, kMidnight + (day + 1) * serve::kHistoryDay);
  }
  return stored;
}

TEST(HistoryPages, OldAttemptsGoAndTheirTotalsStay) {
  const StoredHistory stored = historyOf(105);
  EXPECT_EQ(stored.totalsBy(&UseRow::queue), "default 105000 6300000");
  EXPECT_EQ(stored.maps.size(), 1 + 100 + 2);
  const serve::PastAttempts past = stored.reader().attempts({});
  EXPECT_EQ(past.attempts.size(), 100'000);
  EXPECT_TRUE(mentions(past.warnings.at(0), "attempts that ended before 2024-10-08T16:41:00Z are no longer kept"));
  EXPECT_EQ(stored.reader().attempts({}, 2500).attempts.size(), 3000);

  const dialect::Period oldMorning{timeAt(3600), timeAt(7200)};
  EXPECT_EQ(stored.totalsBy(&UseRow::queue, oldMorning), "default 1000 60000");
  EXPECT_TRUE(mentions(stored.reader().use({.period = oldMorning}, false).warnings.at(0), "widened to whole days"));
  const Duration later = 50 * serve::kHistoryDay;
  EXPECT_EQ(stored.totalsBy(&UseRow::queue, {oldMorning.since + later, oldMorning.until + later}), "default 60 3600");
}

TEST(HistoryPages, APageThatIsGoneOrDamagedCostsOnlyWhatItHeld) {
  StoredHistory stored = historyOf(3);
  const serve::HistoryIndex index = serve::indexIn(stored.head());
  stored.maps.erase(index.nameOf(serve::HistoryPart::Attempts, index.attemptPages[0]));
  stored.maps.at(index.nameOf(serve::HistoryPart::Attempts, index.attemptPages[1]))
      .at("binaryData")
      .at("attempts.jsonl.gz") = "AAAA";
  const serve::PastAttempts past = stored.reader().attempts({});
  EXPECT_EQ(past.attempts.size(), 1000);
  EXPECT_TRUE(mentions(past.warnings.at(0), "attempts.jsonl.gz is damaged"));
  EXPECT_TRUE(mentions(past.warnings.at(1), "from 2024-10-04T00:01:00Z to 2024-10-04T16:41:00Z is missing"));
  EXPECT_EQ(stored.totalsBy(&UseRow::queue), "default 3000 180000");
}

TEST(HistoryPages, HugePodsOverflowNoObject) {
  std::vector<Attempt> attempts;
  for (int serial = 0; serial < 100; ++serial) {
    Value& shape = attempts.emplace_back(minuteLong(serial, timeAt(serial))).pods[0].shape;
    for (int key = 0; key < (serial == 0 ? 40'000 : 200); ++key)
      shape.at("tolerates").push(sha256Hex(fmt::format("{} {}", serial, key)));
  }
  StoredHistory stored;
  record(stored, attempts, timeAt(1000));
  EXPECT_GT(stored.maps.size(), 2);
  EXPECT_EQ(stored.reader().attempts({}).attempts.size(), 100);
}

TEST(HistoryPages, ALaterVersionIsRefused) {
  Value head = historyOf(1).head();
  Value index = manifest::parseJson(head["data"]["index.json"].text());
  index.at("version") = 2;
  head.at("data").at("index.json") = manifest::toJson(index);
  EXPECT_TRUE(mentions(messageOf([&] { return serve::HistoryLedger(head, 0, 0).countedUntil(); }), "it has version 2"));
}

TEST(HistoryPages, TheFirstVersionOpensWholeAndIsCarriedOn) {
  const Value list = manifest::parseYaml(readFile(sourcePath("tests/released/history-1/configmaps.yaml")));
  StoredHistory stored;
  stored.write({list["items"].items().begin(), list["items"].items().end()});
  const std::string totals = "default 546 1061.685, lab 508 446.801";
  EXPECT_EQ(stored.totalsBy(&UseRow::namespaceName), totals);
  const serve::PastAttempts past = stored.reader().attempts({});
  EXPECT_EQ(past.attempts.size(), 1054);
  EXPECT_EQ(joined(past.warnings, ""), "");
  EXPECT_EQ(past.attempts[0].user.view(), "admin");

  record(stored, {}, serve::indexIn(stored.head()).countedUntil);
  EXPECT_EQ(stored.totalsBy(&UseRow::namespaceName), totals);
  EXPECT_EQ(stored.reader().attempts({}).attempts.size(), 1054);
}

TEST(HistoryTopic, AnAnswerNamesNoOtherNamespace) {
  std::vector<Attempt> attempts{minuteLong(1, timeAt(0)), minuteLong(2, timeAt(0)), minuteLong(11, timeAt(1))};
  attempts[0].message = "preempted for team-2/urgent";
  attempts[2].message = "preempted for team-1/urgent, which needs nvidia.com/gpu";
  StoredHistory stored;
  record(stored, attempts, timeAt(100));
  const auto ask = [&](serve::HistoryView view, const std::string& space = "team-1") {
    return serve::answerFromHistory(stored.reader(),
                                    {"history", space, false, manifest::toJson(serve::historyParameters({}, view))});
  };
  const serve::PastAttempts past = serve::attemptsIn(ask(serve::HistoryView::Attempts));
  ASSERT_EQ(past.attempts.size(), 2);
  EXPECT_EQ(past.attempts[0].message.view(), "it made room for a job of another namespace");
  EXPECT_EQ(past.attempts[1].message, attempts[2].message);
  for (const auto view : {serve::HistoryView::Totals, serve::HistoryView::TotalsByJob}) {
    const dialect::UseReport use = serve::useIn(ask(view));
    EXPECT_EQ(joined(use.rows, " ", [](const UseRow& row) { return row.namespaceName.view(); }), "team-1 team-1");
  }
  EXPECT_EQ(messageOf([&] { ask(serve::HistoryView::Totals, ""); }), "the question names no namespace");
}

}  // namespace
}  // namespace muster::test
