#include "serve/owner_reader.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"

namespace muster::serve {
namespace {

// A pod can overtake its owner, since they come on different watches.
constexpr Duration kWatchLag = 300;
constexpr Duration kOwnerRetryPause = 2 * kSecond;

}  // namespace

using control::OwnerRequest;

bool OwnerReader::isWatched(const OwnerRequest& request) const {
  const control::Kind* kind = control::findKind(request.apiVersion.view(), request.kind.view());
  return kind != nullptr && kind->role == control::Role::Owner && watches_.watches(*kind);
}

void OwnerReader::read(const OwnerRequest& request) { readAfter(isWatched(request) ? kWatchLag : 0, request); }

void OwnerReader::readAfter(Duration delay, const OwnerRequest& request) {
  client_.loop().after(delay, [this, request] {
    if (controller_.awaitsOwner(request)) locate(request);
  });
}

void OwnerReader::locate(const OwnerRequest& request) {
  if (isWatched(request)) {
    return fetch(request, watches_.resourceOf(*control::findKind(request.apiVersion.view(), request.kind.view())));
  }
  if (const auto known = resources_.find({request.apiVersion, request.kind}); known != resources_.end()) {
    return fetch(request, known->second);
  }
  // Whoever made the pod wrote this, and it becomes part of a path.
  const std::string_view version = request.apiVersion.view();
  const bool wellFormed =
      !version.empty() && !version.contains("..") && std::ranges::count(version, '/') <= 1 &&
      version.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-/") == std::string_view::npos;
  if (!wellFormed) return giveUp(request);
  const auto onResources = [this, request](const kube::Response& response) {
    if (!response.ok()) return fetchFailed(request, response);
    if (!response.body.contains("APIResourceList")) return giveUp(request);
    const std::vector<kube::Resource> resources = kube::resourcesIn(response.value());
    const auto found = std::ranges::find(resources, request.kind.view(), &kube::Resource::kind);
    if (found == resources.end()) return giveUp(request);
    resources_[{request.apiVersion, request.kind}] = *found;
    fetch(request, *found);
  };
  client_.send(kube::Request::get(kube::discoveryPath(version)), onResources, kube::Priority::High);
}

void OwnerReader::fetch(const OwnerRequest& request, const kube::Resource& resource) {
  const auto onObject = [this, request](const kube::Response& response) {
    if (!controller_.awaitsOwner(request)) return;
    if (!response.ok()) return fetchFailed(request, response);
    try {
      manifest::Value object = response.value();
      if (!request.uid.empty() && object["metadata"]["uid"].text() != request.uid.view()) return giveUp(request);
      // This reply could overtake a deletion on the watch, so the watch must deliver it.
      if (isWatched(request)) return readAfter(kOwnerRetryPause, request);
      object.at("metadata").at("namespace") = request.namespaceName.view();
      controller_.setOwner(object, wallClock());
    } catch (const Error& error) {
      log::warn("{} {}/{}: {}", request.kind.view(), request.namespaceName.view(), request.name.view(), error.what());
    }
    // Has no effect once the owner is known.
    giveUp(request);
  };
  const std::string path = resource.path(resource.namespaced ? request.namespaceName.view() : "", request.name.view());
  client_.send(kube::Request::get(path), onObject, kube::Priority::High);
}

void OwnerReader::fetchFailed(const OwnerRequest& request, const kube::Response& response) {
  if (response.outcome != kube::Outcome::Refused || response.status == 401 || response.status == 429) {
    return readAfter(kOwnerRetryPause, request);
  }
  giveUp(request);
}

void OwnerReader::giveUp(const OwnerRequest& request) {
  controller_.ownerUnreadable(request);
  onChange_();
}

}  // namespace muster::serve
