#include <re2/re2.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <tuple>

#include "base/error.h"
#include "base/own_program.h"
#include "base/sha1.h"
#include "base/signals.h"
#include "install/install.h"
#include "launch/cloud/names.h"
#include "launch/cluster/gke.h"
#include "launch/cluster/software.h"
#include "local/fleet_host.h"
#include "manifest/json.h"

namespace muster::launch {
namespace {

using manifest::Value;

constexpr int kControllerTries = 5;
constexpr std::string_view kJobSetRelease = "v0.10.1";

Value deploymentIn(kube::Client* client, std::string_view space, std::string_view name) {
  return client == nullptr ? Value() : client->find(kube::resources::deployments().path(space, name)).value_or(Value());
}

std::string imageOf(const Value& deployment) {
  const auto containers = deployment["spec"]["template"]["spec"]["containers"].items();
  return containers.empty() ? "" : std::string(containers.front()["image"].text());
}

// Zeros for an image with no version in its tag.
std::tuple<int, int, int> versionIn(const std::string& text) {
  auto [first, second, third] = std::tuple{0, 0, 0};
  RE2::PartialMatch(text, R"((?:^|:)v(\d+)\.(\d+)\.(\d+))", &first, &second, &third);
  return {first, second, third};
}

// A blueprint taints its system pool, and a flex cluster has no other nodes.
Value systemTolerations() {
  return Value::array({Value::object(
      {{"key", "components.gke.io/gke-managed-components"}, {"operator", "Exists"}, {"effect", "NoSchedule"}})});
}

// Tells one build of this program from another, without reading it.
std::string ownImageTag() {
  struct stat file{};
  stat(ownProgramFile().c_str(), &file);
  return sha1Hex(fmt::format("{} {}.{}", file.st_size, file.st_mtim.tv_sec, file.st_mtim.tv_nsec)).substr(0, 12);
}

void checkDocker(Session& session) {
  constexpr std::string_view kWayOut = "muster has no published image, so it builds one. Or give --muster-image";
#ifndef __x86_64__
  fail("this program was not built for the amd64 nodes that would run it. {}", kWayOut);
#endif
  try {
    session.ask({"docker", "info"});
  } catch (const Error& error) {
    if (stopRequested()) throw;
    fail("{}\n{}, or --queue-controller kueue. Nothing was created", error.what(), kWayOut);
  }
}

std::string planImageBuild(Session& session, Plan& plan) {
  checkDocker(session);
  const std::string registry = session.region() + "-docker.pkg.dev";
  // A project such as example.com:ml is example.com/ml in an image's name.
  std::string project = session.project();
  std::ranges::replace(project, ':', '/');
  std::string image = fmt::format("{}/{}/muster/muster:{}", registry, project, ownImageTag());
  const auto repository = [&](const char* verb) -> Arguments {
    return {"gcloud",
            "artifacts",
            "repositories",
            verb,
            "muster",
            "--project=" + session.project(),
            "--location=" + session.region()};
  };
  if (!session.askIfExists(repository("describe"))) {
    Step create{.title = "Create an image repository", .command = repository("create")};
    create.command.emplace_back("--repository-format=docker");
    plan.add(std::move(create));
  } else if (!session
                  .askIfExists({"gcloud", "artifacts", "docker", "images", "describe", image,
                                "--project=" + session.project(), "--format=value(image_summary.digest)"})
                  .value_or("")
                  .empty()) {
    return image;
  }
  const std::string context = stateFolder() + "/image";
  plan.add({.title = "Put this program and its Containerfile in " + context, .action = [context] {
              std::filesystem::remove_all(context);
              std::filesystem::create_directories(context);
              install::writeImageContext(context);
            }});
  plan.add({.title = "Build muster's image",
            .command = {"docker", "build", "--platform=linux/amd64", "--file=" + context + "/Containerfile",
                        "--tag=" + image, context}});
  plan.add({.title = "Check that the image runs",
            .command = {"docker", "run", "--rm", "--network=none", image, "--version"}});
  plan.add({.title = "Let docker sign in to " + registry,
            .command = {"gcloud", "auth", "configure-docker", registry, "--quiet"}});
  plan.add({.title = "Push the image", .command = {"docker", "push", image}, .tries = 2});
  return image;
}

// Installs `project` ("kueue" or "jobset") from its release unless the cluster has that version or a later one.
void planUpstreamController(Session& session, const ClusterSpec& spec, kube::Client* client, const std::string& project,
                            const std::string& version, Plan& plan) {
  const std::string space = project + "-system";
  const std::string name = project + "-controller-manager";
  const std::string installed = imageOf(deploymentIn(client, space, name));
  const bool older = versionIn(installed) != std::tuple{0, 0, 0} && versionIn(installed) < versionIn(version);
  if (installed.empty() || older) {
    plan.add({.title = fmt::format("Install {} {}", project, version),
              .command = {"kubectl", "apply", "--server-side", "--force-conflicts", "-f",
                          fmt::format("https://github.com/kubernetes-sigs/{}/releases/download/{}/manifests.yaml",
                                      project, version)},
              .tries = kControllerTries,
              .destroys = older ? fmt::format("the controller {}, by {}", installed, version) : ""});
  }
  const auto patchFor = [kueue = project == "kueue", tainted = spec.device.blueprint](int64_t nodes) {
    const std::string memory = fmt::format("{}Mi", controllerMemoryMebibytes(nodes));
    const Value sized =
        Value::object({{"cpu", std::to_string(std::max<int64_t>((nodes + 249) / 250, 2))}, {"memory", memory}});
    Value container = Value::object({{"name", "manager"}});
    container.at("resources").at("requests") = kueue ? sized : Value::object({{"cpu", "1000m"}, {"memory", "128Mi"}});
    container.at("resources").at("limits") = kueue ? sized : Value::object({{"memory", memory}});
    Value patch;
    Value& pod = patch.at("spec").at("template").at("spec");
    pod.at("containers").push(container);
    if (tainted) pod.at("tolerations") = systemTolerations();
    return patch;
  };
  // A pool that autoscales may have no nodes yet.
  const int64_t planned = spec.nodes() + spec.systemNodes;
  plan.add({.title = fmt::format("Size {}'s controller for the cluster", project),
            .action =
                [&session, patchFor, planned, path = kube::resources::deployments().path(space, name)] {
                  int64_t nodes = 0;
                  session.client().forEach(kube::resources::nodes().path(), [&](const Value&) { ++nodes; });
                  const Value patch = patchFor(std::max(nodes, planned));
                  session.client().call(kube::Request::patch(path, patch, kube::kStrategicPatch)).check();
                },
            .equivalent = {"kubectl", "patch", "deployment", name, "--namespace=" + space, "--type=strategic",
                           "--patch=" + manifest::toJson(patchFor(planned))},
            .tries = kControllerTries});
  plan.add(
      {.title = fmt::format("Wait for {}'s controller", project),
       .command = {"kubectl", "rollout", "status", "deployment/" + name, "--namespace=" + space, "--timeout=10m"}});
}

}  // namespace

int64_t controllerMemoryMebibytes(int64_t nodes) { return std::max<int64_t>((nodes * 12 + 9) / 10, 4096); }

std::string planMusterImage(Session& session, const ClusterSpec& spec, kube::Client* client, Plan& plan) {
  if (spec.kueue || (client != nullptr && local::FleetHost::folderOf(*client) && !session.isGke())) return "";
  const std::string installed = imageOf(deploymentIn(client, install::kNamespace, install::kName));
  const Value kueue = deploymentIn(client, "kueue-system", "kueue-controller-manager");
  if (installed.empty() && !kueue.isNull() && kueue["spec"]["replicas"].integer(1) > 0) {
    refuse(
        "Kueue runs in this cluster. Keep it with --queue-controller kueue, or first put muster in with `muster "
        "install`");
  }
  if (!spec.musterImage.empty() || !installed.empty()) return spec.musterImage == installed ? "" : spec.musterImage;
  if (!session.isGke()) refuse("muster has no published image: give --muster-image, or --queue-controller kueue");
  return planImageBuild(session, plan);
}

void planControllers(Session& session, const ClusterSpec& spec, kube::Client* client, const std::string& image,
                     Plan& plan) {
  if (spec.kueue) {
    planUpstreamController(session, spec, client, "jobset", std::string(kJobSetRelease), plan);
    planUpstreamController(session, spec, client, "kueue", spec.kueueVersion, plan);
    return;
  }
  const std::string installed = imageOf(deploymentIn(client, install::kNamespace, install::kName));
  if (!image.empty()) {
    install::Options options{.image = image};
    if (spec.device.blueprint) options.values.at("tolerations") = systemTolerations();
    plan.add({.title = "Install muster",
              .objects = install::manifests(options),
              .action = [&session, options] { install::apply(session.client(), options); },
              .tries = kControllerTries,
              .destroys = installed.empty() ? "" : "muster's Deployment, which runs " + installed});
  }
  if (image.empty() && installed.empty()) return;
  plan.add({.title = "Wait for muster",
            .action = [&session] { install::awaitRollout(session.client(), 10 * kMinute); },
            .equivalent = {"kubectl", "rollout", "status", fmt::format("deployment/{}", install::kName),
                           fmt::format("--namespace={}", install::kNamespace), "--timeout=10m"}});
}

Step queuesStep(const ClusterSpec& spec) {
  Step step{
      .title = "Create the queues and priority classes", .objects = queueObjects(spec), .tries = kControllerTries};
  for (Value& configMap : configMapsOf(recordOf(spec))) step.objects.push_back(std::move(configMap));
  return step;
}

}  // namespace muster::launch
