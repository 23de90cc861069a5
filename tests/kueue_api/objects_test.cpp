#include <gtest/gtest.h>

#include "dialect/kueue/conversion.h"
#include "dialect/kueue/validation.h"
#include "manifest/json.h"
#include "manifest/yaml.h"
#include "support/failures.h"

namespace muster::dialect::kueue {
namespace {

using manifest::Value;

Value queueObject(std::string_view version, std::string_view kind, std::string_view fields) {
  return manifest::parseYaml(fmt::format("{{apiVersion: {}, kind: {}, {}}}", version, kind, fields));
}

void expectSameObject(const Value& found, const Value& wanted) {
  EXPECT_TRUE(found == wanted) << manifest::toJson(found);
}

TEST(KueueConversion, GoesBothWays) {
  const std::array<const char*, 3> cases[] = {
      {"ClusterQueue", "spec: {cohort: c}", "spec: {cohortName: c}"},
      {"LocalQueue", "status: {flavorUsage: [{name: f}]}", "status: {flavorsUsage: [{name: f}]}"},
      {"Workload", "spec: {priorityClassName: p, priorityClassSource: scheduling.k8s.io/priorityclass}",
       "spec: {priorityClassRef: {group: scheduling.k8s.io, kind: PriorityClass, name: p}}"},
      {"Workload", "spec: {priorityClassName: p}, status: {accumulatedPastExexcutionTimeSeconds: 3}",
       "spec: {priorityClassName: p}, status: {accumulatedPastExecutionTimeSeconds: 3}"},
      {"Workload",
       "status: {admission: {podSetAssignments: [{topologyAssignment: {levels: [rack, host],"
       " domains: [{values: [r, node-1], count: 1}, {values: [r, node-12], count: 2}]}}]}}",
       "status: {admission: {podSetAssignments: [{topologyAssignment: {levels: [rack, host], slices: [{domainCount: 2,"
       " valuesPerLevel: [{universal: r}, {individual: {prefix: node-1, roots: ['', '2']}}], podCounts: {individual: "
       "[1, 2]}}]}}]}}"}};
  for (const auto& [kind, olderFields, newerFields] : cases) {
    const Value older = queueObject(kV1beta1, kind, olderFields);
    const Value newer = queueObject(kV1beta2, kind, newerFields);
    for (const Value& from : {older, newer, queueObject(kV1beta2, kind, olderFields)}) {
      expectSameObject(toV1beta2(from), newer);
      expectSameObject(toV1beta1(from), older);
    }
  }
}

TEST(KueueConversion, RewritesWhatOnlyTheOlderVersionHas) {
  expectSameObject(toV1beta2(queueObject(kV1beta1, "ClusterQueue",
                                         "spec: {cohort: '', admissionChecks: [a], flavorFungibility: {whenCanBorrow: "
                                         "Borrow, whenCanPreempt: Preempt}}")),
                   queueObject(kV1beta2, "ClusterQueue",
                               "spec: {admissionChecksStrategy: {admissionChecks: [{name: a}]}, flavorFungibility: "
                               "{whenCanBorrow: MayStopSearch, whenCanPreempt: MayStopSearch}}"));
}

TEST(KueueConversion, ReadsSlicesAndRefusesShortOrHugeOnes) {
  const auto decode = [](int count) {
    return decodeAssignedDomains(manifest::parseYaml(
        fmt::format("{{levels: [host], slices: [{{domainCount: {}, podCounts: {{universal: 4}}, valuesPerLevel: "
                    "[{{individual: {{prefix: m, roots: [a, b], suffix: z}}}}]}}]}}",
                    count)));
  };
  EXPECT_EQ(decode(2), (std::vector<AssignedDomain>{{{"maz"}, 4}, {{"mbz"}, 4}}));
  EXPECT_THROW(decode(3), InputError);
  EXPECT_TRUE(test::mentions(test::messageOf([&] { decode(2'000'000'000); }), "over 1000000 domains"));
}

std::string faultsOf(std::string_view kind, const std::string& spec) {
  std::string faults;
  for (const Violation& violation : violationsOf(queueObject(kV1beta2, kind, "spec: " + spec)))
    faults += violation.message + ";";
  return faults;
}

std::string withQuota(std::string_view quota, std::string_view more = "") {
  return fmt::format(
      "{{resourceGroups: [{{coveredResources: [cpu], flavors: [{{name: f, resources: [{{{}}}]}}]}}], {}}}", quota,
      more);
}

TEST(KueueValidation, NamesTheFieldOfEachFault) {
  const std::array<std::string, 3> cases[] = {
      {"ClusterQueue", withQuota("name: cpu, nominalQuota: 1, borrowingLimit: 1"),
       "resources[0].borrowingLimit: needs a cohort"},
      {"ClusterQueue", withQuota("name: cpu, nominalQuota: 900m, lendingLimit: 1", "cohortName: c"),
       "lendingLimit: must not exceed"},
      {"ClusterQueue", withQuota("name: cpu, nominalQuota: -1"), "nominalQuota: must not be negative"},
      {"ClusterQueue", withQuota("name: cpu, nominalQuota: 5GB"), "nominalQuota: is not a quantity"},
      {"ClusterQueue", withQuota("name: memory, nominalQuota: 1"),
       "flavors[0].resources: must list the coveredResources"},
      {"ClusterQueue", "{resourceGroups: [{coveredResources: [cpu]}, {coveredResources: [cpu]}]}",
       "[1].coveredResources[0]: cpu is listed twice"},
      {"ClusterQueue", "{preemption: {borrowWithinCohort: {policy: LowerPriority}}}", "needs a reclaimWithinCohort"},
      {"ClusterQueue", "{flavorFungibility: {preference: PreemptionOverBorrowing}}", "preference: needs whenCanBorrow"},
      {"ClusterQueue", "{queueingStrategy: Strict}", "is not one of BestEffortFIFO, StrictFIFO"},
      {"ClusterQueue", "{namespaceSelector: {matchExpressions: [{key: a, operator: In}]}}", "values: must be given"},
      {"ClusterQueue",
       withQuota("name: cpu, nominalQuota: 1",
                 "admissionChecksStrategy: {admissionChecks: [{name: c, onFlavors: [x]}]}"),
       "x is not one of this queue's flavors"},
      {"ClusterQueue", "{resourceGroups: 3}", "expected a list"},
      {"Cohort", withQuota("name: cpu, nominalQuota: 1, lendingLimit: 1"), "needs a parentName"},
      {"ResourceFlavor", "{topologyName: t}", "needs at least one of nodeLabels"},
      {"ResourceFlavor", "{nodeLabels: {a b: c}}", "is not a valid name"},
      {"Topology", "{levels: [{nodeLabel: kubernetes.io/hostname}, {nodeLabel: rack}]}", "can only be the last level"},
      {"Workload", "{podSets: [{count: 2, minCount: 3}]}", "minCount: must be from 1 to the count"},
      {"Workload", "{podSets: [{}, {name: main}]}", "main is listed twice"}};
  for (const auto& [kind, spec, fault] : cases) EXPECT_TRUE(test::mentions(faultsOf(kind, spec), fault));
  EXPECT_EQ(faultsOf("Cohort", withQuota("name: cpu, nominalQuota: 0, lendingLimit: 1.5", "parentName: p")), "");
  EXPECT_EQ(
      violationsOf(manifest::parseYaml("kind: LocalQueue\nspec:\n  clusterQueue: q\n  stopPolicy: Stop")).at(0).line,
      4);
}

}  // namespace
}  // namespace muster::dialect::kueue
