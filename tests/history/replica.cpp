#include "replica.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "base/strings.h"
#include "manifest/json.h"
#include "manifest/yaml.h"

namespace muster::test {

using manifest::Value;

void StoredHistory::write(const std::vector<Value>& objects) {
  for (const Value& object : objects) {
    size_t bytes = object["data"]["index.json"].text().size();
    for (const auto& [key, part] : object["binaryData"].members()) bytes += part.text().size() * 3 / 4;
    EXPECT_LT(bytes, 1 << 20);
    maps[std::string(object["metadata"]["name"].text())] = object;
  }
}

Value StoredHistory::head() const { return maps.contains("muster-history") ? maps.at("muster-history") : Value(); }

serve::HistoryReader StoredHistory::reader() const {
  const auto fetch = [this](const std::string& name) {
    return maps.contains(name) ? std::optional(maps.at(name)) : std::nullopt;
  };
  return {fetch, serve::indexIn(head()).countedUntil};
}

std::string StoredHistory::totalsBy(Symbol dialect::UseRow::* name, const dialect::Period& period) const {
  std::map<std::string, dialect::UseRow> sums;
  for (const dialect::UseRow& row : reader().use({.period = period}, name == &dialect::UseRow::job).rows)
    sums[(row.*name).str()].add(row);
  return joined(sums, ", ", [](const auto& sum) {
    return fmt::format("{} {} {:.10g}", sum.first, sum.second.attempts, sum.second.seconds[0]);
  });
}

Replica::Replica(StoredHistory& stored, int64_t startedAt, const std::string& objects)
    : stored_(stored),
      startedAt_(timeAt(startedAt)),
      controller_({.onAttempt = [](const dialect::Attempt& /*attempt*/) {},
                   .keepsHistory = true,
                   .onNotice = [this](const dialect::Notice& notice) { notices.push_back(notice); }}) {
  for (const auto& [node, model] : {std::pair("n1", "H100"), {"n2", "A100"}}) {
    apply(fmt::format(R"({{apiVersion: v1, kind: Node, metadata: {{name: {}, labels: {{nvidia.com/gpu.product: {}}}}},
                          status: {{allocatable: {{pods: 110, nvidia.com/gpu: 64}}}}}})",
                      node, model));
  }
  apply(objects);
}

void Replica::apply(const std::string& yaml) {
  manifest::forEachYamlObject(yaml, [this](const Value& object) {
    controller_.apply(*control::findKind(object["apiVersion"].text(), object["kind"].text()), object, kMidnight);
  });
}

void Replica::remove(std::string_view apiVersion, std::string_view kind, std::string_view name) {
  controller_.remove(*control::findKind(apiVersion, kind), "default", name);
}

void Replica::lead(int64_t at) {
  step(at);
  if (!ledger_) ledger_.emplace(stored_.head(), startedAt_, timeAt(at));
  ledger_->advance(controller_.takeProgress(timeAt(at)), timeAt(at));
  stored_.write(ledger_->layOut());
}

std::string PodOnNode::text(const std::string& status, const std::string& metadata) const {
  const std::string owner =
      fmt::format("{{apiVersion: batch/v1, kind: Job, name: {0}, uid: {0}, controller: true}}", job);
  return fmt::format(R"(---
apiVersion: v1
kind: Pod
metadata: {{name: {0}, uid: {0}, ownerReferences: [{1}], labels: {{{2}}},
           annotations: {{muster.dev/bound-at: '{3}', {4}}}, {5}}}
spec: {{nodeName: {6}, restartPolicy: Never, containers: [{{resources: {{limits: {{nvidia.com/gpu: {7}}}}}}}]}}
status: {{{8}}}
)",
                     name, job.empty() ? "" : owner, labels, formatTimestamp(timeAt(from)), annotations, metadata, node,
                     gpus, status);
}

std::string PodOnNode::exited(int64_t at, int code) const {
  return text(
      fmt::format("phase: {}, containerStatuses: [{{state: {{terminated: {{exitCode: {}, finishedAt: '{}'}}}}}}]",
                  code == 0 ? "Succeeded" : "Failed", code, formatTimestamp(timeAt(at))));
}

std::string indexedJob(const std::string& name, const std::string& annotations, const std::string& status,
                       int completions) {
  return fmt::format(R"(---
apiVersion: batch/v1
kind: Job
metadata: {{name: {0}, uid: {0}, annotations: {{{1}}}}}
spec: {{completionMode: Indexed, parallelism: 2, completions: {3}}}
status: {{{2}}}
)",
                     name, annotations, status, completions);
}

}  // namespace muster::test
