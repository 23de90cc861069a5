#pragma once

#include "dialect/kueue/config.h"

namespace muster::serve {

// The path says what the registration has established, so that an answer needs nothing from the cluster.
inline constexpr std::string_view kGpuSharingPath = "/gpu-sharing";
inline constexpr std::string_view kNamedQueuePath = "/named-queue";
inline constexpr std::string_view kDefaultQueuePath = "/default-queue";
// This is for the pods of a service whose template has no gate, as Kueue leaves it.
inline constexpr std::string_view kServicePodPath = "/service-pods";
inline constexpr std::string_view kTemplateChangePath = "/template-change";
// After any of those four while Kueue admits: the job is held, and its pods keep their scheduler.
inline constexpr std::string_view kForKueueSuffix = "-for-kueue";
inline constexpr std::string_view kQueueChangePath = "/queue-change";
inline constexpr std::string_view kJobSetPath = "/jobsets";
inline constexpr std::string_view kQueueObjectsPath = "/queue-objects";
// The first is for a new job that names no user, and the second for any attempt to name one or to change that.
inline constexpr std::string_view kNewUserPath = "/user";
inline constexpr std::string_view kUserChangePath = "/user-change";
inline constexpr std::string_view kQuestionPath = "/questions";
inline constexpr std::string_view kConversionPath = "/convert";

// The answer to an AdmissionReview or a ConversionReview. Throws Error for another path or another kind of body.
manifest::Value answerReview(std::string_view path, const manifest::Value& review, const dialect::kueue::Config& config,
                             std::string_view gpuRuntimeClass = {});

}  // namespace muster::serve
