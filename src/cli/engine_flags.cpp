#include "cli/engine_flags.h"

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "dialect/core/selector_text.h"
#include "dialect/kueue/config.h"
#include "report/table.h"

namespace muster::cli {
namespace {

std::string checkedSelector(std::string_view flag, const std::string& text) {
  // An unset variable of the shell must not widen a canary to the whole cluster.
  if (text.empty()) refuse("{} is empty; leave it out to select everything", flag);
  try {
    dialect::parseSelectorText(text);
  } catch (const InputError& error) {
    refuse("{}: {}", flag, error.what());
  }
  return text;
}

}  // namespace

std::vector<std::string> withOwnName(const std::vector<std::string>& schedulerNames) {
  std::vector<std::string> names{"muster"};
  for (const std::string& name : schedulerNames) {
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
  return names;
}

void EngineFlags::addTo(Command command) {
  actionsFlag_ = command.option("--actions", actions_, "What the scheduler may do")
                     .commaSeparated()
                     .oneOf({"allocate", "reserve", "preempt", "reclaim", "consolidate"})
                     .valueName("LIST");
  policyFlag_ = command.option("--policy", policy_, "How to choose among the nodes that fit")
                    .oneOf({"fragmentation", "pack", "spread"})
                    .valueName("NAME");
  reserveAfterFlag_ =
      command.duration("--reserve-after", reserveAfter_, "How long the first gang in line waits before it holds nodes");
  patienceFlag_ = command.duration(
      "--patience", patience_, "How long a job waits for room that is freeing anyway before it evicts; 0 turns it off");
  usageHalfLifeFlag_ =
      command.duration("--usage-half-life", usageHalfLife_,
                       "Let past use lower a queue's share, fading by half in this time; 0 turns it off");
  admitOnFlag_ =
      command.option("--admit-on", admitOn_, "Admit a queued job once its pods fit, or on quota alone as Kueue does")
          .oneOf({"placement", "quota"})
          .valueName("WHAT");
  command.option("--config", configFile_, "Kueue's Configuration, or the ConfigMap that holds it").valueName("FILE");
  brakes_.addTo(command);
  nodeSelectorFlag_ =
      command.option("--node-selector", nodeSelector_, "Bind and evict only on the nodes with these labels")
          .valueName("SELECTOR");
  namespaceSelectorFlag_ =
      command.option("--namespace-selector", namespaceSelector_, "Act only in the namespaces with these labels")
          .valueName("SELECTOR");
}

bool EngineFlags::given() const {
  const std::array flags{nodeSelectorFlag_, namespaceSelectorFlag_, actionsFlag_,       policyFlag_,
                         reserveAfterFlag_, patienceFlag_,          usageHalfLifeFlag_, admitOnFlag_};
  return brakes_.given() || !configFile_.empty() ||
         std::ranges::any_of(flags, [](const auto& flag) { return flag->given(); });
}

void EngineFlags::applyTo(control::Options& options) const {
  options.settings = settings(options.settings);
  brakes_.applyTo(options);
  if (nodeSelectorFlag_->given()) options.nodeSelector = checkedSelector("--node-selector", nodeSelector_);
  if (namespaceSelectorFlag_->given())
    options.namespaceSelector = checkedSelector("--namespace-selector", namespaceSelector_);
  if (configFile_.empty()) return;
  const std::string text = readFile(configFile_);
  try {
    options.kueue = std::make_shared<const dialect::kueue::Config>(dialect::kueue::parseConfig(text));
  } catch (const InputError& error) {
    throw error.inFile(configFile_);
  }
  for (const auto& [line, message] : options.kueue->notes) {
    fmt::print(stderr, "warning: {}\n", report::printable(InputError(message, line).inFile(configFile_).what()));
  }
}

model::Settings EngineFlags::settings(const model::Settings& base) const {
  if (reserveAfter_ < 0) refuse("--reserve-after must not be negative");
  if (patience_ < 0 || patience_ > 24 * kHour) refuse("--patience must be between 0 and 24h");
  if (usageHalfLife_ < 0) refuse("--usage-half-life must not be negative");
  const auto has = [&](std::string_view action) { return std::ranges::find(actions_, action) != actions_.end(); };
  model::Settings settings = base;
  if (actionsFlag_->given()) {
    settings.allocate = has("allocate");
    settings.reserve = has("reserve");
    settings.preempt = has("preempt");
    settings.reclaim = has("reclaim");
    settings.consolidate = has("consolidate");
  }
  using enum model::ScorePolicy;
  if (policyFlag_->given()) settings.policy = policy_ == "pack" ? Pack : policy_ == "spread" ? Spread : Fragmentation;
  if (reserveAfterFlag_->given()) settings.reserveAfter = reserveAfter_;
  if (patienceFlag_->given()) settings.patience = patience_;
  if (usageHalfLifeFlag_->given()) settings.usageHalfLife = usageHalfLife_;
  if (admitOnFlag_->given()) settings.admission.onPlacement = admitOn_ == "placement";
  return settings;
}

}  // namespace muster::cli
