#pragma once

#include <functional>
#include <string>

// A user asks the scheduler by creating a Question as a dry run, and the webhook fills in the answer. So the API server
// checks the user's rights, nothing is stored, and a stopped muster is missed by nobody else.
namespace muster::serve {

inline constexpr std::string_view kQuestionGroup = "muster.dev";
inline constexpr std::string_view kQuestionVersion = "muster.dev/v1alpha1";
// Only the leader knows the answers. The asker tries again, and may reach another replica.
inline constexpr std::string_view kStandbyAnswer = R"({"standby":true})";

// This goes from one thread to another, so it holds nothing but text.
struct Question {
  std::string topic;
  // This is empty for all namespaces, which only someone who sees all can ask about.
  std::string namespaceName;
  // Without this, the answer must name nothing of another namespace.
  bool seesAll = false;
  // This is a JSON object.
  std::string parameters;
};

// This takes a JSON object, which may be in gzip and then base64.
// One with the member "error" makes the asker fail with that message.
using TakeAnswer = std::function<void(std::string answer)>;

}  // namespace muster::serve
