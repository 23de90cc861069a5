#pragma once

#include <map>

#include "control/controller.h"
#include "dialect/history/notice.h"
#include "serve/history/ledger.h"
#include "serve/history/reader.h"

namespace muster::test {

// The tests give times as seconds after this midnight.
inline constexpr Time kMidnight = 20'000 * serve::kHistoryDay;

inline Time timeAt(int64_t seconds) { return kMidnight + seconds * kSecond; }

// This stands for the ConfigMaps of kube-system.
struct StoredHistory {
  void write(const std::vector<manifest::Value>& objects);
  manifest::Value head() const;
  // It reads at the time of the last write.
  serve::HistoryReader reader() const;
  // Each is "NAME ATTEMPTS GPU-SECONDS", with commas between them.
  std::string totalsBy(Symbol dialect::UseRow::* name, const dialect::Period& period = {}) const;

  std::map<std::string, manifest::Value> maps;
};

// A controller and its ledger, on two nodes: n1 has H100s and n2 has A100s.
class Replica {
 public:
  Replica(StoredHistory& stored, int64_t startedAt, const std::string& objects = "");

  void apply(const std::string& yaml);
  void remove(std::string_view apiVersion, std::string_view kind, std::string_view name);
  void standBy(int64_t at) { controller_.catchUp(timeAt(at)); }
  void step(int64_t at) { controller_.step(timeAt(at)); }
  // This steps, and writes the history.
  void lead(int64_t at);

  std::vector<dialect::Notice> notices;

 private:
  StoredHistory& stored_;
  Time startedAt_;
  control::Controller controller_;
  std::optional<serve::HistoryLedger> ledger_;
};

// A pod that muster has bound. The strings are members in YAML's flow style.
struct PodOnNode {
  std::string name;
  int64_t from = 0;
  int gpus = 1;
  std::string node = "n1";
  std::string job;
  std::string annotations;
  std::string labels;

  std::string running() const { return text("phase: Running"); }
  std::string exited(int64_t at, int code = 0) const;
  std::string text(const std::string& status, const std::string& metadata = "") const;
};

// Its pods are one gang, unless there are more completions than two.
std::string indexedJob(const std::string& name, const std::string& annotations = "", const std::string& status = "",
                       int completions = 2);

}  // namespace muster::test
