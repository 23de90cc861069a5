#include <sys/socket.h>

#include <protozero/pbf_writer.hpp>

#include "kube/scripted_server.h"
#include "kube/watch.h"
#include "support/failures.h"

namespace muster::kube {
namespace {

using test::ScriptedServer;

std::string protobufField(uint32_t number, const std::string& bytes) {
  std::string message;
  protozero::pbf_writer(message).add_string(number, bytes);
  return message;
}

std::string protobufPod(const std::string& name) {
  return protobufField(1, protobufField(1, name) + protobufField(6, "11"));
}

std::string protobufEnvelope(const std::string& kind, const std::string& message) {
  return std::string("k8s\0", 4) + protobufField(1, protobufField(1, "v1") + protobufField(2, kind)) +
         protobufField(2, message);
}

std::string protobufPage(const std::vector<std::string>& pods) {
  std::string list = protobufField(1, protobufField(2, "10"));
  for (const std::string& pod : pods) list += protobufField(2, pod);
  return protobufEnvelope("PodList", list);
}

// For one of fewer than 128 bytes.
std::string protobufFrame(const std::string& event) {
  return std::string(3, '\0') + static_cast<char>(event.size()) + event;
}

std::string protobufEvent(const std::string& object) {
  return protobufFrame(protobufField(1, "ADDED") + protobufField(2, protobufField(1, object)));
}

std::string jsonPod(const std::string& name, const std::string& spec = "{}") {
  return fmt::format(R"({{"metadata": {{"name": "{}", "resourceVersion": "11"}}, "spec": {}}})", name, spec);
}

std::string jsonPage(const std::string& items) {
  return R"({"apiVersion": "v1", "items": [)" + items +
         R"(], "kind": "PodList", "metadata": {"resourceVersion": "10"}})";
}

std::string jsonEvent(const std::string& object) { return R"({"type": "ADDED", "object": )" + object + "}\n"; }

// A field whose length runs past the end of its message.
const std::string kCutShort = "\x0a\x7f";

struct BadFrames : testing::Test {
  enum class Encoding { Json, Protobuf };

  void start(Encoding chosen) {
    encoding = chosen;
    watch.emplace(client, WatchOptions{.resource = resources::pods(), .wholeObjects = encoding == Encoding::Json},
                  WatchHandlers{.onListStart = [this] { seen += "["; },
                                .onListEnd = [this] { seen += "]"; },
                                .onChanged =
                                    [this](const manifest::Value& pod) {
                                      if (pod["spec"]["priority"].integer() == 0)
                                        seen += pod["metadata"]["name"].text();
                                    }});
  }

  // Answers a list with that pod, and the watch that follows it.
  ScriptedServer::Call listOf(const std::string& name) {
    const auto list = server.next();
    EXPECT_FALSE(list.line.contains("watch=true"));
    ScriptedServer::reply(list, 200,
                          encoding == Encoding::Json ? jsonPage(jsonPod(name)) : protobufPage({protobufPod(name)}));
    const auto stream = server.next();
    ScriptedServer::beginStream(stream);
    return stream;
  }

  // The bad frame may have told of any change, so a list must follow.
  void expectPassedOver(Encoding chosen, const std::string& frame) {
    SCOPED_TRACE(frame);
    seen.clear();
    start(chosen);
    const std::string good =
        encoding == Encoding::Json ? jsonEvent(jsonPod("b")) : protobufEvent(protobufEnvelope("Pod", protobufPod("b")));
    ScriptedServer::write(listOf("a"), frame + good);
    listOf("c");
    EXPECT_EQ(seen, "[a]b[c]");
  }

  // The client reads on the same thread, so the bytes go only as fast as the socket takes them.
  void flood(const ScriptedServer::Call& stream, size_t bytes) {
    const std::string chunk(1 << 16, 'x');
    while (bytes > 0 && server.waiting() == 0) {
      const ssize_t sent =
          send(stream.socket, chunk.data(), std::min(bytes, chunk.size()), MSG_DONTWAIT | MSG_NOSIGNAL);
      if (sent < 0 && errno != EAGAIN) return;
      if (sent < 0) loop.runFor(1);
      if (sent > 0) bytes -= sent;
    }
  }

  EventLoop loop;
  ScriptedServer server{loop};
  Client client{loop, server.config()};
  Encoding encoding = Encoding::Json;
  std::optional<Watch> watch;
  std::string seen;
};

TEST_F(BadFrames, OneInJsonIsPassedOver) {
  for (const char* line : {"not JSON", "[]", R"({"type": 7, "object": {}})", R"({"type": "ADDED", "object": "text"})",
                           R"({"type": "ADDED", "object": {"metadata": {"resourceVersion": "11"}}})",
                           R"({"type": "ERROR", "object": {"code": "gone"}})"}) {
    expectPassedOver(Encoding::Json, line + std::string("\n"));
  }
}

TEST_F(BadFrames, OneInProtobufIsPassedOver) {
  for (const std::string& frame :
       {protobufFrame(kCutShort), protobufFrame(""), protobufEvent(protobufEnvelope("Pod", kCutShort)),
        protobufEvent(protobufEnvelope("Node", protobufPod("n")))}) {
    expectPassedOver(Encoding::Protobuf, frame);
  }
}

TEST_F(BadFrames, AnObjectThatItsReaderRefusesStopsNoOther) {
  start(Encoding::Json);
  ScriptedServer::write(listOf("a"), jsonEvent(jsonPod("odd", R"({"priority": "high"})")) + jsonEvent(jsonPod("b")));
  EXPECT_TRUE(loop.runUntil([&] { return seen == "[a]b"; }, 20 * kSecond)) << seen;
}

TEST_F(BadFrames, AnEndlessLineIsNotKept) {
  start(Encoding::Json);
  flood(listOf("a"), 17 << 20);
  listOf("b");
  EXPECT_EQ(seen, "[a][b]");
}

TEST_F(BadFrames, AHugeLengthIsNotAwaited) {
  start(Encoding::Protobuf);
  ScriptedServer::write(listOf("a"), "\x7f\xff\xff\xff");
  listOf("b");
  EXPECT_EQ(seen, "[a][b]");
}

TEST_F(BadFrames, ASecondOneBringsNoListAtOnce) {
  start(Encoding::Json);
  ScriptedServer::write(listOf("a"), "not JSON\n");
  ScriptedServer::write(listOf("b"), "not JSON\n" + jsonEvent(jsonPod("c")));
  loop.runFor(kSecond);
  EXPECT_EQ(seen, "[a][b]c");
  EXPECT_EQ(server.waiting(), 0U);
}

TEST_F(BadFrames, AListGoesOnPastAnItemThatCannotBeRead) {
  start(Encoding::Json);
  // An API server stores both of these in a custom resource.
  const std::string deep = std::string(2000, '[') + std::string(2000, ']');
  ScriptedServer::reply(
      server.next(), 200,
      jsonPage(jsonPod("a", R"({"note": "\\\"]}, \\"})") + "," + jsonPod("huge", R"({"size": 100000000000000000000})") +
               "," + jsonPod("deep", deep) + ", " + jsonPod("b")));
  EXPECT_TRUE(test::mentions(server.next().line, "watch=true&resourceVersion=10&"));
  start(Encoding::Protobuf);
  ScriptedServer::reply(server.next(), 200, protobufPage({protobufPod("c"), kCutShort, protobufPod("d")}));
  EXPECT_TRUE(test::mentions(server.next().line, "watch=true&resourceVersion=10&"));
  EXPECT_EQ(seen, "[ab][cd]");
}

}  // namespace
}  // namespace muster::kube
