#include "kube/credentials.h"

#include <unistd.h>

#include "base/error.h"
#include "base/files.h"
#include "base/process.h"
#include "manifest/json.h"

namespace muster::kube {
namespace {

// Keeps a burst of requests from running a broken plugin once each.
constexpr Duration kRenewalPause = 5 * kSecond;

std::string trimmed(const std::string& text) {
  const size_t first = text.find_first_not_of(" \t\r\n");
  return first == std::string::npos ? "" : text.substr(first, text.find_last_not_of(" \t\r\n") - first + 1);
}

}  // namespace

Credentials::Credentials(const Config& config)
    : config_(config),
      usesPlugin_(config.exec && config.token.empty() && config.tokenFile.empty() && config.clientKey.empty()) {}

const Credentials::Secrets& Credentials::current() {
  if (expiry_ != kNever && wallClock() >= expiry_) renew();
  if (!failure_.empty()) throw Error(failure_);
  return secrets_;
}

bool Credentials::replace(int refusedVersion) {
  if (refusedVersion == version_ && wallClock() - lastReplaced_ >= kRenewalPause) {
    renew();
    lastReplaced_ = wallClock();
  }
  return refusedVersion != version_;
}

void Credentials::renew() {
  try {
    Secrets fresh{config_.token, config_.clientCertificate, config_.clientKey};
    expiry_ = kNever;
    if (usesPlugin_) {
      fresh = runPlugin(expiry_);
    } else if (!config_.tokenFile.empty()) {
      fresh.token = readFile(config_.tokenFile);
      expiry_ = wallClock() + kMinute;
    }
    fresh.token = trimmed(fresh.token);
    if (fresh.token.find_first_of("\r\n") != std::string::npos) fail("the token has more than one line");
    if (version_ == 0 || fresh != secrets_) ++version_;
    secrets_ = std::move(fresh);
    failure_.clear();
  } catch (const Error& error) {
    failure_ = fmt::format("cannot get credentials for {}: {}", config_.server, error.what());
    expiry_ = wallClock() + kRenewalPause;
  }
}

Credentials::Secrets Credentials::runPlugin(Time& expiry) const {
  using manifest::Value;
  const ExecPlugin& plugin = *config_.exec;
  const std::string& name = plugin.arguments.front();
  if (findProgram(name).empty()) fail("{}", trimmed(fmt::format("{} is not installed. {}", name, plugin.installHint)));
  const bool interactive = plugin.interactiveMode != "Never" && isatty(STDIN_FILENO) == 1;
  if (!interactive && plugin.interactiveMode == "Always") fail("{} needs a terminal", name);

  Value spec = Value::object({{"interactive", interactive}});
  if (!plugin.cluster.isNull()) spec.add("cluster", plugin.cluster);
  const Value question = Value::object({{"apiVersion", plugin.apiVersion}, {"kind", "ExecCredential"}, {"spec", spec}});
  RunOptions options{.environment = plugin.environment,
                     .timeout = interactive ? kNever : 5 * kMinute,
                     .interactive = interactive,
                     .showsErrors = true};
  options.environment.push_back("KUBERNETES_EXEC_INFO=" + manifest::toJson(question));
  const RunResult result = runProgram(plugin.arguments, options);
  if (result.exitCode != 0) fail("{} ended with exit code {}", name, result.exitCode);

  try {
    const Value answer = manifest::parseJson(result.output);
    const Value& status = answer["status"];
    Secrets secrets{std::string(status["token"].text()), std::string(status["clientCertificateData"].text()),
                    std::string(status["clientKeyData"].text())};
    if (secrets.token.empty() && secrets.key.empty()) fail("{} printed neither a token nor a certificate", name);
    if (const auto time = parseTimestamp(status["expirationTimestamp"].text())) {
      expiry = std::max(*time - 10 * kSecond, wallClock() + kSecond);
    }
    return secrets;
  } catch (const InputError&) {
    // The cause could quote the secret.
    fail("{} did not print an ExecCredential", name);
  }
}

}  // namespace muster::kube
