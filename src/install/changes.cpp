#include "install/changes.h"

#include "base/error.h"
#include "base/text.h"

namespace muster::install {

using manifest::Value;

void Changes::make(const Value& object, kube::Request request, std::string_view outcome) const {
  if (!dryRun) {
    const kube::Response response = client.call(std::move(request));
    if (!response.ok()) fail("cannot change {}: {}", nameOf(object), response.message);
  }
  progress(nameOf(object), outcome);
}

void Changes::remove(const Value& object, std::string_view outcome) const {
  const std::string path = client.pathOf(object);
  if (dryRun ? client.find(path).has_value() : client.remove(path)) progress(nameOf(object), outcome);
}

std::string nameOf(const Value& object) {
  return fmt::format("{}/{}", lowerCase(object["kind"].text()), object["metadata"]["name"].text());
}

bool isDefinition(const Value& object) { return object["kind"].text() == "CustomResourceDefinition"; }

Value objectNamed(std::string_view apiVersion, std::string_view kind, std::string_view space, std::string_view name) {
  Value object = Value::object({{"apiVersion", apiVersion}, {"kind", kind}});
  object.at("metadata").at("name") = name;
  if (!space.empty()) object.at("metadata").at("namespace") = space;
  return object;
}

bool waitUntil(kube::Client& client, Duration timeout, Duration pause, const std::function<bool()>& condition) {
  const Time deadline = steadyClock() + timeout;
  while (!condition()) {
    if (steadyClock() >= deadline) return false;
    client.loop().runFor(pause);
  }
  return true;
}

}  // namespace muster::install
