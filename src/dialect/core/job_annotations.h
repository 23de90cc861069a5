#pragma once

#include <string>
#include <string_view>
#include <vector>

// These go on a job: the object that a user submits.
namespace muster::dialect {

// The webhook records here who made the job.
inline constexpr std::string_view kUserAnnotation = "muster.dev/user";
// The job starts once these have succeeded. Each is KIND/NAME or KIND/NAME/UID, with commas between them.
// A job in no queue should be made suspended, so that its deadline does not run meanwhile. muster then resumes it.
inline constexpr std::string_view kAfterAnnotation = "muster.dev/after";
// muster says here why one of those will not succeed.
inline constexpr std::string_view kAfterProblemAnnotation = "muster.dev/after-problem";
// The job's starts and ends are posted here.
inline constexpr std::string_view kNotifyAnnotation = "muster.dev/notify";
// A pod's own priority cannot change, so this names a PriorityClass that stands for it in muster's decisions.
inline constexpr std::string_view kPriorityAnnotation = "muster.dev/priority-class";

// One entry of kAfterAnnotation. A part that is missing is empty.
struct Predecessor {
  std::string entry;
  std::string kind;
  std::string name;
  std::string uid;

  std::string title() const { return name.empty() ? kind : kind + " " + name; }
};

std::vector<Predecessor> decodePredecessors(std::string_view after);
// This says why a job with these two annotations may not start yet, and is empty if it may.
std::string waitForPredecessors(std::string_view after, std::string_view problem);

}  // namespace muster::dialect
