#include "serve/webhook/gpu_admission.h"

#include <algorithm>

#include "base/base64.h"
#include "base/error.h"
#include "manifest/json.h"

namespace muster::serve {
namespace {

using manifest::Value;

Value environmentWithDevices(const Value& container, const std::string& configMap) {
  Value environment = Value::array();
  // First, so that the container's own variables can refer to them.
  for (const std::string_view name : kGpuVariables) {
    Value variable = Value::object({{"name", name}});
    variable.at("valueFrom").at("configMapKeyRef") = Value::object({{"name", configMap}, {"key", name}});
    environment.push(std::move(variable));
  }
  for (const Value& variable : container["env"].items()) {
    if (std::ranges::count(kGpuVariables, variable["name"].text()) == 0) environment.push(variable);
  }
  return environment;
}

// Null if the container that the pod names is not there.
Value gpuSharePatch(const Value& pod, const std::string& configMap) {
  const auto put = [](const std::string& path, const Value& value) {
    return Value::object({{"op", "add"}, {"path", path}, {"value", value}});
  };
  Value annotations = pod["metadata"]["annotations"];
  annotations.at(kGpuConfigMapAnnotation) = configMap;
  const std::string_view wanted = annotations["gpu-fraction-container-name"].text();
  for (const char* list : {"containers", "initContainers"}) {
    const auto containers = pod["spec"][list].items();
    for (size_t index = 0; index < containers.size(); ++index) {
      if (!wanted.empty() && containers[index]["name"].text() != wanted) continue;
      return Value::array(
          {put("/metadata/annotations", annotations),
           put(fmt::format("/spec/{}/{}/env", list, index), environmentWithDevices(containers[index], configMap))});
    }
  }
  return {};
}

}  // namespace

Value reviewGpuShare(const Value& review, std::string_view runtimeClass) {
  const Value& request = review["request"];
  if (request["uid"].text().empty()) refuse("this is not an AdmissionReview with a request");
  const Value& annotations = request["object"]["metadata"]["annotations"];
  Value response = Value::object({{"uid", request["uid"]}, {"allowed", true}});
  if (!annotations["gpu-fraction"].isNull() || !annotations["gpu-memory"].isNull()) {
    // The pod has no UID yet, and perhaps no name.
    Value patch = gpuSharePatch(request["object"], fmt::format("shared-gpu-{}", request["uid"].text()));
    if (patch.isNull()) {
      response.at("allowed") = false;
      response.at("status").at("message") =
          fmt::format("annotation gpu-fraction-container-name: the pod has no container \"{}\"",
                      annotations["gpu-fraction-container-name"].text());
    } else {
      if (!runtimeClass.empty() && request["object"]["spec"]["runtimeClassName"].isNull())
        patch.push(Value::object({{"op", "add"}, {"path", "/spec/runtimeClassName"}, {"value", runtimeClass}}));
      response.at("patchType") = "JSONPatch";
      response.at("patch") = encodeBase64(manifest::toJson(patch));
    }
  }
  return Value::object({{"apiVersion", "admission.k8s.io/v1"}, {"kind", "AdmissionReview"}, {"response", response}});
}

std::string gpuShareCondition(const std::vector<std::string>& schedulerNames) {
  Value names = Value::array();
  for (const std::string& name : schedulerNames) names.push(name);
  return fmt::format(
      "has(object.metadata.annotations) && "
      "('gpu-fraction' in object.metadata.annotations || 'gpu-memory' in object.metadata.annotations) && "
      "object.spec.schedulerName in {}",
      manifest::toJson(names));
}

}  // namespace muster::serve
