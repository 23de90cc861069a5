#include <gtest/gtest.h>

#include <filesystem>

#include "base/files.h"
#include "base/strings.h"
#include "manifest/json.h"
#include "manifest/yaml.h"
#include "support/failures.h"
#include "support/live_cluster.h"

namespace muster::test {
namespace {

namespace fs = std::filesystem;
using manifest::Value;
using Command = std::vector<std::string>;

// The loader splits its search path at a colon, and a careless script splits at a space.
constexpr const char* kOddFolder = "/my tools:v1";

std::string outputOf(const Command& command, const Command& environment = {}) {
  const RunResult result = runProgram(command, {.environment = environment, .timeout = 2 * kMinute});
  EXPECT_EQ(result.exitCode, 0) << joined(command, " ") << "\n" << result.errors;
  return result.output;
}

// The root has no /proc and no /dev.
Command inRoot(const std::string& root, const Command& command) {
  Command all{"unshare", "--map-root-user", "--root=" + root};
  all.insert(all.end(), command.begin(), command.end());
  return all;
}

void expectToSimulate(const std::string& root) {
  const std::string example = kOddFolder + std::string("/share/muster/examples/two-teams.yaml");
  const auto eventsOf = [](const Command& command) { return manifest::parseJson(outputOf(command))["events"]; };
  const Value expected = eventsOf({musterBinary(), "simulate", "-f", root + example, "-o", "json"});
  ASSERT_FALSE(expected.items().empty());
  fs::create_symlink(kOddFolder + std::string("/bin/muster"), root + "/link");
  for (const char* program : {"/my tools:v1/bin/muster", "my tools:v1/bin/kubectl-muster", "./link"}) {
    EXPECT_TRUE(eventsOf(inRoot(root, {program, "simulate", "-f", example, "-o", "json"})) == expected) << program;
  }
}

void expectToServe(LiveCluster& cluster, const std::string& root, const std::string& program, const std::string& pod) {
  writeFile(root + "/kubeconfig", cluster.kubectl({"config", "view", "--flatten"}).output);
  const std::string log = root + ".log";
  const Process serve = Process::start(inRoot(root, {program, "serve", "--kubeconfig=/kubeconfig"}), log,
                                       Process::Lifetime::EndsWithParent);
  cluster.apply(fmt::format(R"({{apiVersion: v1, kind: Pod, metadata: {{name: {}}},
    spec: {{schedulerName: muster, containers: [{{name: c, image: i}}]}}}})",
                            pod));
  EXPECT_TRUE(cluster.eventually([&] { return !cluster.pod(pod)["spec"]["nodeName"].isNull(); })) << readFile(log);
  EXPECT_EQ(readFile(fmt::format("/proc/{}/comm", serve.pid())), "muster\n");
  EXPECT_EQ(serve.stop(), 0) << readFile(log);
}

void expectChildrenToInheritNothing(LiveCluster& cluster, const ScratchFolder& scratch, const std::string& program) {
  const std::string seen = scratch.path() + "/environment";
  Value kubeconfig = manifest::parseYaml(readFile(cluster.kubeconfig()));
  kubeconfig.at("users").editItems()[0].at("user") = manifest::parseYaml(fmt::format(
      "exec: {{apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never, command: /bin/sh, args: [-c, "
      "'cat /proc/$$/environ /proc/$$/maps >{}']}}",
      seen));
  runProgram({program, "queues", "--kubeconfig", scratch.write("plugin.kubeconfig", manifest::toYaml(kubeconfig))});
  EXPECT_TRUE(mentions(readFile(seen), "libc.so.6"));
  EXPECT_FALSE(mentions(readFile(seen), "lib/muster"));
  EXPECT_FALSE(mentions(readFile(seen), "$ORIGIN"));
}

// Outside Debian, the machine's certificates may be anywhere.
void expectToTrustTheNamedCertificates(LiveCluster& cluster, const std::string& root) {
  Value kubeconfig = manifest::parseYaml(readFile(root + "/kubeconfig"));
  kubeconfig.at("clusters").editItems()[0].at("cluster").erase("certificate-authority-data");
  writeFile(root + "/public.kubeconfig", manifest::toYaml(kubeconfig));
  writeFile(root + "/authorities.pem", cluster.client().config().certificateAuthority);
  const Command queues = inRoot(root, {"/link", "queues", "--kubeconfig=/public.kubeconfig"});
  EXPECT_EQ(runProgram(queues, {.environment = {"SSL_CERT_FILE="}}).exitCode, 1);
  EXPECT_TRUE(mentions(outputOf(queues, {"SSL_CERT_FILE=/authorities.pem"}), "QUEUE"));
}

