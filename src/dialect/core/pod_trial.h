// A trial creates a template's pod as a server-side dry run, to learn what the API server and its webhooks would do.
#pragma once

#include <string>
#include <string_view>

#include "manifest/value.h"

namespace muster::dialect {

enum class TrialVerdict {
  // The trial says nothing, as when muster may not create pods.
  Unknown,
  Accepted,
  // A webhook or a policy refused the pod. It may yet take the one that the job's own controller makes.
  Doubtful,
  Refused,
};

struct TrialResult {
  TrialVerdict verdict = TrialVerdict::Unknown;
  std::string why;
  // These are the parts of the pod's spec that bear on placement, as the server last accepted them. It may be null.
  manifest::Value spec;

  bool operator==(const TrialResult&) const = default;
};

// Templates with the same key differ only in what no admission rule is expected to read, such as their commands.
std::string trialKeyOf(const manifest::Value& podTemplate);
// The owner is a reference to the job, or null. Some policies refuse a pod that has none.
manifest::Value trialPodOf(const manifest::Value& podTemplate, const manifest::Value& owner);
// The status is that of HTTP, and 0 without a reply. A reply has a pod or a message.
TrialResult readTrial(int status, const manifest::Value& pod, std::string_view message);
// The rules between pods stay the template's, since they name the job.
manifest::Value withTrial(manifest::Value podTemplate, const TrialResult& result);

}  // namespace muster::dialect
