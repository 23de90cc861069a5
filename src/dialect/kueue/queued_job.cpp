#include "dialect/kueue/queued_job.h"

#include <algorithm>

#include "base/error.h"
#include "base/sha1.h"
#include "base/text.h"
#include "dialect/core/fields.h"
#include "dialect/kueue/names.h"
#include "dialect/kueue/ownership.h"
#include "dialect/kueue/slice.h"

namespace muster::dialect::kueue {

using manifest::Value;

std::string workloadNameFor(std::string_view apiGroup, std::string_view kind, const Value& object) {
  constexpr size_t kLongestPrefix = 247;
  const Value& metadata = object["metadata"];
  if (!prebuiltNameOf(object).empty()) return std::string(prebuiltNameOf(object));
  if (kind == "Pod" && !groupNameOf(object).empty()) return std::string(groupNameOf(object));
  const std::string_view name = metadata["name"].text();
  const std::string hash = sha1Hex(fmt::format("{}\n{}\n{}\n{}", kind, apiGroup, name, metadata["uid"].text()));
  return fmt::format("{}-{:.5}", fmt::format("{}-{}", lowerCase(kind), name).substr(0, kLongestPrefix), hash);
}

void claimFor(const QueuedJob& job, Value& workload) {
  if (isOfService(workload)) return;
  Value& metadata = workload.at("metadata");
  for (const Value& object : job.objects()) {
    const Value& uid = object["metadata"]["uid"];
    const auto isThis = [&](const Value& owner) { return owner["uid"] == uid; };
    if (!object["metadata"]["deletionTimestamp"].isNull() ||
        std::ranges::any_of(metadata["ownerReferences"].items(), isThis)) {
      continue;
    }
    Value& owner = metadata.at("ownerReferences")
                       .push(Value::object({{"apiVersion", object["apiVersion"]},
                                            {"kind", object["kind"]},
                                            {"name", object["metadata"]["name"]},
                                            {"uid", uid}}));
    if (job.isGroup()) continue;
    owner.add("controller", true);
    owner.add("blockOwnerDeletion", true);
    metadata.at("labels").at(kJobUidLabel) = uid;
  }
}

Value maximumExecutionTimeOf(const QueuedJob& job) {
  const Value& label = job.objects()[0]["metadata"]["labels"][kMaxExecutionLabel];
  if (label.isNull()) return {};
  const int seconds = parseInteger(label.text()).value_or(0);
  if (seconds < 1) refuseAt(label.line(), "label {} must be a whole number from 1 up", kMaxExecutionLabel);
  return seconds;
}

Value workloadFor(const QueuedJob& job, std::string_view name, const Config& config) {
  const Value& source = job.objects()[0]["metadata"];
  Value metadata = Value::object({{"name", name},
                                  {"namespace", source["namespace"].text("default")},
                                  {"finalizers", Value::array({kInUseFinalizer})}});
  for (const std::string& key : config.labelKeysToCopy) {
    for (const Value& member : job.objects()) {
      const Value& label = member["metadata"]["labels"][key];
      if (!label.isNull() && metadata["labels"][key].isNull()) metadata.at("labels").at(key) = label;
    }
  }
  for (const auto& [key, value] : source["annotations"].members()) {
    if (key.starts_with("provreq.kueue.x-k8s.io/") || key == kGatedByAnnotation)
      metadata.at("annotations").add(key, value);
  }
  const Value& object = job.objects()[0];
  if (const JobKind* kind = findQueueableKind(object["apiVersion"].text(), object["kind"].text());
      kind != nullptr && isElastic(*kind, object)) {
    metadata.at("annotations").at(kElasticAnnotation) = "true";
    metadata.at("annotations").at(kSliceNameAnnotation) = name;
  }
  if (job.isGroup()) metadata.at("annotations").at(kGroupWorkloadAnnotation) = "true";

  Value workload = Value::object({{"apiVersion", kApiVersion}, {"kind", "Workload"}});
  workload.add("metadata", std::move(metadata));
  workload.at("spec").add("podSets", job.podSets());
  if (Value seconds = maximumExecutionTimeOf(job); !seconds.isNull()) {
    workload.at("spec").add("maximumExecutionTimeSeconds", std::move(seconds));
  }
  claimFor(job, workload);
  return workload;
}

std::string unsupportedAnnotation(const Value& object) {
  for (const auto* key : {"kueue.x-k8s.io/priority-boost", "kueue.x-k8s.io/workload-allowed-resource-flavors"}) {
    const std::string_view value = object["metadata"]["annotations"][key].text();
    if (!value.empty() && value != "false") return fmt::format("annotation {} is not supported", key);
  }
  return {};
}

}  // namespace muster::dialect::kueue
