// tests/live_offline compares these readers with the real server's JSON.
#include "manifest/protobuf.h"

#include <gtest/gtest.h>

#include <protozero/pbf_writer.hpp>

#include "base/base64.h"
#include "base/error.h"
#include "kube/page.h"
#include "manifest/yaml.h"

namespace muster::manifest {
namespace {

Value samplePod() {
  return parseYaml(R"(
apiVersion: v1
kind: Pod
metadata: {name: a, labels: {x: ""}, creationTimestamp: "2025-01-02T03:04:05Z", finalizers: [f, g]}
spec: {priority: -5, terminationGracePeriodSeconds: 0, hostNetwork: true, containers: [{name: c}, {name: d}]}
)");
}

std::string bytesField(int number, const std::string& bytes) {
  std::string field;
  protozero::pbf_writer(field).add_bytes(number, bytes);
  return field;
}

TEST(Protobuf, KeepsZeroAndNegativeOptionals) { EXPECT_EQ(decodeProtobuf(encodeProtobuf(samplePod())), samplePod()); }

// The tests' API server has no schedulingGroup. These bytes are from the serializer of Kubernetes 1.36's Go library.
TEST(Protobuf, ReadsThePodOfANewerServer) {
  const Value pod = decodeProtobuf(
      decodeBase64("azhzAAoJCgJ2MRIDUG9kErUBCh4KB3RyYWluLTASABoHZGVmYXVsdCIAKgAyADgAQgASUhIcCgRtYWluEgAqAEIAagByAIABAIg"
                   "BAJABAKIBABoAMgBCAEoAUgBYAGAAaACCAQCKAQCaAQZtdXN0ZXLCAQDaAg8KDXRyYWluLXdvcmtlcnMaPwoAGgAiACoAMgBKAF"
                   "oAcgCIAQCSASkKGQoEbWFpbhIObnZpZGlhLmNvbS9ncHUaAXISDHRyYWluLTAtZ3B1cxoAIgA=")
          .value());
  EXPECT_EQ(pod["spec"]["schedulerName"], "muster");
  EXPECT_EQ(pod["spec"]["schedulingGroup"], parseYaml("podGroupName: train-workers"));
  EXPECT_EQ(pod["status"]["extendedResourceClaimStatus"]["resourceClaimName"], "train-0-gpus");
}

TEST(Protobuf, WaitsForAWholeWatchFrame) {
  const std::string event = bytesField(1, "ADDED") + bytesField(2, bytesField(1, encodeProtobuf(samplePod())));
  const std::string bytes = std::string{0, 0, 0, static_cast<char>(event.size())} + event;
  for (size_t size = 0; size < bytes.size(); ++size) {
    std::string_view part = std::string_view(bytes).substr(0, size);
    EXPECT_FALSE(kube::takeFrame(part));
    EXPECT_EQ(part.size(), size);
  }
  const std::string longer = bytes + "x";
  std::string_view stream = longer;
  const kube::Frame frame = kube::takeFrame(stream).value();
  EXPECT_EQ(frame.type, "ADDED");
  EXPECT_EQ(decodeProtobuf(frame.object), samplePod());
  EXPECT_EQ(stream, "x");
}

TEST(Protobuf, DamagedBytesThrowOnlyError) {
  const std::string whole = encodeProtobuf(samplePod());
  EXPECT_THROW(decodeProtobuf(whole.substr(0, whole.size() - 1)), Error);
  int refused = 0;
  for (size_t at = 0; at < whole.size(); ++at) {
    for (int bit = 0; bit < 8; ++bit) {
      std::string damaged = whole;
      damaged[at] = static_cast<char>(damaged[at] ^ 1 << bit);
      try {
        decodeProtobuf(damaged);
      } catch (const Error&) {
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, 100);
}

TEST(Protobuf, TheLastOfARepeatedFieldCounts) {
  const std::string created = bytesField(8, "\x08\x05\x08\x07");
  const std::string body = encodeProtobuf(parseYaml("kind: Pod")) + bytesField(2, bytesField(1, created));
  EXPECT_EQ(decodeProtobuf(body)["metadata"]["creationTimestamp"], "1970-01-01T00:00:07Z");
}

TEST(Protobuf, NeverDropsAFieldSilently) {
  EXPECT_THROW(encodeProtobuf(parseYaml("{kind: Binding, target: {colour: red}}")), Error);
}

// The server of the live tests is older than these fields, so their numbers are spelled out.
TEST(Protobuf, ReadsTheFieldsThatKubernetes136Adds) {
  const auto objectOf = [](const std::string& kind, const std::string& fields) {
    const std::string type = bytesField(1, "v1") + bytesField(2, kind);
    return decodeProtobuf(std::string("k8s\0", 4) + bytesField(1, type) + bytesField(2, fields));
  };
  EXPECT_FALSE(objectOf("Pod", bytesField(2, bytesField(43, bytesField(1, "g"))))["spec"]["schedulingGroup"].isNull());
  EXPECT_EQ(objectOf("Node", bytesField(3, bytesField(14, "A")))["status"]["declaredFeatures"], Value::array({"A"}));
}

}  // namespace
}  // namespace muster::manifest
