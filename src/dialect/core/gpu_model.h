#pragma once

#include <array>
#include <string_view>

#include "model/labels.h"

namespace muster::dialect {

// Nodes name the model of their accelerators in these labels. The first that a node has counts.
inline constexpr std::array<std::string_view, 9> kModelLabels{"nvidia.com/gpu.product",
                                                              "amd.com/gpu.product-name",
                                                              "cloud.google.com/gke-accelerator",
                                                              "cloud.google.com/gke-tpu-accelerator",
                                                              "karpenter.k8s.aws/instance-gpu-name",
                                                              "eks.amazonaws.com/instance-gpu-name",
                                                              "k8s.amazonaws.com/accelerator",
                                                              "gpu.nvidia.com/class",
                                                              "skypilot.co/accelerator"};

// This takes a node's labels, or a flavor's. The result is null if they name no model.
const model::Label* findModel(const model::Labels& labels);

}  // namespace muster::dialect
