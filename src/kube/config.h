#pragma once

#include <optional>
#include <string>
#include <vector>

#include "manifest/value.h"

namespace muster::kube {

// A program that prints an ExecCredential.
struct ExecPlugin {
  std::string apiVersion;
  std::vector<std::string> arguments;
  std::vector<std::string> environment;
  std::string installHint;
  std::string interactiveMode;
  // Null unless the plugin asks to be told about the cluster.
  manifest::Value cluster;
};

// How to reach one API server, and as whom. Certificates and keys are PEM.
struct Config {
  // The file it came from, or empty inside a pod.
  std::string file;
  // The name of the context; empty inside a pod.
  std::string context;
  std::string server;
  std::string certificateAuthority;
  std::string tlsServerName;
  bool skipTlsVerify = false;
  std::string proxyUrl;
  std::string defaultNamespace = "default";

  std::string token;
  std::string tokenFile;
  std::string clientCertificate;
  std::string clientKey;
  std::optional<ExecPlugin> exec;
  // Whole header lines.
  std::vector<std::string> impersonation;
};

// As kubectl does: the given file, else the files in KUBECONFIG, else ~/.kube/config, else the pod's service account.
// Throws InputError.
Config loadConfig(const std::string& kubeconfig = "", const std::string& context = "");

}  // namespace muster::kube
