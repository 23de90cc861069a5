#pragma once

#include <string_view>

// These go on a job: the object that a user submits.
namespace muster::dialect {

// The webhook records here who made the job.
inline constexpr std::string_view kUserAnnotation = "muster.dev/user";
// The job starts once these have succeeded. Each is KIND/NAME or KIND/NAME/UID, with commas between them.
inline constexpr std::string_view kAfterAnnotation = "muster.dev/after";
// The job's starts and ends are posted here.
inline constexpr std::string_view kNotifyAnnotation = "muster.dev/notify";

}  // namespace muster::dialect
