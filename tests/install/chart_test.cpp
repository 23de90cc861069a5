#include <algorithm>
#include <map>

#include "base/files.h"
#include "base/process.h"
#include "control/kinds.h"
#include "install/install.h"
#include "manifest/json.h"
#include "manifest/yaml.h"
#include "support/failures.h"
#include "support/paths.h"

namespace muster::test {
namespace {

using manifest::Value;

// By kind, namespace and name.
std::map<std::string, Value> objectsPrintedBy(const std::vector<std::string>& command) {
  const RunResult result = runProgram(command, {.environment = {"KUBECONFIG=/dev/null"}});
  EXPECT_EQ(result.exitCode, 0) << result.errors;
  std::map<std::string, Value> objects;
  manifest::forEachYamlObject(result.output, [&](const Value& object) {
    const Value& metadata = object["metadata"];
    objects[fmt::format("{} {}/{}", object["kind"].text(), metadata["namespace"].text(), metadata["name"].text())] =
        object;
  });
  return objects;
}

bool lists(const Value& list, std::string_view word) { return std::ranges::count(list.items(), Value(word)) > 0; }

TEST(Chart, HelmAndInstallMakeTheSameObjects) {
  if (findProgram("helm").empty()) GTEST_SKIP() << "helm is not on PATH";
  const ScratchFolder scratch;
  const std::string values = scratch.write("values.yaml", R"(
image: registry.example/muster:1
replicas: 3
args: ["--scheduler-name=it's \"odd\": {{ x }} #é"]
resources: {limits: {memory: 2Gi}}
tolerations: [{operator: Exists}]
)");
  const std::string chart = sourcePath("deploy/chart");
  const RunResult linted = runProgram({"helm", "lint", "--strict", chart, "--values", values});
  EXPECT_EQ(linted.exitCode, 0) << linted.output;
  auto byHelm = objectsPrintedBy({"helm", "template", "muster", chart, "--no-hooks", "--values", values});
  auto byInstall = objectsPrintedBy({musterBinary(), "install", "--dry-run", "--values", values});
  EXPECT_EQ(byInstall.at("Deployment kube-system/muster")["spec"]["replicas"], 3);
  // Helm leaves those to a hook.
  EXPECT_GT(std::erase_if(byInstall, [](const auto& entry) { return install::isDefinition(entry.second); }), 0U);
  EXPECT_EQ(byHelm.size(), byInstall.size());
  for (const auto& [name, object] : byInstall) {
    EXPECT_TRUE(object == byHelm[name]) << manifest::toYaml(object) << "differs from\n"
                                        << manifest::toYaml(byHelm[name]);
  }
  EXPECT_TRUE(mentions(runProgram({"helm", "template", chart}).errors, "set image"));

  const Value about = manifest::parseYaml(readFile(chart + "/Chart.yaml"));
  EXPECT_EQ(runProgram({musterBinary(), "--version"}).output, fmt::format("muster {}\n", about["appVersion"].text()));
}

TEST(Chart, TheAccountMayWatchEveryKindAndHasNoBlanketRight) {
  std::vector<Value> rules;
  for (const Value& object : install::manifests({.image = "muster"})) {
    if (object["kind"] == "ClusterRole" && object["metadata"]["name"] == "muster")
      rules.assign(object["rules"].items().begin(), object["rules"].items().end());
  }
  for (const control::Kind& kind : control::kinds()) {
    EXPECT_TRUE(std::ranges::any_of(rules, [&](const Value& rule) {
      return lists(rule["apiGroups"], kind.group) && lists(rule["resources"], kind.plural) &&
             lists(rule["verbs"], "get") && lists(rule["verbs"], "list") && lists(rule["verbs"], "watch");
    })) << kind.plural;
  }
  for (const Value& rule : rules) {
    EXPECT_FALSE(manifest::toJson(rule).contains('*') || lists(rule["resources"], "secrets")) << manifest::toJson(rule);
  }
}

TEST(Install, BadInputIsRefusedWithItsLine) {
  const ScratchFolder scratch;
  const auto refusal = [&](const std::string& image, std::string_view values) {
    const RunResult result = runProgram(
        {musterBinary(), "install", "--dry-run", "--image", image, "--values", scratch.write("values.yaml", values)});
    EXPECT_EQ(result.exitCode, 2);
    return result.errors;
  };
  EXPECT_TRUE(mentions(refusal("", ""), "--image"));
  EXPECT_TRUE(mentions(refusal("two words", ""), "not the name of an image"));
  EXPECT_TRUE(
      mentions(refusal("muster", "args: []\nreplica: 3\n"), "values.yaml:2: the chart has no value \"replica\""));
  EXPECT_TRUE(mentions(refusal("muster", "config: 'a: ['\n"), "the value config:"));
  EXPECT_TRUE(mentions(refusal("muster", "args: --policy=pack\n"), "values.yaml:1: args must be"));
}

TEST(Monitoring, AlertsAreValidAndFireWhenTheyShould) {
  EXPECT_FALSE(manifest::parseJson(readFile(sourcePath("deploy/monitoring/dashboard.json")))["panels"].items().empty());
  if (findProgram("promtool").empty()) GTEST_SKIP() << "promtool is not on PATH";
  for (const auto& [verb, file] :
       {std::pair("check", "deploy/monitoring/alerts.yaml"), {"test", "tests/install/alerts.yaml"}}) {
    const RunResult result = runProgram({"promtool", verb, "rules", sourcePath(file)});
    EXPECT_EQ(result.exitCode, 0) << result.output << result.errors;
  }
}

}  // namespace
}  // namespace muster::test
