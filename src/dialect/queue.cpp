#include "dialect/queue.h"

#include <fmt/core.h>

namespace muster::dialect {

bool NodeRestriction::operator==(const NodeRestriction& other) const {
  if (empty() || other.empty()) return empty() == other.empty();
  return applyTo({}) == other.applyTo({});
}

model::SharedNeeds NodeRestriction::applyTo(const model::Needs& needs) const {
  model::Needs narrowed = needs;
  model::NodeFilter& filter = narrowed.nodes;
  filter.preferred.insert(filter.preferred.end(), preferred.begin(), preferred.end());
  if (filter.required) {
    for (model::NodeTerm& term : *filter.required) {
      // An empty term matches no node, and must stay so.
      if (term.labels.empty() && term.name.empty()) continue;
      term.labels.insert(term.labels.end(), required.begin(), required.end());
    }
  } else if (!required.empty()) {
    filter.required.emplace().push_back({.labels = required});
  }
  return model::intern(std::move(narrowed));
}

Symbol queueId(Dialect dialect, std::string_view name) {
  if (dialect == Dialect::Core || name.empty()) return {};
  return fmt::format("{}/{}", dialect == Dialect::Kai ? "kai" : "volcano", name);
}

manifest::Value encodeAmounts(const QueueFacts& facts, double (*column)(const model::QueueAmounts&)) {
  if (facts.state == nullptr) return {};
  std::vector<ResourceTotal> totals;
  totals.reserve(facts.state->amounts.size());
  for (const model::QueueAmounts& amounts : facts.state->amounts) totals.push_back({amounts.resource, column(amounts)});
  return encodeTotals(totals);
}

}  // namespace muster::dialect