void expectToStartItself(const ScratchFolder& scratch, const std::string& program) {
  const std::string folder = scratch.path() + "/cluster";
  outputOf({program, "up", "--dir", folder, "--nodes", "1"});
  local::Cluster cluster(folder);
  EXPECT_TRUE(cluster.process("scheduler").has_value());
  EXPECT_EQ(cluster.argumentsOf("scheduler").at(0), fs::canonical(program));
  outputOf({program, "down", "--dir", folder});
}

void expectNoticesOfEveryLibrary(const std::string& prefix) {
  const std::string notices = prefix + "/share/doc/muster/third-party/";
  for (const fs::directory_entry& entry : fs::directory_iterator(prefix + "/lib/muster")) {
    const fs::path& library = entry.path();
    if (!library.filename().string().starts_with("lib")) continue;
    const std::string owner = outputOf({"dpkg-query", "--search", "*-linux-gnu/" + library.filename().string()});
    const std::string package = owner.substr(0, owner.find(':'));
    EXPECT_EQ(readFile(notices + package + ".txt"), readFile("/usr/share/doc/" + package + "/copyright"));
  }
  EXPECT_TRUE(mentions(readFile(notices + "README"), "libc6: apt-get source glibc=2."));
  EXPECT_TRUE(mentions(readFile(notices + "common-licenses/LGPL-2.1"), "GNU LESSER GENERAL PUBLIC LICENSE"));
}

// umoci checks every digest, and turns the image's settings into a container runtime's.
void expectTheImageToServe(LiveCluster& cluster, const ScratchFolder& scratch, const std::string& archive) {
  const std::string layout = scratch.path() + "/layout";
  const std::string bundle = scratch.path() + "/bundle";
  fs::create_directory(layout);
  outputOf({"tar", "--extract", "--file", archive, "--directory", layout});
  const std::string name(trimmed(outputOf({"umoci", "list", "--layout", layout})));
  EXPECT_EQ(name, "muster:" + std::string(split(trimmed(outputOf({musterBinary(), "--version"})), ' ').at(1)));
  outputOf({"umoci", "unpack", "--rootless", "--image", layout + ":" + name, bundle});
  const Value process = manifest::parseJson(readFile(bundle + "/config.json"))["process"];
  EXPECT_EQ(manifest::toJson(process["args"]), R"(["muster"])");
  EXPECT_EQ(process["user"]["uid"].integer(), 65532);
  EXPECT_TRUE(mentions(manifest::toJson(process["env"]), "PATH=/usr/bin:"));
  const std::string root = bundle + "/rootfs";
  EXPECT_TRUE(mentions(readFile(root + "/etc/ssl/certs/ca-certificates.crt"), "BEGIN CERTIFICATE"));
  EXPECT_TRUE(fs::exists(root + "/usr/share/doc/muster/third-party/libssl3.txt"));
  expectToServe(cluster, root, "/usr/bin/muster", "from-image");

  // nvidia-smi is a program of the node's that needs the libraries of an older glibc.
  outputOf({"g++", "-o", root + "/usr/bin/nvidia-smi", scratch.write("empty.cpp", "int main() {}"),
            "-Wl,--no-as-needed", "-l:libdl.so.2", "-l:libpthread.so.0", "-l:librt.so.1", "-lm"});
  outputOf(inRoot(root, {"/usr/bin/nvidia-smi"}));
}

