#include "serve/kai_reservations.h"

#include <set>

#include "base/error.h"
#include "base/log.h"
#include "kube/page.h"
#include "serve/gpu_reservations.h"

namespace muster::serve {
namespace {

using manifest::Value;

// KAI's default for both the namespace and the label `app` of its reservation pods.
constexpr std::string_view kKaiReservationName = "kai-resource-reservation";
constexpr Duration kKaiReviewInterval = 30 * kSecond;

// Empty unless the whole list came.
std::vector<Value> podsIn(const kube::Response& response) {
  std::vector<Value> pods;
  try {
    response.check();
    kube::readPage(response.body, [&](Value pod) { pods.push_back(std::move(pod)); });
  } catch (const Error& error) {
    log::warn("cannot look for KAI's idle GPU reservations: {}", error.what());
    return {};
  }
  return pods;
}

bool isKaiReservation(const Value& pod) {
  const Value& metadata = pod["metadata"];
  return metadata["namespace"].text() == kKaiReservationName && metadata["labels"]["app"].text() == kKaiReservationName;
}

// A pod that shares several devices has one label for each.
std::set<std::string_view> gpuGroupsInUse(const std::vector<Value>& pods) {
  std::set<std::string_view> groups;
  for (const Value& pod : pods) {
    const std::string_view phase = pod["status"]["phase"].text();
    if (isKaiReservation(pod) || phase == "Succeeded" || phase == "Failed") continue;
    for (const auto& [key, value] : pod["metadata"]["labels"].members()) {
      if (key.starts_with(kKaiGpuGroupLabel)) groups.insert(value.text());
    }
  }
  return groups;
}

}  // namespace

KaiReservations::KaiReservations(kube::Client& client, Writer& writer, std::function<bool()> mayRelease)
    : client_(client), writer_(writer), mayRelease_(std::move(mayRelease)) {
  review();
}

void KaiReservations::review() {
  const auto onReservations = [this](const kube::Response& response) {
    std::set<std::string> nodes;
    for (const Value& pod : podsIn(response)) {
      if (isKaiReservation(pod) && !pod["spec"]["nodeName"].isNull()) nodes.emplace(pod["spec"]["nodeName"].text());
    }
    for (const std::string& node : nodes) releaseIdleOn(node);
    client_.loop().after(kKaiReviewInterval, [this] { review(); });
  };
  client_.send({.path = kube::resources::pods().path(kKaiReservationName), .accept = kube::kProtobuf}, onReservations,
               kube::Priority::Low);
}

void KaiReservations::releaseIdleOn(const std::string& node) {
  const auto onPods = [this](const kube::Response& response) {
    if (!mayRelease_()) return;
    const std::vector<Value> pods = podsIn(response);
    const std::set<std::string_view> used = gpuGroupsInUse(pods);
    for (const Value& pod : pods) {
      const Value& metadata = pod["metadata"];
      const std::string_view group = metadata["labels"][kKaiGpuGroupLabel].text();
      if (!isKaiReservation(pod) || group.empty() || used.contains(group) || !metadata["deletionTimestamp"].isNull())
        continue;
      log::info("deleting KAI's GPU reservation {}: no pod shares its device any more", metadata["name"].text());
      const control::ObjectRef ref{&control::kindFor(control::Role::Pod), kKaiReservationName,
                                   std::string(metadata["name"].text()), std::string(metadata["uid"].text())};
      // After a refusal, the next review tries again.
      writer_.send(control::Delete{ref}, [](control::WriteOutcome /*outcome*/, const std::string& /*detail*/) {});
    }
  };
  const std::string path = kube::withQuery(kube::resources::pods().path(), "fieldSelector", "spec.nodeName=" + node);
  client_.send({.path = path, .accept = kube::kProtobuf}, onPods, kube::Priority::Low);
}

}  // namespace muster::serve
