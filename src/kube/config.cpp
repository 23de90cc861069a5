#include "kube/config.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <map>

#include "base/base64.h"
#include "base/error.h"
#include "base/files.h"
#include "base/strings.h"
#include "manifest/yaml.h"

namespace muster::kube {
namespace {

using manifest::Value;

constexpr std::string_view kServiceAccountFolder = "/var/run/secrets/kubernetes.io/serviceaccount";

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// A cluster, user or context.
struct Entry {
  Value fields;
  std::string file;
  int line = 0;

  // Paths are relative to the file that holds them.
  std::string resolve(std::string_view path) const {
    if (path.empty() || path.starts_with('/')) return std::string(path);
    const size_t slash = file.rfind('/');
    return fmt::format("{}/{}", slash == std::string::npos ? "." : file.substr(0, slash), path);
  }

  // From NAME-data, or from the file at NAME.
  std::string contentOf(const std::string& name) const {
    if (const Value& data = fields[name + "-data"]; !data.text().empty()) {
      const auto decoded = decodeBase64(data.text());
      if (!decoded) refuseAt(data.line(), "{}-data is not base64", name);
      return *decoded;
    }
    const Value& path = fields[name];
    if (path.text().empty()) return "";
    try {
      return readFile(resolve(path.text()));
    } catch (const InputError& error) {
      refuseAt(path.line(), "{}: {}", name, error.what());
    }
  }
};

template <typename Read>
void readingFile(const std::string& file, const Read& read) {
  try {
    read();
  } catch (const InputError& error) {
    throw error.inFile(file);
  }
}

// Several files as one. The first to define a name wins.
class Kubeconfig {
 public:
  void merge(const std::string& file) {
    const std::string text = readFile(file);
    files_ += (files_.empty() ? "" : ":") + file;
    readingFile(file, [&] {
      const Value root = manifest::parseYaml(text);
      if (currentContext_.empty()) currentContext_ = root["current-context"].text();
      for (const std::string section : {"cluster", "user", "context"}) {
        for (const Value& item : root[section + "s"].items()) {
          entries_[section].try_emplace(std::string(item["name"].text()), Entry{item[section], file, item.line()});
        }
      }
    });
  }

  const std::string& files() const { return files_; }
  const std::string& currentContext() const { return currentContext_; }

  const Entry& entry(const std::string& section, const std::string& name) {
    const auto& named = entries_[section];
    if (const auto found = named.find(name); found != named.end()) return found->second;
    std::string known;
    for (const auto& [other, entry] : named) known += (known.empty() ? "; it has " : ", ") + other;
    refuse("{} has no {} named \"{}\"{}", files_, section, name, known);
  }

