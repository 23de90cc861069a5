#include <future>

#include "base/strings.h"
#include "launch/inspect/redactor.h"
#include "manifest/json.h"
#include "manifest/yaml.h"
#include "replica.h"
#include "serve/http/http_server.h"
#include "serve/notices/body.h"
#include "serve/notices/courier.h"
#include "serve/notices/destinations.h"
#include "support/failures.h"

namespace muster::test {
namespace {

using dialect::Notice;

const std::string kNotify = "muster.dev/notify: 'https://hooks.example/a'";

// Each is "NAME EVENT SECONDS".
std::string toldBy(Replica& replica) {
  return joined(std::exchange(replica.notices, {}), ", ", [](const Notice& notice) {
    return fmt::format("{} {} {}", notice.name.view(), serve::noticeBody(notice)["event"].text(),
                       (notice.at - kMidnight) / kSecond);
  });
}

std::string endedAt(const std::string& type, int at) {
  return fmt::format("conditions: [{{type: {}, status: 'True', reason: Why, lastTransitionTime: '{}'}}]", type,
                     formatTimestamp(timeAt(at)));
}

TEST(Notices, ASweepStartsOnceAndEndsOnce) {
  StoredHistory stored;
  Replica replica(stored, 0, indexedJob("sweep", kNotify, "", 3) + indexedJob("silent"));
  replica.step(0);
  EXPECT_EQ(toldBy(replica), "sweep requested 0");
  for (const int from : {10, 30, 50}) {
    const PodOnNode pod{.name = fmt::format("p{}", from), .from = from, .gpus = 0, .job = "sweep"};
    replica.apply(pod.text("phase: Pending"));
    replica.step(from);
    replica.apply(pod.running());
    replica.step(from + 5);
    replica.apply(pod.exited(from + 10, from == 50 ? 7 : 0));
    replica.step(from + 10);
  }
  replica.apply(indexedJob("sweep", kNotify, endedAt("Failed", 61), 3));
  replica.step(61);
  ASSERT_EQ(replica.notices.size(), 2);
  EXPECT_EQ(serve::noticeBody(replica.notices[1])["text"].text(),
            "`Job default/sweep` failed: `Why`. The first pod to fail was `p50`, with exit code 7");
  replica.remove("batch/v1", "Job", "sweep");
  replica.step(70);
  EXPECT_EQ(toldBy(replica), "sweep started 15, sweep failed 61");
}

TEST(Notices, AnEvictedJobStartsAgain) {
  StoredHistory stored;
  const PodOnNode pod{.name = "a", .job = "train"};
  Replica replica(stored, 0, indexedJob("train", kNotify) + pod.running());
  replica.step(0);
  replica.apply(indexedJob("train", fmt::format("{}, {}: preempted", kNotify, control::kSuspendedAnnotation)));
  replica.remove("v1", "Pod", "a");
  replica.standBy(20);
  replica.apply(indexedJob("train", kNotify) + PodOnNode{.name = "b", .from = 30, .job = "train"}.running());
  replica.standBy(30);
  replica.remove("batch/v1", "Job", "train");
  replica.standBy(40);
  replica.remove("v1", "Pod", "b");
  replica.standBy(41);
  EXPECT_EQ(toldBy(replica),
            "train started 0, train requested 0, train evicted 20, train started 30, train deleted 40");
}

TEST(Notices, WhatIsFoundAfterARestartHasItsOwnTime) {
  StoredHistory stored;
  const PodOnNode plain{.name = "plain", .from = 5, .gpus = 0, .annotations = kNotify};
  Replica replica(stored, 1000, indexedJob("old", kNotify, endedAt("Complete", 50)) + plain.exited(20));
  replica.step(1000);
  EXPECT_EQ(toldBy(replica), "plain requested 5, plain started 5, plain succeeded 20, old succeeded 50");
}

TEST(Notices, UsersTextStaysTextInChat) {
  const Notice notice{.type = Notice::Type::Evicted,
                      .kind = "Job",
                      .namespaceName = "lab",
                      .name = "a",
                      .reason = "`<!channel>`\n*x* & <https://x|y>"};
  const manifest::Value body = serve::noticeBody(notice);
  EXPECT_EQ(body["text"].text(), "`Job lab/a` was evicted: `'&lt;!channel&gt;' *x* &amp; &lt;https://x|y&gt;`");
  EXPECT_EQ(body["reason"].text(), notice.reason);
}

TEST(Notices, TheInspectorHidesTheUrl) {
  const manifest::Value job = manifest::parseYaml(indexedJob("train", kNotify));
  launch::Redactor redactor;
  redactor.learn(job);
  EXPECT_TRUE(mentions(manifest::toJson(redactor.object(job)), R"("muster.dev/notify":"[redacted]")"));
}

TEST(Destinations, OnlyTheAllowedOriginAndPathsBeneathItPass) {
  const serve::Destination allowed = serve::parseAllowed({"", "https://hooks.example/team"}).at(0);
  const auto passes = [&](const std::string& url) {
    const auto destination = serve::Destination::parse(url);
    return destination && allowed.covers(*destination);
  };
  for (const char* url : {"https://hooks.example/team", "HTTPS://Hooks.Example:443/team/a/b?token=1#x"})
    EXPECT_TRUE(passes(url)) << url;
  for (const char* url : {"http://hooks.example/team", "https://hooks.example:8443/team",
                          "https://hooks.example/teammate", "https://hooks.example.other.example/team",
                          "https://hooks.example@other.example/team", "https://me@hooks.example/team",
                          "https://other.example#@hooks.example/team", "https://hooks.example/team/../admin",
                          "https://hooks.example/team/%2e%2e/admin", "https://hooks.example/team/a%2f..%2f..%2fadmin",
                          "https://hooks.example/team/%252e%252e/admin", "https://hooks.example/team/..;/admin",
                          "https://hooks.example/team/a\r\nHost: x", "hooks.example/team", "file:///team", ""})
    EXPECT_FALSE(passes(url)) << url;
  const std::string refusal = messageOf<InputError>([] { serve::parseAllowed({"hooks.example/secret"}); });
  EXPECT_TRUE(mentions(refusal, "entry 1 of --notify-allow"));
  EXPECT_FALSE(mentions(refusal, "secret"));
}

// The path is the status to answer with.
TEST(Courier, RetriesOnlyWhatMayPassLaterAndBoundsItsQueue) {
  std::map<std::string, int> requests;
  std::promise<void> release;
  const serve::HttpServer server(
      {"127.0.0.1"}, serve::HttpServer::Security::None,
      [&, released = release.get_future().share()](const serve::HttpServer::Request& request) {
        released.wait();
        ++requests[std::string(request.path)];
        return serve::HttpServer::Reply{static_cast<unsigned>(std::stoi(std::string(request.path.substr(1))))};
      });
  std::vector<std::string> problems;
  serve::Courier courier({.mostWaiting = 5, .firstPause = 1});
  const auto send = [&](int status) {
    return courier.send({fmt::format("http://127.0.0.1:{}/{}", server.port(), status), "{}",
                         [&](const std::string& problem) { problems.push_back(problem); }});
  };
  for (const int status : {503, 404, 307, 200}) EXPECT_TRUE(send(status));
  int taken = 0;
  for (int more = 0; more < 10; ++more) taken += static_cast<int>(send(204));
  EXPECT_LE(taken, 2);
  release.set_value();
  for (int wait = 0; wait < 2000 && !courier.idle(); ++wait) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  ASSERT_TRUE(courier.idle());
  EXPECT_EQ(requests,
            (std::map<std::string, int>{{"/200", 1}, {"/204", taken}, {"/307", 1}, {"/404", 1}, {"/503", 3}}));
  EXPECT_EQ(joined(problems, "; "),
            "it answered 503; it answered 404; it answered 307, and muster follows no redirect");
}

}  // namespace
}  // namespace muster::test
