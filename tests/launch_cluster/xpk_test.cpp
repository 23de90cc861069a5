#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "base/files.h"
#include "base/shell.h"
#include "base/strings.h"
#include "manifest/json.h"
#include "manifest/yaml.h"
#include "support/stand_in_cloud.h"

// Compares dry runs with xpk's recorded ones. Each difference allowed here is in docs/clusters.md.
namespace muster::test {
namespace {

using manifest::Value;

struct Recording {
  Words arguments;
  std::vector<Words> commands;
  std::vector<Value> documents;
};

Recording readRecording(const std::string& path) {
  Recording recording;
  const std::string text = readFile(path);
  std::optional<std::string> file;
  for (std::string_view line : split(text, '\n')) {
    if (line.starts_with("[XPK]") && file) {
      manifest::forEachYamlObject(*file, [&](Value value) { recording.documents.push_back(std::move(value)); });
      file.reset();
    }
    if (file) *file += std::string(line) + "\n";
    if (line.starts_with("[XPK] Temp file")) file = "";
    if (line.starts_with("$ xpk ")) recording.arguments = shellWords(line.substr(6));
    if (const size_t at = line.find("we are executing "); at != line.npos) line.remove_prefix(at + 17);
    if (line.starts_with("gcloud ") || line.starts_with("kubectl ")) {
      recording.commands.push_back(shellWords(line.substr(0, line.find(" && "))));
    }
  }
  return recording;
}

// Its words, and its flags in one spelling and order. Values that a dry run makes up are left out.
std::set<std::string> meaningOf(const Words& command) {
  std::set<std::string> parts;
  std::string words;
  for (size_t i = 0; i < command.size(); ++i) {
    std::string word = command[i];
    if (!word.starts_with('-')) {
      words += word + " ";
      continue;
    }
    if (!word.contains('=') && i + 1 < command.size() && !command[i + 1].starts_with('-')) word += "=" + command[++i];
    if (word.starts_with("-n=")) word.replace(0, 2, "--namespace");
    if (word.starts_with("--patch=")) word = manifest::toJson(manifest::parseJson(word.substr(8)));
    for (const std::string_view flag :
         {"--cluster-version", "--node-version", "--autoprovisioning-config-file", "--labels"}) {
      if (word.starts_with(flag)) word = flag;
    }
    if (word != "--quiet") parts.insert(word);
  }
  parts.insert(words);
  return parts;
}

std::set<std::set<std::string>> changesIn(const std::vector<Words>& commands) {
  std::set<std::set<std::string>> changes;
  for (const Words& command : commands) {
    const std::string line = shellLine(command);
    const auto has = [&](std::string_view part) { return line.contains(part); };
    // xpk's dry run pretends that the new cluster lacks what it was just created with, and that the policy exists.
    if (has("clusters upgrade") || (has("clusters update") && (has("lustre") || has("--autoscaling-profile"))) ||
        has("resource-policies create")) {
      continue;
    }
    // ... and that it has no node pool to hand to the autoprovisioner.
    if (has("node-pools update")) continue;
    if (has(" create ") || has(" update ") || has(" delete ") || has(" https://") || has("patch deployment kueue")) {
      changes.insert(meaningOf(command));
    }
  }
  return changes;
}

void expectSameDocument(const Value& theirs, const DryRun& run) {
  const std::string_view kind = theirs["kind"].text();
  if (kind.empty()) {
    EXPECT_EQ(manifest::parseYaml(run.files.at(0).second), theirs);
  } else if (kind == "Deployment") {
    const auto resourcesOf = [](const Value& deployment) {
      return deployment["spec"]["template"]["spec"]["containers"].items()[0]["resources"];
    };
    const Words patch = run.commandsWith("patch deployment jobset-controller-manager").at(0);
    EXPECT_EQ(resourcesOf(manifest::parseJson(patch.back().substr(8))), resourcesOf(theirs));
  } else {
    Value ours = run.object(kind, theirs["metadata"]["name"].text());
    Value expected = theirs;
    ours.at("metadata").erase("annotations");
    if (kind == "ConfigMap") {
      ours.at("metadata").erase("namespace");
      ours.at("data").erase("device_type");
      expected.at("data").erase("xpk_version");
    }
    EXPECT_TRUE(ours == expected) << manifest::toYaml(ours) << "is not\n" << manifest::toYaml(expected);
  }
}

TEST(Xpk, RecordedClusterRunsMeanTheSame) {
  const std::string folder = sharedPath("upstream/xpk/");
  if (folder.empty()) GTEST_SKIP() << "the shared folder is absent";
  const StandInCloud cloud;
  for (const char* name : {"Basic_cluster_create", "Cluster_create_for_multi-host_nodepool",
                           "Cluster_create_with_gb200-4", "Cluster_create_with_Managed_Lustre_driver_and_legacy_port",
                           "NAP_cluster-create_with_pathways", "Cluster_delete"}) {
    SCOPED_TRACE(name);
    Recording recording = readRecording(folder + name + ".md");
    recording.arguments.emplace_back("--dry-run");
    EXPECT_EQ(cloud.muster(recording.arguments).exitCode, 0);
    const bool creates = recording.arguments.at(1) != "delete";
    if (creates) recording.arguments.emplace_back("--queue-controller=kueue");
    const DryRun run(cloud.muster(recording.arguments).output);
    EXPECT_GE(changesIn(recording.commands).size(), creates ? 5 : 1);
    EXPECT_EQ(changesIn(run.commands), changesIn(recording.commands));
    EXPECT_GE(recording.documents.size(), creates ? 12 : 0);
    for (const Value& document : recording.documents) expectSameDocument(document, run);
  }
}

// Module by module, but for the two that install what muster applies itself.
void expectSameBlueprint(const std::string& file, const Words& flags, const std::set<std::string>& differing) {
  std::string text = readFile(file);
  // The tags name xpk's Python classes.
  for (const std::string_view tag : {"!Blueprint", "!DeploymentGroup", "!DeploymentModule"}) {
    for (size_t at = text.find(tag); at != text.npos; at = text.find(tag)) text.erase(at, tag.size());
  }
  const Value theirs = manifest::parseYaml(text);
  StandInCloud cloud;
  cloud.answer("reservations describe", R"({"resourcePolicies": {"policy": "regions/r/test-reservation-placement"}})");
  cloud.failOn("gcluster deploy");
  Words arguments{"cluster",
                  "create",
                  "--project=foo",
                  "--zone=us-central1-c",
                  "--reservation=test-reservation",
                  "--authorized-networks=10.0.0.0/32",
                  "--muster-image=muster"};
  arguments.insert(arguments.end(), flags.begin(), flags.end());
  const RunResult result = cloud.muster(arguments);
  ASSERT_EQ(cloud.calls("gcluster deploy").size(), 1) << result.errors;
  const Value ours = manifest::parseYaml(readFile(cloud.calls("gcluster create").at(0).at(2)));
  EXPECT_EQ(ours["toolkit_modules_version"], theirs["toolkit_modules_version"]);
  EXPECT_EQ(ours["terraform_backend_defaults"]["configuration"]["bucket"],
            theirs["terraform_backend_defaults"]["configuration"]["bucket"]);
  const auto modulesOf = [&](const Value& blueprint) {
    Value modules;
    for (Value module : blueprint["deployment_groups"].items()[0]["modules"].items()) {
      module.erase("outputs");
      for (const std::string& setting : differing) module.at("settings").erase(setting);
      if (!module["source"].text().ends_with("kubectl-apply")) modules.push(module);
    }
    return modules;
  };
  EXPECT_TRUE(modulesOf(ours) == modulesOf(theirs)) << manifest::toYaml(modulesOf(ours)) << "is not\n"
                                                    << manifest::toYaml(modulesOf(theirs));
}

TEST(Xpk, BlueprintsMeanTheSame) {
  const std::string folder = sharedPath("upstream/xpk/");
  if (folder.empty()) GTEST_SKIP() << "the shared folder is absent";
  expectSameBlueprint(folder + "a3_mega.yaml",
                      {"--cluster=bar", "--device-type=h100-mega-80gb-8", "--default-pool-cpu-num-nodes=5",
                       "--default-pool-cpu-machine-type=e2-standard-32"},
                      {"release_channel", "version_prefix", "min_master_version"});
  expectSameBlueprint(folder + "a3_ultra.yaml",
                      {"--cluster=gke-a3-ultra", "--device-type=h200-141gb-8", "--default-pool-cpu-num-nodes=2",
                       "--enable-gcpfilestore-csi-driver", "--cluster-state-gcs-bucket=test-bucket"},
                      {"version_prefix", "min_master_version", "maintenance_exclusions"});
}

}  // namespace
}  // namespace muster::test
