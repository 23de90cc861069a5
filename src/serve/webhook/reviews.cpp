#include "serve/webhook/reviews.h"

#include <algorithm>

#include "base/base64.h"
#include "base/error.h"
#include "base/strings.h"
#include "dialect/core/job_annotations.h"
#include "dialect/jobs/job.h"
#include "dialect/jobset/validation.h"
#include "dialect/kueue/conversion.h"
#include "dialect/kueue/enqueue.h"
#include "dialect/kueue/names.h"
#include "dialect/kueue/ownership.h"
#include "dialect/kueue/pod_handover.h"
#include "dialect/kueue/service.h"
#include "dialect/kueue/validation.h"
#include "manifest/json.h"
#include "serve/webhook/gpu_admission.h"

namespace muster::serve {
namespace {

using manifest::Value;
namespace kueue = dialect::kueue;

std::string pointerToMember(std::string pointer, std::string_view key) {
  pointer += '/';
  for (const char letter : key) {
    if (letter == '~' || letter == '/') {
      pointer += letter == '~' ? "~0" : "~1";
    } else {
      pointer += letter;
    }
  }
  return pointer;
}

void collectPatchOperations(const Value& before, const Value& after, const std::string& pointer, Value& patch) {
  if (before == after) return;
  if (before.isObject() && after.isObject()) {
    for (const auto& [key, value] : after.members()) {
      collectPatchOperations(before[key], value, pointerToMember(pointer, key), patch);
    }
    for (const auto& [key, value] : before.members()) {
      if (std::ranges::count(after.members(), key, &manifest::Member::key) == 0)
        patch.push(Value::object({{"op", "remove"}, {"path", pointerToMember(pointer, key)}}));
    }
  } else if (before.isArray() && after.isArray() && before.items().size() == after.items().size()) {
    for (size_t index = 0; index < after.items().size(); ++index) {
      collectPatchOperations(before.items()[index], after.items()[index], fmt::format("{}/{}", pointer, index), patch);
    }
  } else {
    patch.push(Value::object({{"op", before.isNull() ? "add" : "replace"}, {"path", pointer}, {"value", after}}));
  }
}

// Finalizers and labels must stay editable on an object that the rules would now refuse.
bool leavesSpecAlone(const Value& object, const Value& before) {
  return !before.isNull() && before["spec"] == object["spec"];
}

void reviewJobSet(Value& jobSet, const Value& before) {
  if (leavesSpecAlone(jobSet, before)) return;
  if (before.isNull()) {
    dialect::jobset::applyDefaults(jobSet);
    kueue::claimForOwner(jobSet);
    return dialect::jobset::validate(jobSet);
  }
  // Applying the manifest again takes out what was added at creation.
  Value defaulted = before;
  dialect::jobset::applyDefaults(defaulted);
  if (defaulted == before) dialect::jobset::applyDefaults(jobSet);
  kueue::keepScheduler(jobSet, before);
  dialect::jobset::validateChange(before, jobSet);
}

void reviewQueueObject(const Value& object, const Value& before) {
  if (leavesSpecAlone(object, before)) return;
  std::vector<std::string> faults;
  for (const kueue::Violation& violation :
       kueue::violationsOf(kueue::toV1beta2(object), before.isNull() ? before : kueue::toV1beta2(before))) {
    faults.push_back(violation.message);
  }
  if (!faults.empty()) throw InputError(joined(faults, "; "));
}

void reviewQueueChange(const Value& job, const Value& before) {
  const dialect::JobKind* kind = dialect::findIntegratedKind(job["apiVersion"].text(), job["kind"].text());
  if (kind != nullptr && kind->isService()) {
    if (!kueue::isMarked(*kind, before) || kueue::isPartOfService(job)) return;
    if (job["metadata"]["labels"][kueue::kQueueLabel].isNull())
      refuse("the label {} cannot be removed", kueue::kQueueLabel);
    if (before["status"]["readyReplicas"].integer() == 0) return;
    refuse("the label {} can change only while the {} has no ready replicas", kueue::kQueueLabel, kind->name);
  }
  if (kind == nullptr || (dialect::isSuspended(*kind, before) && dialect::isSuspended(*kind, job))) return;
  refuse("the label {} can change only while the {} is suspended", kueue::kQueueLabel, kind->name);
}

// The annotation names whoever made the object, for as long as it exists.
void recordUser(Value& object, const Value& request) {
  const Value& before = request["oldObject"];
  const Value user =
      before.isNull() ? request["userInfo"]["username"] : before["metadata"]["annotations"][dialect::kUserAnnotation];
  const Value stated = object["metadata"]["annotations"][dialect::kUserAnnotation];
  if (stated == user) return;
  // A manifest that is applied again lacks it, and an operator may copy its parent's.
  if (!before.isNull() && !stated.isNull() && kueue::controllerOf(object).isNull())
    refuse("the annotation {} records who made this object, and cannot be changed", dialect::kUserAnnotation);
  Value& annotations = object.at("metadata").at("annotations");
  if (user.isNull()) return annotations.erase(dialect::kUserAnnotation);
  annotations.at(dialect::kUserAnnotation) = user;
}

Value admissionResponse(std::string_view path, const Value& request, const kueue::Config& config) {
  Value response = Value::object({{"uid", request["uid"]}, {"allowed", true}});
  Value object = request["object"];
  const bool forKueue = path.ends_with(kForKueueSuffix);
  if (forKueue) path.remove_suffix(kForKueueSuffix.size());
  try {
    if (path == kNamedQueuePath || path == kDefaultQueuePath || path == kServicePodPath) {
      if (kueue::enqueue(object, config, path == kDefaultQueuePath, !forKueue)) kueue::addRoleHash(object);
      // This spares a queued job a second call.
      if (kueue::controllerOf(object).isNull() && !request["dryRun"].boolean()) recordUser(object, request);
    } else if (path == kNewUserPath || path == kUserChangePath) {
      recordUser(object, request);
    } else if (path == kTemplateChangePath) {
      kueue::keepQueued(object, request["oldObject"], config, !forKueue);
    } else if (path == kQueueChangePath) {
      reviewQueueChange(object, request["oldObject"]);
    } else if (path == kJobSetPath) {
      reviewJobSet(object, request["oldObject"]);
    } else if (path == kQueueObjectsPath) {
      reviewQueueObject(object, request["oldObject"]);
    } else {
      fail("there is no webhook at this path");
    }
  } catch (const InputError& error) {
    response.at("allowed") = false;
    response.at("status").at("message") = error.what();
    return response;
  }
  Value patch;
  collectPatchOperations(request["object"], object, "", patch);
  if (!patch.isNull()) {
    response.at("patchType") = "JSONPatch";
    response.at("patch") = encodeBase64(manifest::toJson(patch));
  }
  return response;
}

// One object that cannot be converted must not fail a whole list: the schemas hold it as it is.
Value convertOrRelabel(const Value& object, std::string_view apiVersion) {
  try {
    return apiVersion == kueue::kV1beta1 ? kueue::toV1beta1(object) : kueue::toV1beta2(object);
  } catch (const InputError&) {
    Value relabelled = object;
    relabelled.at("apiVersion") = apiVersion;
    return relabelled;
  }
}

Value conversionResponse(const Value& request) {
  const std::string_view wanted = request["desiredAPIVersion"].text();
  if (wanted != kueue::kV1beta1 && wanted != kueue::kV1beta2) fail("cannot convert to \"{:.60}\"", wanted);
  Value response = Value::object({{"uid", request["uid"]}, {"result", Value::object({{"status", "Success"}})}});
  Value& converted = response.add("convertedObjects", Value::array());
  for (const Value& object : request["objects"].items()) converted.push(convertOrRelabel(object, wanted));
  return response;
}

}  // namespace

Value answerReview(std::string_view path, const Value& review, const kueue::Config& config,
                   std::string_view gpuRuntimeClass) {
  if (path == kGpuSharingPath) return reviewGpuShare(review, gpuRuntimeClass);
  const Value& request = review["request"];
  if (request["uid"].text().empty()) refuse("this is not a review with a request");
  Value answer = Value::object({{"apiVersion", review["apiVersion"]}, {"kind", review["kind"]}});
  answer.add("response",
             path == kConversionPath ? conversionResponse(request) : admissionResponse(path, request, config));
  return answer;
}

}  // namespace muster::serve
