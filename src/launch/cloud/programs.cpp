#include "launch/cloud/programs.h"

#include <algorithm>
#include <array>
#include <span>

#include "base/error.h"
#include "base/process.h"
#include "base/strings.h"
#include "base/text.h"
#include "report/table.h"

namespace muster::launch {

void requireProgram(const std::string& name) {
  if (!findProgram(name).empty()) return;
  static constexpr std::array<std::pair<std::string_view, std::string_view>, 5> kSources{{
      {"gcloud", "https://cloud.google.com/sdk/docs/install"},
      {"gcluster", "https://cloud.google.com/cluster-toolkit/docs/setup/configure-environment"},
      {"terraform", "https://developer.hashicorp.com/terraform/install"},
      {"docker", "https://docs.docker.com/engine/install"},
      {"kubectl", "https://kubernetes.io/docs/tasks/tools"},
  }};
  const auto source = std::ranges::find_if(kSources, [&](const auto& entry) { return entry.first == name; });
  fail("{} is not on PATH. Install it{} and run the command again; --dry-run shows the steps without it", name,
       source == kSources.end() ? "" : fmt::format(" ({})", source->second));
}

std::string explainFailure(std::string_view output) {
  static constexpr std::array<std::pair<std::string_view, std::string_view>, 7> kAdvice{{
      {"gcloud auth login", "Sign in with `gcloud auth login`."},
      {"has not been used in project", "Turn that API on with `gcloud services enable`."},
      {"stockout", "The zone has no such machines free. Try later, another zone, --flex or a reservation."},
      {"does not have enough resources", "The zone has no such machines free. Try later, or another zone."},
      {"quota",
       "The project is out of quota. Raise it at https://console.cloud.google.com/iam-admin/quotas, or ask "
       "for less."},
      {"permission", "Ask the project's owner for that permission."},
      {"already exists", "An earlier run may still be making it."},
  }};
  constexpr size_t kLinesShown = 15;
  const std::vector<std::string> lines = linesOf(output);
  std::string text = joined(std::span(lines).last(std::min(lines.size(), kLinesShown)), "\n",
                            [](const std::string& line) { return "    " + report::printable(line); });
  // Warnings come before the error, and often speak of quotas.
  const size_t error = text.find("ERROR");
  const std::string complaint = lowerCase(text.substr(error == text.npos ? 0 : error));
  const auto advice = std::ranges::find_if(kAdvice, [&](const auto& entry) { return complaint.contains(entry.first); });
  if (advice != kAdvice.end()) text += fmt::format("\n{}", advice->second);
  return text.empty() ? "    (it printed nothing)" : text;
}

std::vector<std::string> linesOf(std::string_view output) {
  std::vector<std::string> lines;
  for (const std::string_view line : split(output, '\n')) {
    if (!line.empty()) lines.emplace_back(line);
  }
  return lines;
}

}  // namespace muster::launch
