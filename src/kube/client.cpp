#include "kube/client.h"

#include <exception>

#include "base/error.h"
#include "kube/page.h"
#include "kube/request_queue.h"

namespace muster::kube {

using manifest::Value;

Client::Client(EventLoop& loop, Config config, ClientOptions options)
    : loop_(loop),
      transport_(std::make_unique<Transport>(loop, std::move(config))),
      queue_(std::make_unique<RequestQueue>(loop, *transport_, options)) {}

Client::~Client() = default;

const Config& Client::config() const { return transport_->config(); }

void Client::send(Request request, Callback onResponse, Priority priority) {
  queue_->add(std::move(request), std::move(onResponse), priority);
}

size_t Client::unanswered() const { return queue_->size(); }

Response Client::call(Request request) {
  // Shared, because an interrupted call leaves its request behind.
  const auto answer = std::make_shared<std::optional<Response>>();
  send(std::move(request), [answer](const Response& response) { *answer = response; }, Priority::High);
  loop_.runUntil([&] { return answer->has_value(); });
  return std::move(**answer);
}

void Client::checkConnection() {
  // Every authenticated user may read this, and anonymous ones may not.
  const Response response = call({.path = "/api", .timeout = 15 * kSecond});
  if (response.status == 403) fail("the API server at {} gave no access: {}", config().server, response.message);
  if (response.ok() && !response.body.contains("APIVersions")) {
    fail("the server at {} is not a Kubernetes API server", config().server);
  }
  response.check();
}

std::optional<Value> Client::find(const std::string& path) {
  const Response response = call(Request::get(path));
  return response.notFound() ? std::nullopt : std::optional(response.value());
}

Value Client::get(const std::string& path) { return call(Request::get(path)).value(); }

void Client::forEach(const std::string& path, const std::function<void(Value)>& visit) {
  PageEnd end;
  do {
    const Response response = call(Request::get(withQuery(withQuery(path, "limit", "500"), "continue", end.next)));
    response.check();
    end = readPage(response.body, visit);
  } while (!end.next.empty());
}

std::vector<Value> Client::list(const std::string& path) {
  std::vector<Value> items;
  forEach(path, [&](Value item) { items.push_back(std::move(item)); });
  return items;
}

void Client::sendAll(size_t count, const std::function<Request(size_t)>& make,
                     const std::function<void(size_t, const Response&)>& onResponse) {
  const auto answers = std::make_shared<std::vector<std::pair<size_t, Response>>>();
  size_t sent = 0;
  size_t answered = 0;
  // After a failure the requests in flight are still awaited, so that none lands behind the caller's cleanup.
  std::exception_ptr failure;
  while (answered < sent || (sent < count && !failure)) {
    for (; !failure && sent < count && sent - answered < static_cast<size_t>(queue_->parallelism()); ++sent) {
      send(make(sent), [answers, sent](const Response& response) { answers->emplace_back(sent, response); });
    }
    loop_.runUntil([&] { return !answers->empty(); });
    for (const auto& [index, response] : std::exchange(*answers, {})) {
      ++answered;
      try {
        if (!failure) onResponse ? onResponse(index, response) : response.check();
      } catch (const Error&) {
        failure = std::current_exception();
      }
    }
  }
  if (failure) std::rethrow_exception(failure);
}

std::optional<Resource> Client::resourceFor(std::string_view apiVersion, std::string_view kind) {
  for (const Resource& resource : discovered_) {
    if (resource.apiVersion == apiVersion && resource.kind == kind) return resource;
  }
  for (const Resource& resource : resourcesIn(find(discoveryPath(apiVersion)).value_or(Value()))) {
    if (resource.kind == kind) return discovered_.emplace_back(resource);
  }
  return std::nullopt;
}

Resource Client::requireResource(const Value& object) {
  const std::string_view apiVersion = object["apiVersion"].text();
  const std::string_view kind = object["kind"].text();
  const auto resource = resourceFor(apiVersion, kind);
  if (!resource) fail("the cluster has no kind {} in {}", kind, apiVersion);
  return *resource;
}

std::string Client::pathOf(const Value& object) {
  const Value& metadata = object["metadata"];
  if (metadata["name"].text().empty()) refuseAt(object.line(), "the {} has no name", object["kind"].text());
  return requireResource(object).path(metadata["namespace"].text(config().defaultNamespace), metadata["name"].text());
}

Value Client::apply(const Value& object) { return call(Request::apply(pathOf(object), object)).value(); }

Value Client::create(const Value& object) {
  const std::string_view space = object["metadata"]["namespace"].text(config().defaultNamespace);
  return call(Request::post(requireResource(object).path(space), object)).value();
}

bool Client::remove(const std::string& path, const Value& options) {
  const Response response = call(Request::remove(path, options));
  if (!response.notFound()) response.check();
  return response.ok();
}

void checkUnlessGone(size_t /*index*/, const Response& response) {
  if (!response.notFound()) response.check();
}

std::string discoveryPath(std::string_view apiVersion) {
  return fmt::format("{}/{}", apiVersion.contains('/') ? "/apis" : "/api", apiVersion);
}

std::vector<Resource> resourcesIn(const Value& apiResourceList) {
  std::vector<Resource> found;
  for (const Value& resource : apiResourceList["resources"].items()) {
    const bool isSubresource = resource["name"].text().contains('/');
    if (isSubresource) continue;
    found.push_back({std::string(apiResourceList["groupVersion"].text()), std::string(resource["kind"].text()),
                     std::string(resource["name"].text()), resource["namespaced"].boolean()});
  }
  return found;
}

}  // namespace muster::kube
