#include "kube/watch.h"

#include "kube/scripted_server.h"
#include "support/failures.h"

namespace muster::kube {
namespace {

using manifest::Value;
using test::mentions;
using test::ScriptedServer;

std::string jobJson(std::string_view name, int version) {
  return fmt::format(R"({{"metadata": {{"name": "{}", "resourceVersion": "{}"}}}})", name, version);
}

std::string pageJson(std::string_view name, int version, std::string_view next = "") {
  return fmt::format(
      R"({{"kind": "JobList", "apiVersion": "batch/v1", "metadata": {{"resourceVersion": "{}", "continue": "{}", "remainingItemCount": {}}}, "items": [{}]}})",
      version, next, next.empty() ? 0 : 100'000, jobJson(name, 1));
}

std::string eventJson(std::string_view type, const std::string& object) {
  return fmt::format("{{\"type\": \"{}\", \"object\": {}}}\n", type, object);
}

struct WatchTest : testing::Test {
  void start(WatchOptions options = {}) {
    options.resource = resources::jobs();
    const auto note = [this](const char* sign) {
      return [this, sign](const Value& job) { seen += fmt::format("{}{}", sign, job["metadata"]["name"].text()); };
    };
    watch.emplace(client, options,
                  WatchHandlers{.onListStart = [this] { seen += "["; },
                                .onListEnd = [this] { seen += "]"; },
                                .onChanged = note("+"),
                                .onDeleted = note("-"),
                                .onFailure = [this](const Response& r) { seen += fmt::format("!{}", r.status); }});
  }
  ScriptedServer::Call listThenFollow() {
    ScriptedServer::reply(server.next(), 200, pageJson("a", 10));
    const auto stream = server.next();
    ScriptedServer::beginStream(stream);
    return stream;
  }

  EventLoop loop;
  ScriptedServer server{loop};
  Client client{loop, server.config()};
  std::optional<Watch> watch;
  std::string seen;
};

TEST_F(WatchTest, ListsByPageThenResumesFromTheLastBookmark) {
  start({.space = "team", .labelSelector = "a=b", .pageSize = 1});
  auto call = server.next();
  EXPECT_EQ(call.line, "GET /apis/batch/v1/namespaces/team/jobs?labelSelector=a%3Db&limit=1");
  ScriptedServer::reply(call, 200, pageJson("a", 10, "more"));
  call = server.next();
  EXPECT_TRUE(call.line.ends_with("&continue=more"));
  EXPECT_FALSE(watch->synced());
  ScriptedServer::reply(call, 200, pageJson("b", 10));

  call = server.next();
  EXPECT_TRUE(watch->synced());
  EXPECT_TRUE(mentions(call.line, "labelSelector=a%3Db&watch=true&resourceVersion=10&"));
  ScriptedServer::beginStream(call);
  const std::string events = eventJson("ADDED", jobJson("c", 11)) + eventJson("DELETED", jobJson("a", 12)) +
                             eventJson("BOOKMARK", jobJson("", 20)) + "{\"cut";
  for (size_t at = 0; at < events.size(); at += 37) {
    ScriptedServer::write(call, events.substr(at, 37));
    loop.runFor(1);
  }
  server.hangUp(call);
  EXPECT_TRUE(mentions(server.next().line, "resourceVersion=20&"));
  EXPECT_EQ(seen, "[+a+b]+c-a");
}

TEST_F(WatchTest, ListsAgainWhenTheHistoryIsGone) {
  start();
  const auto stream = listThenFollow();
  ScriptedServer::write(stream, eventJson("ERROR", R"({"kind": "Status", "code": 410})"));
  server.hangUp(stream);
  ScriptedServer::reply(server.next(), 200, pageJson("b", 30, "expires"));
  ScriptedServer::reply(server.next(), 410);
  const auto fresh = server.next();
  EXPECT_FALSE(fresh.line.contains("continue"));
  ScriptedServer::reply(fresh, 200, pageJson("c", 40));
  EXPECT_TRUE(mentions(server.next().line, "resourceVersion=40&"));
  EXPECT_EQ(seen, "[+a][+b[+c]");
}

TEST_F(WatchTest, CatchesUpByABookmarkOrByListingAgain) {
  start();
  listThenFollow();
  Time since = 0;
  const auto askForTheVersion = [&](const std::string& page) {
    loop.runFor(2);
    since = steadyClock();
    EXPECT_FALSE(watch->catchUp(since));
    ScriptedServer::reply(server.next(), 200, page);
    return server.next();
  };
  askForTheVersion(pageJson("b", 20));
  EXPECT_TRUE(watch->catchUp(since));
  EXPECT_EQ(seen, "[+a][+b]");

  auto stream = askForTheVersion(pageJson("b", 100, "more"));
  EXPECT_TRUE(mentions(stream.line, "resourceVersion=20&allowWatchBookmarks=true&timeoutSeconds=3"));
  ScriptedServer::beginStream(stream);
  ScriptedServer::write(stream, eventJson("ADDED", jobJson("c", 99)));
  ASSERT_TRUE(loop.runUntil([&] { return seen.ends_with("+c"); }, 20 * kSecond));
  EXPECT_FALSE(watch->catchUp(since));
  ScriptedServer::write(stream, eventJson("BOOKMARK", jobJson("", 100)));
  EXPECT_TRUE(loop.runUntil([&] { return watch->catchUp(since); }, 20 * kSecond));

  stream = askForTheVersion(pageJson("b", 200, "more"));
  ScriptedServer::beginStream(stream);
  server.hangUp(stream);
  const auto list = server.next();
  EXPECT_FALSE(watch->catchUp(since));
  ScriptedServer::reply(list, 200, pageJson("d", 200));
  server.next();
  EXPECT_TRUE(watch->catchUp(since));
  EXPECT_EQ(seen, "[+a][+b]+c[+d]");
}

TEST_F(WatchTest, ReplacesASilentConnection) {
  start({.idleTimeout = 200});
  listThenFollow();
  EXPECT_TRUE(mentions(server.next().line, "watch=true&resourceVersion=10&"));
  EXPECT_EQ(seen, "[+a]");
}

TEST_F(WatchTest, ReportsFailuresAndKeepsTrying) {
  start();
  ScriptedServer::reply(server.next(), 403);
  ScriptedServer::reply(server.next(), 200, "<html>");
  listThenFollow();
  EXPECT_EQ(seen, "!403[!0[+a]");
}

TEST_F(WatchTest, FallsSilentWhenDestroyed) {
  start();
  const auto stream = listThenFollow();
  ScriptedServer::write(stream, eventJson("ADDED", jobJson("late", 11)));
  watch.reset();
  loop.runFor(300);
  EXPECT_EQ(seen, "[+a]");
  EXPECT_EQ(server.waiting(), 0U);
}

}  // namespace
}  // namespace muster::kube
