#include "local/kubeconfig.h"

#include "base/base64.h"
#include "base/files.h"
#include "manifest/yaml.h"

namespace muster::local {

using manifest::Value;

Value userWith(const std::string& token) { return Value::object({{"token", token}}); }

Value userWith(const Certificate& client) {
  return Value::object(
      {{"client-certificate-data", encodeBase64(client.certificate)}, {"client-key-data", encodeBase64(client.key)}});
}

void writeKubeconfig(const std::string& path, const std::string& server, const std::string& authority,
                     const Value& user) {
  Value kubeconfig = Value::object({{"apiVersion", "v1"}, {"kind", "Config"}, {"current-context", "muster"}});
  const auto add = [&](const std::string& section, const Value& fields) {
    kubeconfig.at(section + "s").push(Value::object({{"name", "muster"}, {section, fields}}));
  };
  add("cluster", Value::object({{"server", server}, {"certificate-authority-data", encodeBase64(authority)}}));
  add("user", user);
  add("context", Value::object({{"cluster", "muster"}, {"user", "muster"}}));
  writeFile(path, manifest::toYaml(kubeconfig), 0600);
}

}  // namespace muster::local