 private:
  std::string files_;
  std::string currentContext_;
  std::map<std::string, std::map<std::string, Entry>> entries_;
};

void readCluster(const Entry& cluster, Config& config) {
  config.server = cluster.fields["server"].text();
  if (config.server.empty()) refuseAt(cluster.line, "the cluster has no server");
  if (!config.server.contains("://")) config.server = "https://" + config.server;
  while (config.server.ends_with('/')) config.server.pop_back();
  config.certificateAuthority = cluster.contentOf("certificate-authority");
  config.tlsServerName = cluster.fields["tls-server-name"].text();
  config.skipTlsVerify = cluster.fields["insecure-skip-tls-verify"].boolean();
  config.proxyUrl = cluster.fields["proxy-url"].text();
  if (config.skipTlsVerify && !config.certificateAuthority.empty()) {
    refuseAt(cluster.line, "the cluster has both a certificate authority and insecure-skip-tls-verify");
  }
}

Value describeCluster(const Entry& cluster, const Config& config) {
  Value description = Value::object({{"server", config.server}});
  if (!config.certificateAuthority.empty()) {
    description.add("certificate-authority-data", encodeBase64(config.certificateAuthority));
  }
  for (const char* name : {"tls-server-name", "insecure-skip-tls-verify", "proxy-url"}) {
    if (!cluster.fields[name].isNull()) description.add(name, cluster.fields[name]);
  }
  for (const Value& extension : cluster.fields["extensions"].items()) {
    if (extension["name"] == "client.authentication.k8s.io/exec") description.at("config") = extension["extension"];
  }
  return description;
}

ExecPlugin readExec(const Entry& user) {
  const Value& exec = user.fields["exec"];
  const std::string_view command = exec["command"].text();
  if (command.empty() || exec["apiVersion"].isNull()) refuseAt(exec.line(), "exec needs a command and an apiVersion");
  ExecPlugin plugin{.apiVersion = std::string(exec["apiVersion"].text()),
                    .arguments = {command.contains('/') ? user.resolve(command) : std::string(command)},
                    .installHint = std::string(exec["installHint"].text()),
                    .interactiveMode = std::string(exec["interactiveMode"].text("IfAvailable"))};
  for (const Value& argument : exec["args"].items()) plugin.arguments.emplace_back(argument.text());
  for (const Value& setting : exec["env"].items()) {
    plugin.environment.push_back(fmt::format("{}={}", setting["name"].text(), setting["value"].text()));
  }
  return plugin;
}

void readImpersonation(const Value& user, Config& config) {
  const auto add = [&](std::string_view header, const Value& value) {
    if (value.text().find_first_of("\r\n") != std::string::npos) refuseAt(value.line(), "this must be one line");
    if (!value.text().empty()) config.impersonation.push_back(fmt::format("Impersonate-{}: {}", header, value.text()));
  };
  add("User", user["as"]);
  add("Uid", user["as-uid"]);
  for (const Value& group : user["as-groups"].items()) add("Group", group);
  for (const auto& [key, values] : user["as-user-extra"].members()) {
    std::string header = "Extra-";
    for (const unsigned char c : key) header += fmt::format("%{:02X}", c);
    for (const Value& value : values.items()) add(header, value);
  }
}

void readUser(const Entry& user, Config& config) {
  config.token = user.fields["token"].text();
  config.tokenFile = user.resolve(user.fields["tokenFile"].text());
  config.clientCertificate = user.contentOf("client-certificate");
  config.clientKey = user.contentOf("client-key");
  if (config.clientCertificate.empty() != config.clientKey.empty()) {
    refuseAt(user.line, "the user needs both a client certificate and its key");
  }
  if (!user.fields["exec"].isNull()) config.exec = readExec(user);
  if (config.token.empty() && config.tokenFile.empty() && config.clientKey.empty() && !config.exec) {
    for (const char* old : {"auth-provider", "username"}) {
      if (user.fields[old].isNull()) continue;
      refuseAt(user.fields[old].line(), "{} is not supported: use a token, a client certificate or exec", old);
    }
  }
  readImpersonation(user.fields, config);
}

Config configOf(Kubeconfig& kubeconfig, const std::string& chosenContext) {
  const std::string name = chosenContext.empty() ? kubeconfig.currentContext() : chosenContext;
  if (name.empty()) refuse("{} has no current-context: choose one with --context", kubeconfig.files());
  const Entry& context = kubeconfig.entry("context", name);
  Config config{.file = context.file, .context = name};
  std::string clusterName;
  std::string userName;
  readingFile(context.file, [&] {
    clusterName = context.fields["cluster"].text();
    userName = context.fields["user"].text();
    if (!context.fields["namespace"].text().empty()) config.defaultNamespace = context.fields["namespace"].text();
  });
  const Entry& cluster = kubeconfig.entry("cluster", clusterName);
  readingFile(cluster.file, [&] { readCluster(cluster, config); });
  if (userName.empty()) return config;
  const Entry& user = kubeconfig.entry("user", userName);
  readingFile(user.file, [&] {
    readUser(user, config);
    if (user.fields["exec"]["provideClusterInfo"].boolean()) config.exec->cluster = describeCluster(cluster, config);
  });
  return config;
}

Config inClusterConfig() {
  const std::string host = variable("KUBERNETES_SERVICE_HOST");
  return {.server = fmt::format("https://{}:{}", host.contains(':') ? "[" + host + "]" : host,
                                variable("KUBERNETES_SERVICE_PORT")),
          .certificateAuthority = readFile(fmt::format("{}/ca.crt", kServiceAccountFolder)),
          .defaultNamespace = readFile(fmt::format("{}/namespace", kServiceAccountFolder)),
          .tokenFile = fmt::format("{}/token", kServiceAccountFolder)};
}

}  // namespace

Config loadConfig(const std::string& kubeconfig, const std::string& context) {
  Kubeconfig merged;
  const std::string listed = variable("KUBECONFIG");
  const std::string candidates = listed.empty() ? variable("HOME") + "/.kube/config" : listed;
  if (!kubeconfig.empty()) {
    merged.merge(kubeconfig);
  } else {
    for (const std::string_view candidate : split(candidates, ':')) {
      if (const std::string file(candidate); access(file.c_str(), F_OK) == 0) merged.merge(file);
    }
  }
  if (!merged.files().empty()) return configOf(merged, context);
  if (listed.empty() && context.empty() && !variable("KUBERNETES_SERVICE_HOST").empty()) return inClusterConfig();
  refuse("there is no kubeconfig at {}: give --kubeconfig, or start a local cluster with `muster up`", candidates);
}

}  // namespace muster::kube
