#include "kube/config.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "kube/credentials.h"
#include "support/failures.h"
#include "support/paths.h"

namespace muster::kube {
namespace {

using test::mentions;

std::string kubeconfigWith(std::string_view user, std::string_view cluster = "server: https://127.0.0.1:1") {
  return fmt::format(
      "current-context: c\n"
      "contexts: [{{name: c, context: {{cluster: k, user: u}}}}]\n"
      "clusters: [{{name: k, cluster: {{{}}}}}]\n"
      "users: [{{name: u, user: {{{}}}}}]\n",
      cluster, user);
}

TEST(Kubeconfig, MergesAListWhereTheFirstFileWins) {
  const test::ScratchFolder one;
  const test::ScratchFolder two;
  const std::string first = one.write("config", R"(
current-context: mine
contexts: [{name: mine, context: {cluster: k, user: u, namespace: team}}]
users: [{name: u, user: {token: first}}])");
  two.write("ca.crt", "authority");
  const std::string second =
      two.write("config", kubeconfigWith("token: second", "server: '127.0.0.1:1/', certificate-authority: ca.crt"));
  setenv("KUBECONFIG", (first + "::" + one.path() + "/missing:" + second).c_str(), 1);
  const Config config = loadConfig();
  EXPECT_EQ(config.server, "https://127.0.0.1:1");
  EXPECT_EQ(config.token, "first");
  EXPECT_EQ(config.certificateAuthority, "authority");
  EXPECT_EQ(config.defaultNamespace, "team");
  EXPECT_EQ(loadConfig("", "c").defaultNamespace, "default");
  EXPECT_EQ(loadConfig(second).token, "second");
  EXPECT_TRUE(mentions(test::messageOf([] { loadConfig("", "other"); }), "no context named \"other\"; it has c, mine"));
  unsetenv("KUBECONFIG");
}

TEST(Kubeconfig, NamesTheFileAndLineOfAFault) {
  const test::ScratchFolder scratch;
  const std::vector<std::pair<std::string, std::string>> cases{
      {kubeconfigWith("client-certificate-data: '!'"), "config:4: client-certificate-data is not base64"},
      {kubeconfigWith("client-key: absent.key"), "config:4: client-key: cannot read"},
      {kubeconfigWith("client-key-data: YQ=="), "config:4: the user needs both"},
      {kubeconfigWith("auth-provider: {name: oidc}"), "config:4: auth-provider is not supported"},
      {kubeconfigWith("exec: {}"), "config:4: exec needs a command"},
      {kubeconfigWith("token: 7"), "config:4: expected a string"},
      {kubeconfigWith(R"(as: "a\nX-Other: b")"), "config:4: this must be one line"},
      {kubeconfigWith("", ""), "config:3: the cluster has no server"},
      {"clusters: [\n", "config:"},
      {"", "has no current-context"},
  };
  for (const auto& [text, message] : cases) {
    const std::string path = scratch.write("config", text);
    EXPECT_TRUE(mentions(test::messageOf<InputError>([&] { loadConfig(path); }), message));
  }
}

TEST(Credentials, ReadsARotatedTokenFileAfterARefusal) {
  const test::ScratchFolder scratch;
  scratch.write("token", "old\r\n");
  const Config config = loadConfig(scratch.write("config", kubeconfigWith("tokenFile: token")));
  Credentials credentials(config);
  EXPECT_EQ(credentials.current().token, "old");
  const int old = credentials.version();
  scratch.write("token", "new\n");
  EXPECT_TRUE(credentials.replace(old));
  EXPECT_TRUE(credentials.replace(old));
  EXPECT_EQ(credentials.current().token, "new");
  EXPECT_FALSE(credentials.replace(credentials.version()));
}

Config configWithPlugin(const test::ScratchFolder& scratch, const std::string& script) {
  chmod(scratch.write("plugin", "#!/bin/sh\n" + script).c_str(), 0700);
  return loadConfig(scratch.write("config", kubeconfigWith(R"(exec: {
      apiVersion: client.authentication.k8s.io/v1, command: ./plugin, args: ["a b"], env: [{name: WORD, value: c}],
      provideClusterInfo: true, interactiveMode: Never})")));
}

TEST(Credentials, RunsAPluginOnceUntilItsTokenExpires) {
  const test::ScratchFolder scratch;
  const Config config = configWithPlugin(scratch, R"(echo "$KUBERNETES_EXEC_INFO" >>"$0.asked"
      printf '{"status": {"token": "%s", "expirationTimestamp": "2200-01-01T00:00:00Z"}}' "$1$WORD")");
  Credentials credentials(config);
  EXPECT_EQ(credentials.current().token, "a bc");
  credentials.current();
  EXPECT_EQ(readFile(scratch.path() + "/plugin.asked"),
            R"({"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential",)"
            R"("spec":{"interactive":false,"cluster":{"server":"https://127.0.0.1:1"}}})"
            "\n");
}

TEST(Credentials, RenewsAnExpiredToken) {
  const test::ScratchFolder scratch;
  const Config config = configWithPlugin(
      scratch, R"(printf '{"status": {"token": "%s", "expirationTimestamp": "2000-01-01T00:00:00Z"}}' $$)");
  Credentials credentials(config);
  const std::string first = credentials.current().token;
  usleep(1'100'000);
  EXPECT_NE(credentials.current().token, first);
}

TEST(Credentials, ExplainsABrokenPlugin) {
  const test::ScratchFolder scratch;
  for (const auto& [script, message] : {std::pair{"echo please log in >&2; exit 4", "ended with exit code 4"},
                                        {"echo hello", "did not print an ExecCredential"},
                                        {"echo {}", "neither a token nor a certificate"}}) {
    const Config config = configWithPlugin(scratch, script);
    EXPECT_TRUE(mentions(test::messageOf([&] { Credentials(config).current(); }), message));
  }
}

}  // namespace
}  // namespace muster::kube
