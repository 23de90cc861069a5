#pragma once

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <functional>
#include <map>

#include "control/controller.h"
#include "support/queue_texts.h"

#define EXPECT_HAS(text, part) EXPECT_PRED_FORMAT2(testing::IsSubstring, part, text)

namespace muster::test {

// A live controller over objects in memory. It has no pods or nodes: Jobs name another scheduler, so quota alone
// admits, and a Job's status says that its pods run while it is not suspended.
class Stage {
 public:
  // `config` is members of a Configuration, in YAML's block style.
  explicit Stage(const std::string& config = "");

  // Each of these runs on until nothing is left to do at that time.
  void apply(const std::string& yaml);
  // A merge patch, by a user or another controller. A Workload may be named by its job.
  void patch(const std::string& kind, const std::string& name, const std::string& yaml);
  void remove(const std::string& kind, const std::string& name);
  void finish(const std::string& job);
  void wait(Duration time);
  void restart();

  // Null if there is none.
  const manifest::Value& get(const std::string& kind, const std::string& name) const;
  const manifest::Value& workload(const std::string& job) const { return get("Workload", job); }
  // "True/Admitted", or empty.
  std::string condition(const std::string& job, const std::string& type) const;
  std::string why(const std::string& name, const std::string& kind = "Job");
  // The Jobs that are not suspended: "a b".
  std::string running() const;
  std::vector<const manifest::Value*> all(const std::string& kind) const;

  std::unique_ptr<control::Controller> controller;
  Time now = 1'000'000 * kSecond;
  control::Peers peers;
  bool servesWorkloads = true;
  bool podsBecomeReady = true;
  // The pods of a suspended Job have yet to stop.
  bool podsLinger = false;
  // Writes whose description has this text are refused.
  std::string refuses;
  // Only one write of a step lands, picked by this number, and the controller then starts afresh.
  std::optional<size_t> crashes;
  std::function<void()> afterWrite;
  // "create Workload", "status Workload", "patch Job", "delete Pod". Reports are left out.
  std::vector<std::string> writes;
  std::vector<std::string> events;
  std::vector<std::string> problems;
  int reports = 0;

 private:
  using Key = std::pair<std::string, std::string>;

  Key keyOf(const std::string& kind, const std::string& name) const;
  void store(manifest::Value object);
  void erase(const Key& key);
  void run();
  bool runJobs();
  bool sendReports();
  control::WriteOutcome carryOut(const control::Write& write);
  control::WriteOutcome applyPatch(const control::ObjectRef& ref, const manifest::Value& patch, bool status);

  control::Options options_{.schedulerNames = {"muster"}, .mostCreatesUnderWay = 64, .choreDelay = 500};
  std::map<Key, manifest::Value> objects_;
  int version_ = 0;
};

// A pod of one CPU in the queue "team". With `groupOf`, it is one of that many in the pod group "crew".
std::string gatedPod(const std::string& name, int groupOf = 0);
// Their names, run together.
std::string ungatedPods(const Stage& stage);
std::string bareWorkload(const std::string& name, int pods);

}  // namespace muster::test
