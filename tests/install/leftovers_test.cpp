#include "serve/leftovers.h"

#include <gtest/gtest.h>

#include "dialect/kueue/conversion.h"
#include "dialect/kueue/pod_handover.h"
#include "manifest/yaml.h"
#include "serve/webhook/registration.h"

namespace muster::test {
namespace {

using manifest::parseYaml;
using manifest::Value;

TEST(Leftovers, APeersRegistrationIsToldFromASitesOwn) {
  const std::string_view calling =
      "conversion: {strategy: Webhook, webhook: {clientConfig: {service: {name: muster}}}}";
  const std::vector<std::pair<std::string, std::string_view>> cases{
      {"metadata: {name: prod-kueue-mutating-webhook-configuration}", "kueue"},
      {"metadata: {name: batch, labels: {app.kubernetes.io/name: jobset}}", "jobset"},
      {"{metadata: {name: a}, webhooks: [{clientConfig: {service: {name: kueue-webhook-service}}}]}", "kueue"},
      {"{metadata: {name: require-kueue-label}, webhooks: [{clientConfig: {service: {name: kueue-policy}}}]}", ""},
      {"{kind: APIService, spec: {group: visibility.kueue.x-k8s.io, service: {name: a}}}", "kueue"},
      {"{kind: APIService, metadata: {name: v1beta2.kueue.x-k8s.io}, spec: {group: kueue.x-k8s.io}}", ""},
      {"{kind: CustomResourceDefinition, spec: {group: jobset.x-k8s.io, conversion: {strategy: Webhook}}}", "jobset"},
      {"{kind: CustomResourceDefinition, spec: {conversion: {strategy: None}}}", ""},
      {"{kind: CustomResourceDefinition, metadata: {labels: {muster.dev/taken-over: 'true'}}, spec: {" +
           std::string(calling) + "}}",
       ""}};
  for (const auto& [object, peer] : cases) EXPECT_EQ(serve::peerCalledBy(parseYaml(object)), peer) << object;
}

TEST(TakeOver, AMultiKueueClusterConvertsBothWays) {
  const Value older = parseYaml(
      "{apiVersion: kueue.x-k8s.io/v1beta1, kind: MultiKueueCluster, spec: {kubeConfig: {location: a, locationType: "
      "Secret}}}");
  const Value newer = dialect::kueue::toV1beta2(older);
  EXPECT_EQ(newer["spec"], parseYaml("clusterSource: {kubeConfig: {location: a, locationType: Secret}}"));
  EXPECT_EQ(dialect::kueue::toV1beta1(newer), older);
}

TEST(TakeOver, APodGetsTheRoleThatKueueGivesIt) {
  Value pod = parseYaml(R"({kind: Pod, metadata: {labels: {kueue.x-k8s.io/pod-group-name: g}},
    spec: {containers: [{name: c, image: i, resources: {limits: {cpu: '2'}, requests: {cpu: '1'}}}], priority: 0}})");
  dialect::kueue::addRoleHash(pod);
  EXPECT_EQ(pod["metadata"]["annotations"]["kueue.x-k8s.io/role-hash"], "4576969b");
}

TEST(TakeOver, AConfinedWebhookIsSentNothingFromOtherNamespaces) {
  const serve::WebhookOptions options{.namespaceRequirements = parseYaml("[{key: canary, operator: Exists}]")};
  const serve::WebhookScope scope{.queues = true, .jobSets = true, .namespacesWithDefaultQueue = {"a"}};
  for (const Value& registration :
       {serve::webhookRegistration(options, "", scope), serve::validatingRegistration(options, "", scope)}) {
    ASSERT_FALSE(registration["webhooks"].items().empty());
    for (const Value& hook : registration["webhooks"].items()) {
      ASSERT_FALSE(hook["namespaceSelector"]["matchExpressions"].items().empty());
      EXPECT_EQ(hook["namespaceSelector"]["matchExpressions"].items().back()["key"], "canary");
    }
  }
}

}  // namespace
}  // namespace muster::test
