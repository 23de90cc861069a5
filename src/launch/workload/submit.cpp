#include "launch/workload/submit.h"

#include <algorithm>

#include "base/assets.h"
#include "base/error.h"
#include "base/files.h"
#include "base/signals.h"
#include "launch/cloud/drivers.h"
#include "launch/cloud/objects.h"
#include "launch/workload/fit.h"
#include "launch/workload/image.h"
#include "launch/workload/job_set.h"
#include "manifest/yaml.h"

namespace muster::launch {
namespace {

using manifest::Value;

[[noreturn]] void failAsTaken(const std::string& name) {
  fail("workload {0} exists already; choose another name, or run `muster workload delete --workload {0}`", name);
}

// For steps without which the workload may well run.
void tryOrWarn(std::string_view what, const std::function<void()>& attempt) {
  try {
    attempt();
  } catch (const Interrupted&) {
    throw;
  } catch (const Error& error) {
    fmt::print(stderr, "warning: could not {}: {}\n", what, error.what());
  }
}

// The JobSet's schema lets through pods that the server refuses only later, where nobody looks.
void checkPodsWithServer(kube::Client& client, const Value& jobSet, const std::string& space) {
  for (const Value& replicated : jobSet["spec"]["replicatedJobs"].items()) {
    Value job = Value::object({{"apiVersion", "batch/v1"}, {"kind", "Job"}, {"spec", replicated["template"]["spec"]}});
    job.at("metadata").at("generateName") = "trial-";
    const kube::Response response =
        client.call(kube::Request::post(kube::withQuery(kube::resources::jobs().path(space), "dryRun", "All"), job));
    if (response.status == 422) refuse("the cluster would refuse the workload's pods: {}", response.message);
  }
}

void planAccess(Session& session, const Site& site, bool accountNeeded, Plan& plan) {
  kube::Client* client = session.reader();
  std::vector<Value> missing;
  manifest::forEachYamlObject(asset("launch/workload-access.yaml"), [&](Value object) {
    object.at("metadata").at("namespace") = site.space;
    if (client == nullptr || client->call(kube::Request::get(client->pathOf(object))).notFound())
      missing.push_back(std::move(object));
  });
  if (missing.empty()) return;
  plan.add({.title = "Let pods find their peers", .objects = missing, .action = [=] {
              for (const Value& object : missing) {
                if (accountNeeded && object["kind"].text() == "ServiceAccount") {
                  client->apply(object);
                } else {
                  tryOrWarn("create " + objectName(object), [&] { client->apply(object); });
                }
              }
            }});
}

// Someone who may not change a bucket's policy may have been given access already, so a refusal only warns.
void planBucketAccess(Session& session, const Site& site, Plan& plan) {
  kube::Client* client = session.reader();
  if (!session.isGke()) return;
  for (const Storage& storage : site.storages) {
    if (storage.type != "gcsfuse") continue;
    const auto grant = [&session, client, storage] {
      const std::string handle = client == nullptr ? storage.name : volumeHandleOf(*client, storage);
      const std::string number =
          session.ask({"gcloud", "projects", "describe", session.project(), "--format=value(projectNumber)"}, "NUMBER");
      session.ask(bucketGrantCommand(storage, handle, session.project(), number));
    };
    if (session.dryRun()) {
      grant();
      continue;
    }
    plan.add({.title = fmt::format("Let {} use the bucket of {}", kWorkloadAccount, storage.name),
              .action = [grant] { tryOrWarn("grant access", grant); }});
  }
}

void planExperiment(Session& session, const Site& site, Plan& plan) {
  const auto setting = [&](std::string_view name) {
    return std::ranges::find(site.environment, name, &Variable::name)->value;
  };
  const auto vertex = [&](Arguments words) {
    words.insert(words.begin(), {"gcloud", "beta", "ai"});
    words.insert(words.end(), {"--project=" + session.project(), "--region=" + setting("TENSORBOARD_REGION")});
    return words;
  };
  const std::string ending = "," + setting("TENSORBOARD_NAME");
  const std::vector<std::string> boards = linesOf(session.ask(
      vertex({"tensorboards", "list", "--format=csv[no-heading](name.basename(),displayName)"}), "0" + ending));
  const auto board = std::ranges::find_if(boards, [&](const std::string& line) { return line.ends_with(ending); });
  if (board == boards.end())
    fail("the cluster's Tensorboard {} is gone; run `muster cluster create` again", ending.substr(1));
  const std::string id = board->substr(0, board->find(','));
  const std::string experiment = setting("EXPERIMENT_NAME");
  if (std::ranges::count(
          linesOf(session.ask(vertex({"tensorboard-experiments", "list", id, "--format=value(name.basename())"}))),
          experiment) > 0)
    return;
  plan.add({.title = "Create experiment " + experiment,
            .command = vertex({"tensorboard-experiments", "create", id, "--tensorboard-experiment-id=" + experiment,
                               "--display-name=" + experiment})});
}

void showConsoleLinks(Session& session, const WorkloadRequest& request, const Site& site) {
  constexpr std::string_view kConsole = "https://console.cloud.google.com";
  const auto link = [&](std::string_view label, const std::string& path) {
    tell(fmt::format("{}: {}{}", label, kConsole, kube::withQuery(path, "project", session.project())));
  };
  link("Console", fmt::format("/kubernetes/service/{}/{}/{}/{}/details", session.location(), session.cluster(),
                              site.space, request.name));
  const std::string filter = fmt::format(
      "resource.type=\"k8s_container\"\nresource.labels.cluster_name=\"{}\"\nresource.labels.namespace_name=\"{}"
      "\"\nresource.labels.pod_name:\"{}-{}\"",
      session.cluster(), site.space, request.name, request.pathways.enabled ? "" : "slice-job-0-0-");
  link("Logs", "/logs/query;" + kube::withQuery("", "query", filter).substr(1) + ";duration=P1D");
  const auto dashboard = [&](std::string_view label, std::string_view title) {
    const std::vector<std::string> found =
        linesOf(session.ask({"gcloud", "monitoring", "dashboards", "list", "--project=" + session.project(),
                             fmt::format("--filter=displayName:'GKE - TPU {} Dashboard'", title),
                             "--format=value(name)", "--verbosity=error"}));
    if (found.size() == 1) link(label, "/monitoring/dashboards/builder/" + found[0].substr(found[0].rfind('/') + 1));
  };
  if (!request.device.isTpu()) return;
  tryOrWarn("look for dashboards", [&] {
    dashboard("Metrics", "Monitoring");
    if (request.stackTraces) dashboard("Stack traces", "Logging");
  });
}

}  // namespace

void submitWorkload(Session& session, const WorkloadRequest& request) {
  for (const std::string& note : checkRequest(request)) tell(note);
  const Site site = surveySite(session, request);
  for (const std::string& note : site.notes) tell(note);
  kube::Client* client = session.reader();
  if (client != nullptr && client->find(jobSets().path(site.space, request.name))) failAsTaken(request.name);

  Plan plan(session);
  const Value jobSet = jobSetFor(request, site, planImage(session, request, site, plan));
  if (client != nullptr && !request.skipFitCheck) {
    const Fit fit = checkFit(*client, jobSet, site.elastic);
    if (fit.verdict == Fit::Verdict::Never)
      fail(
          "workload {} on {} can never run in this cluster, even an empty one: {}\n"
          "Ask for less, or give --skip-validation to submit it all the same.",
          request.name, request.device.name, fit.reason);
    if (fit.verdict == Fit::Verdict::OnceGrown) tell("note: it starts only if the cluster adds nodes: " + fit.reason);
    if (fit.verdict == Fit::Verdict::Unknown) tell("note: did not check that the workload fits: " + fit.reason);
  }
  if (!session.dryRun()) checkPodsWithServer(*client, jobSet, site.space);
  if (!request.manifestFile.empty()) writeFile(request.manifestFile, manifest::toYaml(jobSet), 0600);

  planAccess(session, site, !site.storages.empty() || (site.likeGke && !site.networks.empty()), plan);
  planBucketAccess(session, site, plan);
  if (request.tensorboard && session.isGke()) planExperiment(session, site, plan);
  if (site.needsPlacementPolicy && session.isGke()) planWorkloadPolicy(session, request.device, plan);
  plan.add({.title = "Submit workload " + request.name, .objects = {jobSet}, .action = [&] {
              const kube::Response response = client->call(kube::Request::post(jobSets().path(site.space), jobSet));
              if (response.conflict() && response.outcome == kube::Outcome::Refused) failAsTaken(request.name);
              response.check();
            }});
  plan.carryOut("`muster workload list` shows whether it was submitted; if not, run the same command again.");

  if (!session.dryRun()) {
    fmt::print("workload {} created{}\n", request.name, site.queue.empty() ? "" : " in queue " + site.queue);
    std::fflush(stdout);
  }
  if (request.pathways.headless) {
    tell(
        fmt::format("Once its head runs, `kubectl port-forward -n {} job/{}-pathways-head-0 29000`, and set "
                    "JAX_PLATFORMS=proxy and JAX_BACKEND_TARGET=grpc://127.0.0.1:29000. "
                    "It runs until you delete it.",
                    site.space, request.name));
  }
  if (session.isGke()) showConsoleLinks(session, request, site);
}

}  // namespace muster::launch
