#include "model/labels.h"

#include <algorithm>
#include <charconv>
#include <optional>

namespace muster::model {
namespace {

std::optional<int64_t> labelAsInteger(std::string_view text) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

}  // namespace

const Symbol* findLabel(const Labels& labels, const Symbol& key) {
  const auto found = std::ranges::find(labels, key, &Label::key);
  return found == labels.end() ? nullptr : &found->value;
}

bool Requirement::holdsFor(const Symbol* value) const {
  if (op == Operator::Exists || op == Operator::DoesNotExist) return (value != nullptr) == (op == Operator::Exists);
  if (op == Operator::In || op == Operator::NotIn) {
    return (value != nullptr && std::ranges::find(values, *value) != values.end()) == (op == Operator::In);
  }
  if (value == nullptr || values.size() != 1) return false;
  const auto actual = labelAsInteger(value->view());
  const auto bound = labelAsInteger(values.front().view());
  return actual && bound && (op == Operator::GreaterThan ? *actual > *bound : *actual < *bound);
}

bool matches(const Selector& selector, const Labels& labels) {
  return std::ranges::all_of(selector, [&](const Requirement& requirement) {
    return requirement.holdsFor(findLabel(labels, requirement.key));
  });
}

Selector selectNothing() { return {Requirement{}}; }

}  // namespace muster::model