TEST(Archives, RunWithNothingOfTheMachines) {
  const std::string build = fs::path(musterBinary()).parent_path();
  if (!fs::exists(build + "/muster-starter")) GTEST_SKIP() << "a sanitized build is not shipped";
  if (findProgram("dpkg-query").empty()) GTEST_SKIP() << "the archives are made on Debian";
  if (runProgram(inRoot("/", {"true"})).exitCode != 0) GTEST_SKIP() << "needs user namespaces";
  const ScratchFolder scratch;
  const std::string made = outputOf({sourcePath("scripts/make-archives"), build, scratch.path()});
  const std::vector<std::string_view> archives = split(trimmed(made), '\n');
  ASSERT_EQ(archives.size(), 2);
  const std::string root = scratch.path() + "/root";
  const std::string prefix = root + kOddFolder;
  fs::create_directories(prefix);
  outputOf({"tar", "--extract", "--no-same-owner", "--strip-components=1", "--file", std::string(archives[0]),
            "--directory", prefix});

  expectToSimulate(root);
  expectNoticesOfEveryLibrary(prefix);
  expectToStartItself(scratch, prefix + "/bin/kubectl-muster");
  LiveCluster cluster({.scheduler = local::Scheduler::None, .fleet = {.nodeCount = 1}, .controllerManager = false});
  expectToServe(cluster, root, "/link", "from-tarball");
  expectToTrustTheNamedCertificates(cluster, root);
  expectChildrenToInheritNothing(cluster, scratch, prefix + "/bin/muster");
  expectTheImageToServe(cluster, scratch, std::string(archives[1]));

  // `muster up --real-nodes` makes the image from wherever the tarball lies.
  const std::string again = scratch.path() + "/again";
  const std::string name(trimmed(outputOf({"umoci", "list", "--layout", scratch.path() + "/layout"})));
  outputOf({sourcePath("assets/image/write-muster-image"), again, name, prefix + "/bin/kubectl-muster"});
  EXPECT_EQ(readFile(again + "/index.json"), readFile(scratch.path() + "/layout/index.json"));
}

TEST(ImageLayout, AnImageReplacesOnlyItsNamesakeAndBadInputChangesNothing) {
  const ScratchFolder scratch;
  const std::string layout = scratch.path() + "/layout";
  const auto layerOf = [&](const std::string& name, const std::string& content) {
    scratch.write(name, content);
    std::string layer = fmt::format("{}/{}.tar", scratch.path(), content);
    outputOf({"tar", "--create", "--file", layer, "--directory", scratch.path(), name});
    return layer;
  };
  const std::string write = sourcePath("assets/image/write-image");
  const std::string base = layerOf("a", "base");
  outputOf({write, layout, "job:1", "{}", layerOf("a", "old")});
  outputOf({write, layout, "other:1", "{}", base});
  outputOf({write, layout, "job:1", R"({"Cmd": ["a b"]})", base, layerOf("b", "new")});
  EXPECT_EQ(fs::hard_link_count(base), 2);

  const std::string index = readFile(layout + "/index.json");
  EXPECT_NE(runProgram({write, layout, "job:1", "[]", base}).exitCode, 0);
  EXPECT_NE(runProgram({write, layout, "job:1", "{}", scratch.path() + "/missing.tar", base}).exitCode, 0);
  EXPECT_EQ(readFile(layout + "/index.json"), index);

  EXPECT_EQ(outputOf({"umoci", "list", "--layout", layout}), "other:1\njob:1\n");
  const std::string bundle = scratch.path() + "/bundle";
  outputOf({"umoci", "unpack", "--rootless", "--image", layout + ":job:1", bundle});
  EXPECT_EQ(readFile(bundle + "/rootfs/a") + readFile(bundle + "/rootfs/b"), "basenew");
  EXPECT_TRUE(mentions(readFile(bundle + "/config.json"), R"("a b")"));
}

TEST(ReleaseNotes, AreOneSectionOfTheChangelogForTheProgramsVersion) {
  const ScratchFolder source;
  source.write("CMakeLists.txt", "project(muster VERSION 0.2.0 LANGUAGES CXX)\n");
  source.write("CHANGELOG.md", "# Changes\n## 0.2.0 (May)\nNew.\n### Upgrading\nA step.\n## 0.1.0\nOld.\n");
  const auto notesOf = [&](const std::string& version) {
    return runProgram({sourcePath("scripts/release-notes"), version, source.path()});
  };
  EXPECT_EQ(notesOf("0.2.0").output, "New.\n### Upgrading\nA step.\n");
  EXPECT_EQ(notesOf("0.1.0").exitCode, 1);
  source.write("CHANGELOG.md", "# Changes\n## Unreleased\nNew.\n");
  EXPECT_EQ(notesOf("0.2.0").exitCode, 1);
}

}  // namespace
}  // namespace muster::test
