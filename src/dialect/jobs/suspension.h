#pragma once

#include <string_view>

#include "dialect/jobs/job_kind.h"
#include "manifest/value.h"

// Every write that suspends or resumes a job is made here: for an eviction, for a queue, and for a JobSet's Jobs.
namespace muster::dialect {

// muster has suspended this job to evict it, and must resume it. The text says why.
inline constexpr std::string_view kSuspendedForEviction = "muster.dev/suspended-for-eviction";

// These three change a whole job, or add to a merge patch for one.
void suspend(const JobKind& kind, manifest::Value& job);
void resume(const JobKind& kind, manifest::Value& job);
// This change goes to the status, and lets the template change.
void thawTemplate(manifest::Value& job);
// A Job's template can change only while it is suspended and has no start time.
bool hasFrozenTemplate(const JobKind& kind, const manifest::Value& job);

bool isSuspendedForEviction(const manifest::Value& job);
// These two are merge patches. A job that is left to its queue only loses the mark.
manifest::Value suspensionForEviction(const JobKind& kind, std::string_view why);
manifest::Value resumptionAfterEviction(const JobKind& kind, bool leftToQueue);
// This JSON patch does the same, but fails once the mark is gone, so it never undoes a suspension by someone else.
manifest::Value guardedResumptionAfterEviction(const JobKind& kind, std::string_view uid, bool leftToQueue);

}  // namespace muster::dialect
