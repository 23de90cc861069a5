#include "launch/workload/image.h"

#include <sys/stat.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <filesystem>
#include <random>

#include "base/error.h"
#include "base/sha1.h"
#include "base/shell.h"
#include "base/strings.h"
#include "base/text.h"
#include "launch/cloud/names.h"
#include "launch/cloud/objects.h"
#include "launch/workload/image_context.h"

namespace muster::launch {
namespace {

// A mistyped image would otherwise show only after the workload has waited for its turn.
void checkImageExists(Session& session, const std::string& image) {
  const std::string_view host = std::string_view(image).substr(0, image.find('/'));
  if (!session.isGke() || (!host.ends_with("gcr.io") && !host.ends_with("docker.pkg.dev"))) return;
  session.ask({"gcloud", "container", "images", "describe", image, "--project=" + session.project()});
}

// alice-runner:qzrk-2026-01-31-09-30-00
std::string newImageName() {
  const char* login = std::getenv("USER");
  std::string user = lowerCase(login == nullptr ? "" : login);
  std::erase_if(user, [](unsigned char letter) { return std::isalnum(letter) == 0; });
  std::random_device random;
  std::string letters(4, 'a');
  for (char& letter : letters) letter = static_cast<char>('a' + random() % 26);
  std::string time = formatTimestamp(wallClock()).substr(0, 19);
  std::ranges::replace_if(time, [](char letter) { return letter == 'T' || letter == ':'; }, '-');
  return fmt::format("{}-runner:{}-{}", user.empty() ? "unknown" : user, letters, time);
}

std::string registryFor(Session& session, const ImageRequest& wanted) {
  if (!wanted.registry.empty()) return wanted.registry.substr(0, wanted.registry.find_last_not_of('/') + 1);
  if (!session.isGke() && session.reader() != nullptr)
    refuse("outside GKE, give --docker-image, or --image-registry to have the script folder built and pushed there");
  // A project in a domain is written example.com/project there.
  std::string project = session.project();
  std::ranges::replace(project, ':', '/');
  return "gcr.io/" + project;
}

}  // namespace

std::string planImage(Session& session, const WorkloadRequest& request, const Site& site, Plan& plan) {
  const ImageRequest& wanted = request.image;
  if (request.pathways.headless) return "";
  if (!wanted.image.empty()) {
    checkImageExists(session, wanted.image);
    return wanted.image;
  }
  struct stat folder{};
  if (stat(wanted.scriptFolder.c_str(), &folder) != 0 || !S_ISDIR(folder.st_mode))
    refuse("--script-dir {} is not a folder", shellQuoted(wanted.scriptFolder));
  if (site.fakeNodes && wanted.registry.empty()) {
    tell("note: the nodes are fake, so no image is built and the command does not really run");
    return wanted.base;
  }
  checkImageExists(session, wanted.base);
  std::string image = fmt::format("{}/{}", registryFor(session, wanted), newImageName());
  const ImageExclusions exclusions = exclusionsFor(wanted.scriptFolder, wanted.variablesFile);
  if (!exclusions.ignoredByGit.empty())
    tell("note: the image leaves out what git ignores: " + someOf(exclusions.ignoredByGit, 5));
  // docker prefers the ignore file beside the recipe to the folder's. Builds of two folders at once must not share one.
  const std::string folderId = sha1Hex(std::filesystem::canonical(wanted.scriptFolder).string()).substr(0, 12);
  const std::string recipe = fmt::format("{}/script-dir-{}.Dockerfile", stateFolder(), folderId);
  // docker would take other relative names for flags, standard input or URLs.
  const bool plain = wanted.scriptFolder.starts_with('/') || wanted.scriptFolder.starts_with('.');
  plan.add({.title = fmt::format("Build {} into {}", wanted.scriptFolder, image),
            .files = {{recipe, "ARG BASE\nFROM ${BASE}\nWORKDIR /app\nCOPY . .\n"},
                      {recipe + ".dockerignore", exclusions.dockerignore}},
            .command = {"docker", "buildx", "build",
                        request.device.arm ? "--platform=linux/arm64" : "--platform=linux/amd64", "--file=" + recipe,
                        "--build-arg=BASE=" + wanted.base, "--tag=" + image, "--push",
                        (plain ? "" : "./") + wanted.scriptFolder}});
  return image;
}

}  // namespace muster::launch
