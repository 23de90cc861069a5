#include <future>
#include <mutex>

#include "base/files.h"
#include "base/strings.h"
#include "jobs.h"
#include "manifest/json.h"
#include "serve/http/http_server.h"
#include "support/failures.h"
#include "support/live_cluster.h"

namespace muster::test {
namespace {

using serve::HttpServer;

// It notes the events of each job, and answers 404 under /hooks/gone.
class Receiver {
 public:
  std::string url(std::string_view path) const { return fmt::format("http://127.0.0.1:{}{}", server_.port(), path); }
  std::string eventsOf(const std::string& job) {
    const std::lock_guard lock(mutex_);
    return joined(events_[job], " ");
  }

 private:
  HttpServer::Reply take(const HttpServer::Request& request) {
    const manifest::Value body = manifest::parseJson(request.body);
    const std::lock_guard lock(mutex_);
    events_[std::string(body["name"].text())].emplace_back(body["event"].text());
    return {request.path.starts_with("/hooks/gone") ? 404U : 200U};
  }

  std::mutex mutex_;
  std::map<std::string, std::vector<std::string>> events_;
  HttpServer server_{{"127.0.0.1"}, HttpServer::Security::None, std::bind_front(&Receiver::take, this)};
};

TEST(LiveNotices, ReachOnlyAllowedDestinationsAndOutlastARestart) {
  Receiver receiver;
  std::promise<void> release;
  const HttpServer stuck({"127.0.0.1"}, HttpServer::Security::None,
                         [released = release.get_future().share()](const HttpServer::Request& /*request*/) {
                           released.wait_for(std::chrono::seconds(20));
                           return HttpServer::Reply();
                         });
  const std::string stuckUrl = fmt::format("http://127.0.0.1:{}/", stuck.port());
  const std::vector<std::string> flags{"--notify-allow=" + receiver.url("/hooks/") + "," + stuckUrl};
  LiveCluster cluster({.schedulerArguments = flags, .fleet = {.nodeCount = 1, .gpus = 8}});
  const auto notifying = [&](std::string_view path) {
    return fmt::format("muster.dev/notify: '{}'", receiver.url(path));
  };
  const auto hears = [&](const std::string& job, const std::string& events) {
    const bool heard = cluster.eventually([&] { return receiver.eventsOf(job) == events; });
    return testing::AssertionResult(heard) << job << " has: " << receiver.eventsOf(job);
  };
  const auto isWarned = [&](const std::string& job, const std::string& text) {
    return cluster.eventually([&] { return cluster.kubectl({"describe", "job", job}).output.contains(text); });
  };

  cluster.apply(NodeFiller{.name = "slow", .annotations = "muster.dev/notify: " + stuckUrl}.yaml() +
                NodeFiller{.name = "refused", .annotations = notifying("/other/secret")}.yaml() +
                NodeFiller{.name = "lost", .annotations = notifying("/hooks/gone/secret")}.yaml() +
                NodeFiller{.name = "broken",
                           .annotations = notifying("/hooks/secret"),
                           .podAnnotations = "muster.dev/fail-after: 2s, muster.dev/exit-code: '3'"}
                    .yaml());
  EXPECT_TRUE(hears("broken", "started failed"));
  EXPECT_TRUE(isWarned("refused", "that is not allowed"));
  EXPECT_TRUE(isWarned("lost", "it answered 404"));
  release.set_value();
  ASSERT_EQ(cluster.kubectl({"wait", "--for=condition=Complete", "job/slow", "job/refused", "job/lost"}).exitCode, 0);

  cluster.apply(
      "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 100}\n" +
      NodeFiller{.name = "low", .annotations = notifying("/hooks/secret"), .podAnnotations = "muster.dev/run-for: 6s"}
          .yaml());
  ASSERT_TRUE(hears("low", "started"));
  cluster.apply(
      NodeFiller{.name = "urgent", .annotations = notifying("/hooks/secret"), .podSpec = "priorityClassName: high"}
          .yaml());
  EXPECT_TRUE(hears("urgent", "started succeeded"));
  ASSERT_TRUE(hears("low", "started evicted started"));

  // What ends while nobody leads is told late, and nothing is told again.
  cluster.loop().runFor(kSecond);
  cluster.processes().stopProcess("scheduler");
  ASSERT_EQ(cluster.kubectl({"wait", "--for=condition=Complete", "job/low"}).exitCode, 0);
  cluster.processes().startScheduler(local::Scheduler::Muster, flags);
  EXPECT_TRUE(hears("low", "started evicted started succeeded"));
  EXPECT_EQ(receiver.eventsOf("urgent"), "started succeeded");
  EXPECT_EQ(receiver.eventsOf("broken"), "started failed");
  EXPECT_EQ(receiver.eventsOf("refused"), "");
  EXPECT_FALSE(mentions(readFile(cluster.processes().logPath("scheduler")), "/secret"));
  EXPECT_FALSE(mentions(cluster.kubectl({"get", "events", "-o", "yaml"}).output, "/secret"));
}

}  // namespace
}  // namespace muster::test
