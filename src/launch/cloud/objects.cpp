#include "launch/cloud/objects.h"

#include <algorithm>

#include "base/error.h"
#include "dialect/core/fields.h"
#include "dialect/jobset/job_set.h"
#include "kube/page.h"
#include "report/table.h"

namespace muster::launch {
namespace {

using manifest::Value;

kube::Response firstPage(kube::Client& client, const std::string& path) {
  return client.call(kube::Request::get(kube::withQuery(path, "limit", "500")));
}

// Most lists fit one page, and so cost one round trip.
std::vector<Value> itemsFrom(kube::Client& client, const std::string& path, const kube::Response& page) {
  std::vector<Value> items;
  if (page.notFound()) return items;
  page.check();
  const kube::PageEnd end = kube::readPage(page.body, [&](Value item) { items.push_back(std::move(item)); });
  if (!end.next.empty()) return client.list(path);
  return items;
}

}  // namespace

kube::Resource jobSets() { return {std::string(dialect::jobset::kApiVersion), "JobSet", "jobsets"}; }

std::optional<kube::Resource> kueueResource(kube::Client& client, std::string_view kind) {
  std::optional<kube::Resource> resource = client.resourceFor("kueue.x-k8s.io/v1beta2", kind);
  return resource ? resource : client.resourceFor("kueue.x-k8s.io/v1beta1", kind);
}

std::vector<Value> listServed(kube::Client& client, const std::string& path) {
  return itemsFrom(client, path, firstPage(client, path));
}

std::vector<Value> listKueue(kube::Client& client, std::string_view kind, std::string_view space) {
  const std::optional<kube::Resource> resource = kueueResource(client, kind);
  return resource ? client.list(resource->path(space)) : std::vector<Value>();
}

std::optional<std::vector<Value>> listIfAllowed(kube::Client& client, const std::string& path) {
  const kube::Response page = firstPage(client, path);
  return page.status == 403 ? std::nullopt : std::optional(itemsFrom(client, path, page));
}

std::optional<std::vector<std::string>> namesIfAllowed(kube::Client& client, const std::string& path) {
  const std::optional<std::vector<Value>> objects = listIfAllowed(client, path);
  if (!objects) return std::nullopt;
  std::vector<std::string> names;
  std::ranges::transform(*objects, std::back_inserter(names), objectName);
  return names;
}

std::string objectName(const Value& object) { return std::string(object["metadata"]["name"].text()); }

const Value& trueCondition(const Value& object, std::string_view type) {
  static const Value none;
  const Value& condition = dialect::conditionOf(object, type);
  return condition["status"].text() == "True" ? condition : none;
}

std::string namespaceOf(Session& session, const std::string& given) {
  if (!given.empty()) return given;
  const kube::Client* client = session.reader();
  return client == nullptr ? "default" : client->config().defaultNamespace;
}

kube::Client* readerOf(Session& session, const std::string& kinds) {
  kube::Client* client = session.reader();
  if (client == nullptr) fmt::print("kubectl get {}\n", kinds);
  return client;
}

void tell(std::string_view line) { fmt::print(stderr, "{}\n", report::printable(line)); }

}  // namespace muster::launch
