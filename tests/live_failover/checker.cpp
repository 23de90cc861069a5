#include "checker.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace muster::test {
namespace {

using manifest::Value;

bool hasCondition(const Value& object, std::string_view type) {
  return std::ranges::any_of(object["status"]["conditions"].items(), [&](const Value& condition) {
    return condition["type"].text() == type && condition["status"].text() == "True";
  });
}

int64_t gpusIn(const Value& resources) {
  const Value& amount = resources["nvidia.com/gpu"];
  return amount.isText() ? std::stoll(std::string(amount.text())) : amount.integer();
}

bool holdsRoom(const Value& pod) {
  const std::string_view phase = pod["status"]["phase"].text();
  return !pod["spec"]["nodeName"].text().empty() && phase != "Succeeded" && phase != "Failed";
}

// From a list such as "0,2-4".
std::set<std::string> indexesIn(const std::string& list) {
  std::set<std::string> indexes;
  for (size_t at = 0, length = 0; at < list.size(); at += length + 1) {
    const int first = std::stoi(list.substr(at), &length);
    int last = first;
    if (list[at + length] == '-') last = std::stoi(list.substr(at += length + 1), &length);
    for (int index = first; index <= last; ++index) indexes.insert(std::to_string(index));
  }
  return indexes;
}

}  // namespace

Checker::Mirror::Mirror(kube::Client& client, kube::Resource resource, std::function<void()> onChange)
    : watch(
          client, {.resource = std::move(resource), .space = "default", .wholeObjects = true},
          {.onListStart =
               [this] {
                 listing = true;
                 listed.clear();
               },
           .onListEnd =
               [this] {
                 listing = false;
                 objects.swap(listed);
               },
           .onChanged =
               [this, onChange = std::move(onChange)](const Value& object) {
                 (listing ? listed : objects)[std::string(object["metadata"]["name"].text())] = object;
                 if (onChange) onChange();
               },
           .onDeleted = [this](const Value& object) { objects.erase(std::string(object["metadata"]["name"].text())); },
           .onFailure = [](const kube::Response& /*expected*/) {}}) {}

Checker::Checker(kube::Client& client, int gpusEach, int kueueQuota)
    : gpusEach_(gpusEach),
      kueueQuota_(kueueQuota),
      pods_(client, kube::resources::pods()),
      jobs_(client, kube::resources::jobs()),
      workloads_(client, {"kueue.x-k8s.io/v1beta2", "Workload", "workloads"}, [this] { reviewWorkloads(); }) {}

std::vector<std::string> Checker::podsOn(std::string_view node) const {
  std::vector<std::string> names;
  for (const auto& [name, pod] : pods_.objects) {
    if (pod["spec"]["nodeName"].text() == node) names.push_back(name);
  }
  return names;
}

int Checker::unfinishedOn(std::string_view node) const {
  const auto isThere = [&](const auto& entry) {
    return entry.second["spec"]["nodeName"].text() == node && holdsRoom(entry.second);
  };
  return static_cast<int>(std::ranges::count_if(pods_.objects, isThere));
}

int64_t Checker::reservedGpus() const {
  int64_t reserved = 0;
  for (const auto& [name, workload] : workloads_.objects) {
    if (hasCondition(workload, "Finished")) continue;
    for (const Value& podSet : workload["status"]["admission"]["podSetAssignments"].items()) {
      // resourceUsage stays as it was admitted, while the pods that have succeeded give their part back.
      const int64_t admitted = podSet["count"].integer();
      int64_t holding = admitted;
      for (const Value& done : workload["status"]["reclaimablePods"].items()) {
        if (done["name"] == podSet["name"]) holding -= done["count"].integer();
      }
      reserved += gpusIn(podSet["resourceUsage"]) * holding / admitted;
    }
  }
  return reserved;
}

void Checker::reviewWorkloads() {
  std::set<std::string_view> owners;
  for (const auto& [name, workload] : workloads_.objects) {
    if (workload["status"]["admission"].isNull() || hasCondition(workload, "Finished")) continue;
    for (const Value& owner : workload["metadata"]["ownerReferences"].items()) {
      if (!owners.insert(owner["uid"].text()).second) violations_.insert(name + " admits its job a second time");
    }
  }
}

void Checker::review() {
  gangs_.clear();
  for (const auto& [name, job] : jobs_.objects) {
    gangs_[name] = {.size = static_cast<int>(job["spec"]["parallelism"].integer()),
                    .complete = hasCondition(job, "Complete"),
                    .succeeded = indexesIn(std::string(job["status"]["completedIndexes"].text()))};
    if (hasCondition(job, "Failed")) violations_.insert("job " + name + " failed");
  }
  std::map<std::string, int64_t> used;
  for (const auto& [name, pod] : pods_.objects) {
    const int64_t gpus = gpusIn(pod["spec"]["containers"].items()[0]["resources"]["limits"]);
    if (holdsRoom(pod)) used[std::string(pod["spec"]["nodeName"].text())] += gpus;
  }
  for (const auto& [name, pod] : pods_.objects) {
    const Value& metadata = pod["metadata"];
    const auto gang = gangs_.find(std::string(metadata["labels"]["gang"].text()));
    if (gang == gangs_.end() || !metadata["deletionTimestamp"].isNull()) continue;
    if (pod["status"]["phase"].text() == "Succeeded") {
      gang->second.succeeded.emplace(metadata["annotations"]["batch.kubernetes.io/job-completion-index"].text());
    } else if (holdsRoom(pod)) {
      gang->second.running.push_back(name);
      gang->second.onBadNode |= used[std::string(pod["spec"]["nodeName"].text())] > gpusEach_;
    }
  }

  std::set<std::pair<std::string, std::string>> wrongs;
  for (const auto& [node, gpus] : used) {
    if (gpus > gpusEach_) wrongs.emplace("overcommitted node", node);
  }
  for (const auto& [name, gang] : gangs_) {
    if (!gang.running.empty() && !gang.whole()) wrongs.emplace("half gang", name);
  }
  if (reservedGpus() > kueueQuota_) wrongs.emplace("overdrawn cohort", "");
  endure(wrongs);
}

void Checker::endure(const std::set<std::pair<std::string, std::string>>& wrongs) {
  const Time before = std::exchange(reviewedAt_, steadyClock());
  if (!outage_) clock_ += reviewedAt_ - before;
  const Time now = clock_;
  std::erase_if(wrongSince_, [&](const auto& entry) { return !wrongs.contains(entry.first); });
  for (const auto& wrong : wrongs) {
    const auto [since, isNew] = wrongSince_.emplace(wrong, now);
    Spells& spells = spells_[wrong.first];
    spells.count += static_cast<int>(isNew);
    spells.longest = std::max(spells.longest, now - since->second);
    if (now - since->second > kPatience)
      violations_.insert(fmt::format("{} {} was never put right", wrong.first, wrong.second));
  }
}

}  // namespace muster::test
