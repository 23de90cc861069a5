#include "kube/client.h"

#include <csignal>
#include <thread>

#include "base/signals.h"
#include "kube/scripted_server.h"
#include "kube/transport.h"
#include "local/cluster.h"
#include "support/failures.h"

namespace muster::kube {
namespace {

using test::mentions;
using test::ScriptedServer;

struct ClientTest : testing::Test {
  void send(Client& client, const std::string& path, Priority priority = Priority::Normal) {
    client.send(
        Request::post(path, manifest::Value::object()), [this](const Response& r) { answers.push_back(r); }, priority);
  }
  Response nextAnswer() {
    if (!loop.runUntil([this] { return answers.size() > taken; }, 20 * kSecond)) fail("no answer came");
    return answers[taken++];
  }

  EventLoop loop;
  ScriptedServer server{loop};
  std::vector<Response> answers;
  size_t taken = 0;
};

TEST(EventLoop, RunsTimersInOrderAndTasksFromOtherThreads) {
  EventLoop loop;
  std::string order;
  loop.after(20, [&] { order += 'c'; });
  loop.cancel(loop.after(5, [&] { order += 'x'; }));
  loop.after(0, [&] { order += 'a'; });
  loop.after(0, [&] { order += 'b'; });
  ASSERT_TRUE(loop.runUntil([&] { return order.ends_with('c'); }, 10 * kSecond));
  const std::jthread other([&] { loop.post([&] { loop.stop(); }); });
  loop.run();
  EXPECT_EQ(order, "abc");
}

TEST(EventLoop, StopsOnASignalAndInterruptsBlockingCalls) {
  catchStopSignals();
  EventLoop loop;
  loop.after(0, [] { std::raise(SIGTERM); });
  loop.run();
  EXPECT_THROW(loop.runFor(kHour), Interrupted);
  clearStopRequest();
  EXPECT_NO_THROW(loop.runFor(1));
}

TEST(Paths, KeepNamesAndQueriesAsText) {
  EXPECT_EQ(resources::pods().path("a", "b", "binding"), "/api/v1/namespaces/a/pods/b/binding");
  EXPECT_EQ(resources::nodes().path("ignored", "../x?y"), "/api/v1/nodes/..%2Fx%3Fy");
  EXPECT_EQ(resources::jobs().path(".."), "/apis/batch/v1/namespaces/%2E%2E/jobs");
  EXPECT_EQ(withQuery(withQuery(withQuery("/p", "a", "x=1&y"), "b", ""), "c", "é"), "/p?a=x%3D1%26y&c=%C3%A9");
}

TEST_F(ClientTest, AGuardIsAskedAgainOnceTheConnectionIsMade) {
  Client client(loop, server.config());
  bool allowed = true;
  client.transport().guardWrites([&] { return allowed; });
  send(client, "/queued-in-time");
  allowed = false;
  EXPECT_EQ(nextAnswer().outcome, Outcome::Unsent);
  send(client, "/too-late");
  EXPECT_TRUE(mentions(nextAnswer().message, "does not hold the lease"));
  client.send(Request::get("/read"));
  EXPECT_EQ(server.next().line, "GET /read");
}

TEST_F(ClientTest, TellsARefusalFromALostReply) {
  Client client(loop, server.config());
  send(client, "/dropped");
  server.hangUp(server.next());
  EXPECT_EQ(nextAnswer().outcome, Outcome::Lost);

  send(client, "/refused");
  ScriptedServer::reply(server.next(), 409, R"({"kind": "Status", "message": "already bound"})");
  const Response refused = nextAnswer();
  EXPECT_EQ(refused.outcome, Outcome::Refused);
  EXPECT_EQ(refused.message, "already bound");

  send(client, "/server-error");
  ScriptedServer::reply(server.next(), 504, "gateway timeout\n");
  const Response timedOut = nextAnswer();
  EXPECT_EQ(timedOut.outcome, Outcome::Lost);
  EXPECT_TRUE(mentions(timedOut.message, "answered 504: gateway timeout"));

  client.send({.method = Method::Post, .path = "/silent", .timeout = 200},
              [&](const Response& r) { answers.push_back(r); });
  EXPECT_EQ(nextAnswer().outcome, Outcome::Lost);
}

TEST_F(ClientTest, AConflictWithItsOwnFirstTryIsNoRefusal) {
  Client client(loop, server.config());
  send(client, "/opens-the-connection");
  ScriptedServer::reply(server.next(), 200);
  ASSERT_TRUE(nextAnswer().ok());
  send(client, "/bind");
  server.hangUp(server.next());
  ScriptedServer::reply(server.next(), 409);
  EXPECT_EQ(nextAnswer().outcome, Outcome::Lost);
}

TEST_F(ClientTest, SaysThatNothingListens) {
  const std::string address = fmt::format("https://127.0.0.1:{}", local::freePorts(1)[0]);
  Client client(loop, {.server = address});
  EXPECT_EQ(client.call(Request::get("/api")).outcome, Outcome::Unsent);
  EXPECT_EQ(test::messageOf([&] { client.checkConnection(); }),
            "cannot reach the API server at " + address + ": nothing accepts connections there");
}

TEST_F(ClientTest, WaitsOutThrottlingButNotADisruptionBudget) {
  Client client(loop, server.config());
  send(client, "/throttled");
  ScriptedServer::reply(server.next(), 429, "Too many requests", "Retry-After: 1\r\n");
  const Time throttled = steadyClock();
  const auto again = server.next();
  EXPECT_GE(steadyClock() - throttled, kSecond);
  EXPECT_TRUE(again.whole.ends_with("{}"));
  ScriptedServer::reply(again, 201);
  EXPECT_TRUE(nextAnswer().ok());

  send(client, "/eviction");
  ScriptedServer::reply(server.next(), 429, R"({"message": "would violate the pod's disruption budget."})",
                        "Retry-After: 10\r\n");
  EXPECT_EQ(nextAnswer().status, 429);
}

TEST_F(ClientTest, SendsByPriorityOverOneConnection) {
  Client client(loop, server.config(), {.parallelism = 1});
  send(client, "/first");
  send(client, "/low", Priority::Low);
  send(client, "/normal");
  send(client, "/high", Priority::High);
  EXPECT_EQ(client.unanswered(), 4U);
  for (const std::string path : {"/first", "/high", "/normal", "/low"}) {
    const auto call = server.next();
    EXPECT_EQ(call.line, "POST " + path);
    ScriptedServer::reply(call, 200);
  }
  EXPECT_EQ(server.connections(), 1);
}

TEST_F(ClientTest, LowPriorityLeavesRoomForTheRest) {
  Client client(loop, server.config(), {.parallelism = 4});
  for (int i = 0; i < 10; ++i) send(client, "/event", Priority::Low);
  server.next();
  server.next();
  send(client, "/bind", Priority::High);
  EXPECT_EQ(server.next().line, "POST /bind");
}

TEST_F(ClientTest, EarnsMoreConnectionsWithReplies) {
  Client client(loop, server.config(), {.parallelism = 4, .initialParallelism = 1});
  for (int i = 0; i < 20; ++i) send(client, "/bind");
  for (int i = 0; i < 4; ++i) {
    const auto call = server.next();
    EXPECT_EQ(server.connections(), 1);
    ScriptedServer::reply(call, 200);
  }
  server.next();
  server.next();
  send(client, "/urgent", Priority::High);
  EXPECT_EQ(server.next().line, "POST /urgent");
  EXPECT_EQ(server.connections(), 3);
}

TEST_F(ClientTest, EarnsNoneWhileItsRequestsQueueAtTheServer) {
  Client client(loop, server.config(), {.parallelism = 8, .initialParallelism = 1});
  const Time start = steadyClock();
  for (int i = 0; i < 20; ++i) send(client, "/bind");
  for (int i = 0; i < 4; ++i) ScriptedServer::reply(server.next(), 200);
  for (Duration pause = -1; client.unanswered() > 6;) {
    const std::array calls{server.next(), server.next()};
    if (pause < 0) pause = steadyClock() - start + 5;
    loop.runFor(pause);
    for (const auto& call : calls) ScriptedServer::reply(call, 200);
  }
  EXPECT_EQ(server.connections(), 2);
}

TEST_F(ClientTest, KeepsToItsRateLimit) {
  const Time start = steadyClock();
  Client client(loop, server.config(), {.requestsPerSecond = 20, .burst = 2});
  for (int i = 0; i < 6; ++i) send(client, "/paced");
  for (int i = 0; i < 6; ++i) server.next();
  EXPECT_GE(steadyClock() - start, 195);
}

TEST_F(ClientTest, NeverSendsATokenInTheClear) {
  Config config = server.config();
  config.token = "secret";
  Client client(loop, config);
  send(client, "/plain");
  EXPECT_FALSE(server.next().whole.contains("secret"));
}

TEST_F(ClientTest, CarriesOnAfterACallbackThrows) {
  Client client(loop, server.config());
  client.send(Request::get("/a"), [](const Response&) { fail("from a callback"); });
  const auto first = server.next();
  send(client, "/b");
  const auto second = server.next();
  ScriptedServer::reply(first, 200);
  ScriptedServer::reply(second, 200);
  EXPECT_EQ(test::messageOf([&] { loop.runFor(20 * kSecond); }), "from a callback");
  EXPECT_TRUE(nextAnswer().ok());
}

}  // namespace
}  // namespace muster::kube
