#include "serve/notices/body.h"

#include <fmt/core.h>

#include <array>

#include "base/strings.h"

namespace muster::serve {
namespace {

using dialect::Notice;
using manifest::Value;

// These are in the order of Notice::Type.
constexpr std::array<std::string_view, 6> kEventNames{"requested", "started", "evicted",
                                                      "succeeded", "failed",  "deleted"};

// Slack reads mentions and links between angle brackets, even in code. Nothing else is markup in a code span.
std::string asCode(std::string_view text) {
  std::string code = "`";
  for (const char letter : text) {
    if (letter == '&') {
      code += "&amp;";
    } else if (letter == '<') {
      code += "&lt;";
    } else if (letter == '>') {
      code += "&gt;";
    } else if (letter == '`') {
      code += '\'';
    } else {
      code += static_cast<unsigned char>(letter) < ' ' ? ' ' : letter;
    }
  }
  return code + '`';
}

}  // namespace

Value noticeBody(const Notice& notice) {
  const std::string_view event = kEventNames[static_cast<size_t>(notice.type)];
  const bool passive = notice.type == Notice::Type::Evicted || notice.type == Notice::Type::Deleted;
  const std::string reason = fmt::format("{:.300}", notice.reason);
  std::string text =
      fmt::format("{} {}{}", asCode(titleOf(notice.kind.view(), notice.namespaceName.view(), notice.name.view())),
                  passive ? "was " : "", event);
  if (!reason.empty()) text += ": " + asCode(reason);
  Value body = Value::object({{"event", event},
                              {"time", formatTimestamp(notice.at)},
                              {"namespace", notice.namespaceName.view()},
                              {"kind", notice.kind.view()},
                              {"name", notice.name.view()},
                              {"uid", notice.uid.view()},
                              {"user", fmt::format("{:.253}", notice.user.view())},
                              {"queue", notice.queue.view()},
                              {"reason", reason}});
  if (const auto& failure = notice.firstFailure) {
    Value& first = body.add("firstFailure", Value::object({{"pod", failure->pod}, {"node", failure->node.view()}}));
    text += ". The first pod to fail was " + asCode(failure->pod);
    if (failure->exitCode) {
      first.add("exitCode", *failure->exitCode);
      text += fmt::format(", with exit code {}", *failure->exitCode);
    }
  }
  body.add("text", text);
  return body;
}

}  // namespace muster::serve
