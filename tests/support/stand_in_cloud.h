#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/process.h"
#include "manifest/value.h"
#include "support/paths.h"

namespace muster::test {

using Words = std::vector<std::string>;

// Stands in for gcloud, docker and gcluster, as programs on a PATH that holds no real one. It remembers the clusters,
// node pools, networks and the like that it was told to create, and answers `list` and `describe` for them. Whatever
// else it is asked succeeds and prints nothing, unless a rule says otherwise. Its default project is test-project,
// and its default zone us-central1-a.
//
// A rule applies to a command line, such as "gcloud filestore instances describe x", that contains its text. The
// newest rule wins.
class StandInCloud {
 public:
  // `get-credentials` hands out that kubeconfig.
  explicit StandInCloud(const std::string& kubeconfig = "");

  void addCluster(const std::string& name, const std::string& location = "us-central1") const;
  void answer(std::string_view text, std::string_view output);
  void failOn(std::string_view text, std::string_view message = kQuotaError);
  void hangOn(std::string_view text);
  void clearRules();
  // Another program to stand in for, such as kubectl; or one fewer.
  void addProgram(const std::string& name) const;
  void removeProgram(const std::string& name) const;

  // The command lines so far that contain the text, oldest first.
  std::vector<Words> calls(std::string_view text = "") const;
  void forgetCalls() const;

  // PATH, HOME, KUBECONFIG and the XDG folders, all private. Of real programs, PATH has git and the control plane's.
  Words environment() const;
  const std::string& home() const { return folder_.path(); }
  // In that environment. Later variables win.
  RunResult muster(Words arguments, const std::string& input = "", const Words& variables = {}) const;

  static constexpr std::string_view kQuotaError =
      "ERROR: (gcloud) ResponseError: code=403, message=Insufficient quota to satisfy the request: Quota 'TPUS' "
      "exceeded. Limit: 16.0 in region us-central1.";

 private:
  void addRule(std::string_view text, std::string_view kind, std::string_view content);

  ScratchFolder folder_;
  int rules_ = 0;
};

// What a launcher command printed under --dry-run.
struct DryRun {
  explicit DryRun(std::string_view script);

  // Those whose line contains the text.
  std::vector<Words> commandsWith(std::string_view text) const;
  // Null if there is none. Without a name, the first of that kind.
  manifest::Value object(std::string_view kind, std::string_view name = "") const;

  std::vector<Words> commands;
  std::vector<manifest::Value> objects;
  // Path and content.
  std::vector<std::pair<std::string, std::string>> files;
};

}  // namespace muster::test
