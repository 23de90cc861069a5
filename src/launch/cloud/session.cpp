#include "launch/cloud/session.h"

#include <algorithm>

#include "base/process.h"
#include "base/prompt.h"
#include "base/shell.h"
#include "base/signals.h"
#include "base/text.h"
#include "launch/cloud/names.h"

namespace muster::launch {
namespace {

bool hasContext(const std::string& name) {
  try {
    kube::loadConfig("", name);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

RunResult runQuery(const Arguments& command) {
  requireProgram(command.at(0));
  RunResult result = runProgram(command, {.timeout = 5 * kMinute});
  if (stopRequested()) throw Interrupted();
  while (result.output.ends_with('\n')) result.output.pop_back();
  return result;
}

[[noreturn]] void failQuery(const Arguments& command, const RunResult& result) {
  fail("this failed: {}\n{}", shellLine(command), explainFailure(result.errors));
}

}  // namespace

Session::Session(Target target) : target_(std::move(target)) {
  if (!target_.project.empty()) checkProject(target_.project);
  if (!target_.zone.empty()) checkZone(target_.zone);
}

std::string Session::gcloudSetting(const std::string& key, std::string_view flag, std::string_view pretended) {
  if (dryRun()) {
    fmt::print(stderr, "Without {}, {} stands for gcloud's setting {}.\n", flag, pretended, key);
    return std::string(pretended);
  }
  std::string value = ask({"gcloud", "config", "get", key});
  if (value.empty()) refuse("give {}, or set a default with `gcloud config set {} ...`", flag, key);
  (key == "project" ? checkProject : checkZone)(value);
  return value;
}

const std::string& Session::project() {
  if (target_.project.empty()) target_.project = gcloudSetting("project", "--project", "PROJECT");
  return target_.project;
}

const std::string& Session::zone() {
  if (target_.zone.empty()) target_.zone = gcloudSetting("compute/zone", "--zone", "REGION-ID-ZONE");
  return target_.zone;
}

std::string Session::region() { return zone().substr(0, zone().rfind('-')); }

std::string Session::findLocation() {
  if (!location_.empty()) return location_;
  if (cluster().empty()) refuse("give --cluster");
  checkName("cluster", cluster(), 63);
  // The filter may also match longer names.
  const std::string listed = ask({"gcloud", "container", "clusters", "list", "--project=" + project(),
                                  "--filter=name=" + cluster(), "--format=csv[no-heading](name,location)"});
  std::vector<std::string> places;
  for (const std::string& line : linesOf(listed)) {
    if (line.starts_with(cluster() + ",")) places.push_back(line.substr(cluster().size() + 1));
  }
  if (places.size() > 1 || !target_.zone.empty()) {
    std::erase_if(places, [&](const std::string& place) { return !(place + "-").starts_with(region() + "-"); });
  }
  if (places.size() > 1) {
    std::erase_if(places, [&](const std::string& place) { return place != zone() && place != region(); });
  }
  if (!places.empty()) location_ = std::ranges::max(places);
  return location_;
}

const std::string& Session::location() {
  if (location_.empty() && dryRun()) location_ = region();
  if (findLocation().empty()) {
    fail("project {} has no cluster {}{}. `muster cluster list` shows the clusters", project(), cluster(),
         target_.zone.empty() ? "" : " in " + region());
  }
  return location_;
}

std::string Session::ask(const Arguments& command, std::string_view pretended) {
  if (dryRun()) {
    fmt::print("{}\n", shellLine(command));
    return std::string(pretended);
  }
  RunResult result = runQuery(command);
  if (result.exitCode != 0) failQuery(command, result);
  return std::move(result.output);
}

std::optional<std::string> Session::askIfExists(const Arguments& command) {
  if (dryRun()) {
    ask(command);
    return std::nullopt;
  }
  RunResult result = runQuery(command);
  if (result.exitCode == 0) return std::move(result.output);
  const std::string complaint = lowerCase(result.errors);
  for (const char* absence : {"not found", "not_found", "matched no objects"}) {
    if (complaint.contains(absence)) return std::nullopt;
  }
  failQuery(command, result);
}

Arguments Session::clusterCommand(std::string_view verb, const Arguments& rest) {
  Arguments command{"gcloud",
                    "container",
                    "clusters",
                    std::string(verb),
                    cluster(),
                    "--project=" + project(),
                    "--location=" + location()};
  command.insert(command.end(), rest.begin(), rest.end());
  return command;
}

bool Session::isLocal() const {
  if (gke_.value_or(false) || !isDnsLabel(cluster()) || !target_.context.empty()) return false;
  const std::string kubeconfig = localClusterFolder(cluster()) + "/kubeconfig";
  return (target_.kubeconfig.empty() || target_.kubeconfig == kubeconfig) && access(kubeconfig.c_str(), F_OK) == 0;
}

void Session::findKubeconfig() {
  if (cluster().empty() || !target_.kubeconfig.empty() || !target_.context.empty()) {
    gke_ = false;
  } else if (isLocal()) {
    target_.kubeconfig = localClusterFolder(cluster()) + "/kubeconfig";
    gke_ = false;
  } else {
    gke_ = !hasContext(cluster());
    if (!*gke_) target_.context = cluster();
  }
}

bool Session::isGke() {
  if (!gke_) findKubeconfig();
  return *gke_;
}

Arguments Session::credentialsCommand() { return clusterCommand("get-credentials", {"--dns-endpoint"}); }

kube::Client& Session::client() {
  if (client_) return *client_;
  if (isGke() && target_.kubeconfig.empty() && target_.context.empty()) {
    if (dryRun()) fail("a dry run does not connect to a GKE cluster");
    if (findProgram("gcloud").empty()) {
      fail(
          "{} is neither a local cluster nor a context of the kubeconfig, and gcloud is not on PATH to look for it in "
          "GKE. Install gcloud (https://cloud.google.com/sdk/docs/install), or leave out --cluster to use the current "
          "context",
          cluster());
    }
    // Clusters that others made may have no DNS endpoint.
    if (runQuery(credentialsCommand()).exitCode != 0) ask(clusterCommand("get-credentials"));
    // By name, since another command may be changing the current context.
    const std::string context = fmt::format("gke_{}_{}_{}", project(), location(), cluster());
    if (hasContext(context)) target_.context = context;
  }
  if (!loop_) loop_ = std::make_unique<kube::EventLoop>();
  auto connected = std::make_unique<kube::Client>(*loop_, kube::loadConfig(target_.kubeconfig, target_.context));
  connected->checkConnection();
  client_ = std::move(connected);
  return *client_;
}

kube::Client* Session::reader() {
  if (!dryRun()) return &client();
  if (unreachable_ || isGke()) return nullptr;
  try {
    return &client();
  } catch (const Interrupted&) {
    throw;
  } catch (const Error&) {
    unreachable_ = true;
    return nullptr;
  }
}

Arguments Session::kubectlFlags() {
  if (isGke() && !dryRun()) client();
  Arguments flags;
  if (!target_.kubeconfig.empty()) flags.push_back("--kubeconfig=" + target_.kubeconfig);
  if (!target_.context.empty()) flags.push_back("--context=" + target_.context);
  return flags;
}

void Session::confirm(std::string_view question) const {
  if (!force() && !dryRun()) confirmOrFail(question);
}

}  // namespace muster::launch
