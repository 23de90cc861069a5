#include "kube/request.h"

#include <cctype>

#include "base/error.h"
#include "manifest/json.h"

namespace muster::kube {
namespace {

void appendEscaped(std::string& url, std::string_view text) {
  // A segment of dots alone would be read as a step in the path.
  const bool onlyDots = text.find_first_not_of('.') == std::string_view::npos;
  for (const unsigned char c : text) {
    if (std::isalnum(c) != 0 || c == '-' || c == '_' || (c == '.' && !onlyDots)) {
      url += static_cast<char>(c);
    } else {
      url += fmt::format("%{:02X}", c);
    }
  }
}

}  // namespace

std::string Resource::path(std::string_view space, std::string_view name, std::string_view subresource) const {
  std::string url;
  url.reserve(48 + apiVersion.size() + plural.size() + space.size() + name.size());
  url.append(apiVersion.contains('/') ? "/apis/" : "/api/").append(apiVersion);
  if (namespaced && !space.empty()) appendEscaped(url.append("/namespaces/"), space);
  url.append("/").append(plural);
  if (!name.empty()) appendEscaped(url.append("/"), name);
  if (!subresource.empty()) url.append("/").append(subresource);
  return url;
}

namespace resources {
Resource pods() { return {"v1", "Pod", "pods"}; }
Resource nodes() { return {"v1", "Node", "nodes", false}; }
Resource namespaces() { return {"v1", "Namespace", "namespaces", false}; }
Resource configMaps() { return {"v1", "ConfigMap", "configmaps"}; }
Resource leases() { return {"coordination.k8s.io/v1", "Lease", "leases"}; }
Resource jobs() { return {"batch/v1", "Job", "jobs"}; }
Resource deployments() { return {"apps/v1", "Deployment", "deployments"}; }
}  // namespace resources

std::string withQuery(std::string path, std::string_view name, std::string_view value) {
  if (value.empty()) return path;
  path += path.contains('?') ? '&' : '?';
  appendEscaped(path.append(name).append("="), value);
  return path;
}

Request Request::get(std::string path) { return {.path = std::move(path)}; }

Request Request::post(std::string path, const manifest::Value& object) {
  return {Method::Post, std::move(path), manifest::toJson(object)};
}

Request Request::put(std::string path, const manifest::Value& object) {
  return {Method::Put, std::move(path), manifest::toJson(object)};
}

Request Request::patch(std::string path, const manifest::Value& patch, std::string_view type) {
  return {Method::Patch, std::move(path), manifest::toJson(patch), type};
}

Request Request::remove(std::string path, const manifest::Value& options) {
  return {Method::Delete, std::move(path), options.isNull() ? "" : manifest::toJson(options)};
}

Request Request::apply(std::string path, const manifest::Value& object, std::string_view manager) {
  return patch(withQuery(withQuery(std::move(path), "fieldManager", manager), "force", "true"), object, kApplyPatch);
}

void Response::check() const {
  if (!ok()) throw Error(message);
}

manifest::Value Response::value() const {
  check();
  try {
    return manifest::parseJson(body);
  } catch (const InputError& error) {
    fail("the server's reply is not a Kubernetes object: {}", error.what());
  }
}

}  // namespace muster::kube
