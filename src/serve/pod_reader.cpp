#include "serve/pod_reader.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/strings.h"
#include "dialect/history/fault.h"

namespace muster::serve {
namespace {

using kube::Request;
using manifest::Value;

// A Python traceback fits in these.
constexpr int kLinesKept = 50;
constexpr size_t kBytesKept = 8 << 10;
constexpr size_t kBytesFetched = 1 << 20;

// JSON cannot hold a line that is not UTF-8, so such a line keeps only its ASCII.
std::string endOfLog(std::string_view log) {
  log.remove_prefix(log.size() - std::min(log.size(), kBytesKept));
  return joined(split(log, '\n'), "\n", [](std::string_view text) {
    std::string line(text);
    if (!isUtf8(line)) std::ranges::replace_if(line, [](unsigned char byte) { return byte > 127; }, '?');
    return line;
  });
}

}  // namespace

void PodReader::readEvents(const control::ObjectRef& pod) {
  const std::string path = kube::withQuery(kube::Resource{"v1", "Event", "events"}.path(pod.namespaceName.view()),
                                           "fieldSelector", "involvedObject.uid=" + pod.uid);
  client_.send(Request::get(path), [this, pod](const kube::Response& response) {
    try {
      controller_.answerEvents(pod, response.value()["items"].items());
    } catch (const Error& error) {
      log::warn("cannot read the events of {}: {}", describe(pod), error.what());
      controller_.answerEvents(pod, {});
    }
    onChange_();
  });
}

void PodReader::keepLog(const control::LogRequest& request) {
  fetchLog(request, request.health.logIsPrevious, /*mayRetry=*/true);
}

void PodReader::fetchLog(const control::LogRequest& request, bool previous, bool mayRetry) {
  std::string path = kube::resources::pods().path(request.pod.namespaceName.view(), request.pod.name, "log");
  path = kube::withQuery(path, "container", request.health.failedContainer.view());
  path = kube::withQuery(path, "tailLines", std::to_string(kLinesKept));
  path = kube::withQuery(path, "limitBytes", std::to_string(kBytesFetched));
  Request fetch = Request::get(kube::withQuery(path, "previous", previous ? "true" : ""));
  fetch.accept = "*/*";
  fetch.timeout = 15 * kSecond;
  const auto onLog = [this, request, previous, mayRetry](const kube::Response& response) {
    if (response.ok()) return storeLog(request, response.body);
    // The kubelet may have moved on to the container's next run, or not yet.
    if (response.status == 400 && mayRetry) return fetchLog(request, !previous, /*mayRetry=*/false);
    log::warn("cannot read the log of {}: {}", describe(request.pod), response.message);
  };
  // Its job is about to delete it.
  client_.send(std::move(fetch), onLog, kube::Priority::High);
}

void PodReader::storeLog(const control::LogRequest& request, std::string_view log) {
  const control::ObjectRef& job = request.job;
  const std::string name = dialect::failureLogName(job.kind->name, job.name);
  const Value owner = Value::object({{"apiVersion", watches_.resourceOf(*job.kind).apiVersion},
                                     {"kind", job.kind->name},
                                     {"name", job.name},
                                     {"uid", job.uid}});
  Value object =
      Value::object({{"apiVersion", dialect::kFailureLogVersion},
                     {"kind", "FailureLog"},
                     {"metadata", Value::object({{"name", name}, {"ownerReferences", Value::array({owner})}})},
                     {"pod", request.pod.name},
                     {"node", request.node.view()},
                     {"container", request.health.failedContainer.view()},
                     {"exitCode", request.health.exitCode},
                     {"failedAt", formatTimestamp(request.health.failedAt)},
                     {"log", endOfLog(log)}});
  if (request.rank) object.add("rank", *request.rank);
  const kube::Resource logs{std::string(dialect::kFailureLogVersion), "FailureLog", "failurelogs"};
  client_.send(Request::apply(logs.path(job.namespaceName.view(), name), object),
               [job](const kube::Response& response) {
                 if (!response.ok())
                   log::warn("cannot keep the failure log of {}: {}", describe(job), response.message);
               });
}

}  // namespace muster::serve
