#pragma once

#include <array>

#include "manifest/value.h"

namespace muster::serve {

// Names the ConfigMap, made just before the bind, from which a sharing pod's container reads these variables.
inline constexpr std::string_view kGpuConfigMapAnnotation = "runai/shared-gpu-configmap";
inline constexpr std::array<std::string_view, 3> kGpuVariables = {"NVIDIA_VISIBLE_DEVICES", "GPU_PORTION",
                                                                  "RUNAI_NUM_OF_GPUS"};

// The answer to an AdmissionReview of a new pod. A bad amount is let in, for the scheduler to report on the pod.
// A pod that names no RuntimeClass gets this one, unless it is empty.
manifest::Value reviewGpuShare(const manifest::Value& review, std::string_view runtimeClass = {});

// A CEL condition that keeps every other pod away from the webhook, and so independent of it.
std::string gpuShareCondition(const std::vector<std::string>& schedulerNames);

}  // namespace muster::serve
