#include "launch/run/queue.h"

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"
#include "dialect/kueue/names.h"
#include "launch/cloud/objects.h"
#include "launch/workload/request.h"

namespace muster::launch {
namespace {

constexpr std::string_view kKaiVersion = "scheduling.run.ai/v2";
constexpr std::string_view kVolcanoVersion = "scheduling.volcano.sh/v1beta1";

kube::Response askForQueue(kube::Client& client, std::string_view apiVersion, const std::string& name) {
  return client.call(
      kube::Request::get(kube::Resource{std::string(apiVersion), "Queue", "queues", false}.path({}, name)));
}

// Absent if the user may not list them.
std::optional<std::vector<std::string>> localQueuesOf(kube::Client& client, const std::string& space) {
  const std::optional<kube::Resource> resource = kueueResource(client, "LocalQueue");
  return resource ? namesIfAllowed(client, resource->path(space)) : std::vector<std::string>();
}

QueueChoice usualQueueOf(kube::Client& client, const std::string& space) {
  const std::optional<std::vector<std::string>> names = localQueuesOf(client, space);
  if (!names) tell("note: you may not list LocalQueues, so the job names none; --queue does");
  if (!names || names->empty()) return {};
  if (names->size() == 1) return {names->front()};
  if (std::ranges::count(*names, dialect::kueue::kDefaultQueue) > 0)
    return {std::string(dialect::kueue::kDefaultQueue)};
  refuse("namespace {} has several queues; give --queue one of {}", space, joined(*names, ", "));
}

}  // namespace

QueueChoice parseQueue(const std::string& text) {
  const std::string name = text.substr(text.find('/') + 1);
  checkObjectName("--queue", name);
  if (name == text) return {name};
  if (!name.empty() && text.starts_with("kai/")) return {.kai = name};
  if (!name.empty() && text.starts_with("volcano/")) return {.volcano = name};
  refuse("--queue must be NAME, kai/NAME or volcano/NAME");
}

QueueChoice chooseQueue(kube::Client& client, const std::string& space, const std::optional<std::string>& given) {
  if (!given) return usualQueueOf(client, space);
  QueueChoice typed = parseQueue(*given);
  if (!typed.kai.empty() && askForQueue(client, kKaiVersion, typed.kai).notFound())
    refuse("KAI has no queue {}", typed.kai);
  if (!typed.volcano.empty() && askForQueue(client, kVolcanoVersion, typed.volcano).notFound())
    refuse("Volcano has no queue {}", typed.volcano);
  const std::string& name = typed.local;
  if (name.empty()) return typed;
  const std::optional<std::vector<std::string>> names = localQueuesOf(client, space);
  if (!names || std::ranges::count(*names, name) > 0) return typed;
  const kube::Response ofKai = askForQueue(client, kKaiVersion, name);
  if (ofKai.ok()) return {.kai = name};
  if (askForQueue(client, kVolcanoVersion, name).ok()) return {.volcano = name};
  refuse("namespace {} has no queue {}; it has {}{}", space, name, names->empty() ? "none" : joined(*names, ", "),
         ofKai.status == 403 ? fmt::format(". For KAI's or Volcano's, write kai/{0} or volcano/{0}", name) : "");
}

}  // namespace muster::launch
