#include <gtest/gtest.h>

#include "dialect/core/fields.h"
#include "manifest/json.h"
#include "serve/writer.h"
#include "support/live_cluster.h"

namespace muster::test {
namespace {

using control::WriteOutcome;

TEST(LiveWrites, TheControllerSeesEachResultFirstAndNothingOlderLater) {
  LiveCluster cluster({.scheduler = local::Scheduler::None, .installCrds = false});
  control::Controller controller({.schedulerNames = {"muster"}});
  // The pod's label n as the controller has it, or -1.
  const auto known = [&] {
    const dialect::Pod* pod = controller.findPod("default", "p");
    return pod == nullptr ? -1 : *dialect::parseInteger(dialect::labelOf(*pod, "n"));
  };
  std::vector<int> seen;
  serve::Watches watches(cluster.client(), controller, [&] {
    if (seen.empty() || seen.back() != known()) seen.push_back(known());
  });
  serve::Writer writer(cluster.client(), watches);
  ASSERT_TRUE(cluster.eventually([&] { return watches.synced(); }));

  using Action = std::variant<control::Create, control::Patch, control::Delete>;
  using Result = std::pair<WriteOutcome, int>;
  const auto send = [&](const std::vector<Action>& actions) {
    std::vector<Result> results;
    const auto done = [&](WriteOutcome outcome, const std::string&) { results.emplace_back(outcome, known()); };
    for (const Action& action : actions) std::visit([&](const auto& each) { writer.send(each, done); }, action);
    cluster.loop().runUntil([&] { return results.size() == actions.size(); });
    return results;
  };
  control::ObjectRef pod{&control::kindFor(control::Role::Pod), "default", "p"};
  const auto create = [&](const std::string& number) {
    return control::Create{{pod.kind, "default", "p"},
                           manifest::parseJson(R"({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", )"
                                               R"("labels": {"n": ")" +
                                               number +
                                               R"("}}, )"
                                               R"("spec": {"containers": [{"name": "c", "image": "i"}]}})")};
  };
  const auto label = [&](int number, const std::string& version = "") {
    control::Patch patch{pod};
    patch.patch.at("metadata").at("labels").at("n") = std::to_string(number);
    if (!version.empty()) patch.patch.at("metadata").at("resourceVersion") = version;
    return patch;
  };

  ASSERT_EQ(send({create("0"), create("99")}),
            (std::vector<Result>{{WriteOutcome::Done, 0}, {WriteOutcome::Obsolete, 0}}));
  pod.uid = controller.findPod("default", "p")->uid;
  const std::string firstVersion = controller.findPod("default", "p")->resourceVersion;
  std::vector<Action> actions;
  std::vector<Result> expected;
  std::vector<int> history{-1, 0};
  for (int number = 1; number <= 40; ++number) {
    actions.emplace_back(label(number));
    expected.emplace_back(WriteOutcome::Done, number);
    history.push_back(number);
  }
  EXPECT_EQ(send(actions), expected);

  const control::Patch immutable{pod, manifest::parseJson(R"({"spec": {"hostname": "h"}})")};
  // The last two name the uid of a pod that is gone, and must leave its namesake alone.
  EXPECT_EQ(send({label(98, firstVersion), immutable, control::Delete{pod}, label(97), create("41"), label(96),
                  control::Delete{pod}}),
            (std::vector<Result>{{WriteOutcome::Obsolete, 40},
                                 {WriteOutcome::Refused, 40},
                                 {WriteOutcome::Done, -1},
                                 {WriteOutcome::Obsolete, -1},
                                 {WriteOutcome::Done, 41},
                                 {WriteOutcome::Obsolete, 41},
                                 {WriteOutcome::Obsolete, 41}}));
  // Only the watch can bring this one, after all that went before.
  ASSERT_EQ(cluster.kubectl({"label", "pod", "p", "n=42", "--overwrite"}).exitCode, 0);
  ASSERT_TRUE(cluster.eventually([&] { return known() == 42; }));
  history.insert(history.end(), {-1, 41, 42});
  EXPECT_EQ(seen, history);
}

}  // namespace
}  // namespace muster::test
