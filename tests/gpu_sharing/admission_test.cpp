#include <gtest/gtest.h>

#include "base/base64.h"
#include "base/error.h"
#include "base/process.h"
#include "manifest/json.h"
#include "manifest/yaml.h"
#include "serve/webhook/gpu_admission.h"
#include "serve/webhook/webhook.h"
#include "support/paths.h"

namespace muster::serve {
namespace {

using manifest::Value;

Value responseTo(const std::string& annotations) {
  return reviewGpuShare(manifest::parseYaml(R"(
request:
  uid: u1
  object:
    spec:
      containers: [{name: first}]
      initContainers: [{name: setup, env: [{name: NVIDIA_VISIBLE_DEVICES, value: all}, {name: KEPT, value: x}]}]
    metadata: {annotations: )" + annotations +
                                            "}"))["response"];
}

TEST(GpuAdmission, PointsTheChosenContainerAtAFreshConfigMap) {
  const Value response =
      responseTo("{gpu-memory: '100', gpu-fraction-container-name: setup, runai/shared-gpu-configmap: copied}");
  const Value patch = manifest::parseJson(decodeBase64(response["patch"].text()).value());
  EXPECT_EQ(patch.items()[0]["value"][kGpuConfigMapAnnotation].text(), "shared-gpu-u1");
  EXPECT_EQ(patch.items()[1]["path"].text(), "/spec/initContainers/0/env");
  const auto variables = patch.items()[1]["value"].items();
  ASSERT_EQ(variables.size(), 4U);
  EXPECT_EQ(variables[0]["valueFrom"]["configMapKeyRef"]["name"].text(), "shared-gpu-u1");
  EXPECT_EQ(variables[3]["name"].text(), "KEPT");
}

TEST(GpuAdmission, LeavesOtherPodsAloneAndRefusesAMissingContainer) {
  EXPECT_EQ(responseTo("{other: x}"), Value::object({{"uid", "u1"}, {"allowed", true}}));
  EXPECT_FALSE(responseTo("{gpu-fraction: '0.5', gpu-fraction-container-name: typo}")["allowed"].boolean(true));
  EXPECT_THROW(reviewGpuShare(Value::object()), InputError);
}

TEST(GpuAdmission, RegistersByServiceInACluster) {
  const Value target = webhookRegistration({.service = "muster"}, "ca")["webhooks"].items()[0]["clientConfig"];
  EXPECT_TRUE(target["url"].isNull());
  EXPECT_EQ(target["service"], manifest::parseYaml("{namespace: kube-system, name: muster, path: /gpu-sharing}"));
}

TEST(HttpServer, AnswersBadRequestsAndCarriesOn) {
  const Certificate authority = makeAuthority("test");
  const Certificate identity = issueCertificate(authority, {.commonName = "test", .hosts = {"127.0.0.1"}});
  HttpServer server({"127.0.0.1"}, HttpServer::Security::Tls,
                    answeringPosts([](std::string_view path, std::string_view body) {
                      return fmt::format("{} {} ", path, manifest::parseJson(body).integer());
                    }));
  EXPECT_THROW(server.useCertificate(identity.certificate, authority.key), Error);
  EXPECT_THROW(HttpServer({"127.0.0.1", server.port()}, HttpServer::Security::Tls, {}), Error);
  server.useCertificate(identity.certificate, identity.key);

  const test::ScratchFolder scratch;
  const auto post = [&](const std::string& body) {
    return runProgram({"curl", "--silent", "--noproxy", "*", "--cacert", scratch.write("ca.crt", authority.certificate),
                       "--write-out", "%{http_code}", "--data-binary", "@" + scratch.write("body", body),
                       fmt::format("https://127.0.0.1:{}/path?timeout=1s", server.port())})
        .output;
  };
  EXPECT_TRUE(post("{").ends_with("400"));
  EXPECT_TRUE(post(std::string(8 << 20, ' ')).ends_with("413"));
  EXPECT_EQ(post("7"), "/path 7 200");
}

TEST(GpuAdmission, GivesNvidiasRuntimeToASharerThatNamesNone) {
  const auto patchFor = [](const std::string& spec) {
    const Value review = manifest::parseYaml(
        "request: {uid: u, object: {metadata: {annotations: {gpu-fraction: '0.5'}}, "
        "spec: {containers: [{name: c}], " +
        spec + "}}}");
    return decodeBase64(reviewGpuShare(review, "nvidia")["response"]["patch"].text()).value();
  };
  EXPECT_TRUE(patchFor("").contains(R"("path":"/spec/runtimeClassName","value":"nvidia")"));
  EXPECT_FALSE(patchFor("runtimeClassName: own").contains("runtimeClassName"));
}

}  // namespace
}  // namespace muster::serve
