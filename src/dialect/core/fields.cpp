#include "dialect/core/fields.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "base/quantity.h"

namespace muster::dialect {
namespace {

using manifest::Value;
using Operator = model::Requirement::Operator;

bool bearsOnScheduling(std::string_view key) {
  constexpr std::array<std::string_view, 17> kPrefixes{"kai.scheduler/",
                                                       "pod-group-name",
                                                       "gpu-",
                                                       "volcano.sh/",
                                                       "scheduling.",
                                                       "kueue.x-k8s.io/",
                                                       "alpha.jobset.sigs",
                                                       "runai/",
                                                       "kubernetes.io/config.mirror",
                                                       "muster.dev/checkpoint",
                                                       "muster.dev/priority-class",
                                                       "muster.dev/replace-after",
                                                       "muster.dev/spares",
                                                       "muster.dev/start-up",
                                                       "muster.dev/user",
                                                       "muster.dev/notify",
                                                       "muster.dev/after"};
  return std::ranges::any_of(kPrefixes, [&](std::string_view prefix) { return key.starts_with(prefix); });
}

Operator decodeOperator(const Value& expression) {
  const std::string_view name = expression["operator"].text();
  if (name == "In") return Operator::In;
  if (name == "NotIn") return Operator::NotIn;
  if (name == "Exists") return Operator::Exists;
  if (name == "DoesNotExist") return Operator::DoesNotExist;
  if (name == "Gt") return Operator::GreaterThan;
  if (name == "Lt") return Operator::LessThan;
  refuseAt(expression.line(), "operator \"{}\" is none of In, NotIn, Exists, DoesNotExist, Gt and Lt", name);
}

int64_t decodeAmount(std::string_view resource, const Value& quantity) {
  std::string number;
  if (quantity.isInteger()) {
    number = std::to_string(quantity.integer());
  } else if (quantity.isNumber()) {
    number = fmt::format("{}", quantity.number());
  }
  const std::string_view text = quantity.isNumber() ? number : quantity.text("0");
  const auto amount = resource == model::kCpu ? parseMilliQuantity(text) : parseQuantity(text);
  if (!amount) refuseAt(quantity.line(), "{}: \"{:.60}\" is not a quantity, such as 2, 500m or 16Gi", resource, text);
  if (*amount < 0) refuseAt(quantity.line(), "{}: the quantity {} is negative", resource, text);
  return *amount;
}

}  // namespace

model::Labels decodeLabels(const Value& labels) {
  model::Labels decoded;
  decoded.reserve(labels.members().size());
  for (const auto& [key, value] : labels.members()) decoded.push_back({key, value.text()});
  std::ranges::sort(decoded, {}, &model::Label::key);
  return decoded;
}

model::Labels decodeSchedulingAnnotations(const Value& annotations) {
  model::Labels decoded;
  for (const auto& [key, value] : annotations.members()) {
    if (bearsOnScheduling(key)) decoded.push_back({key, value.text()});
  }
  std::ranges::sort(decoded, {}, &model::Label::key);
  return decoded;
}

std::string_view valueOf(const model::Labels& labels, std::string_view key) {
  for (const model::Label& label : labels) {
    if (label.key.view() == key) return label.value.view();
  }
  return {};
}

std::string_view labelOf(const Pod& pod, std::string_view key) {
  return pod.labels ? valueOf(*pod.labels, key) : std::string_view();
}

std::string_view annotationOf(const Pod& pod, std::string_view key) { return valueOf(pod.spec->annotations, key); }

model::Selector decodeRequirements(const Value& expressions) {
  model::Selector selector;
  for (const Value& expression : expressions.items()) {
    model::Requirement requirement{.key = expression["key"].text(), .op = decodeOperator(expression)};
    for (const Value& value : expression["values"].items()) requirement.values.emplace_back(value.text());
    const bool takesValues = requirement.op != Operator::Exists && requirement.op != Operator::DoesNotExist;
    if (takesValues == requirement.values.empty()) {
      refuseAt(expression.line(), "operator {} {} values", expression["operator"].text(),
               takesValues ? "needs" : "takes no");
    }
    selector.push_back(std::move(requirement));
  }
  return selector;
}

model::Selector decodeLabelSelector(const Value& selector) {
  if (selector.isNull()) return model::selectNothing();
  model::Selector decoded = decodeRequirements(selector["matchExpressions"]);
  for (const model::Label& label : decodeLabels(selector["matchLabels"])) {
    decoded.push_back({.key = label.key, .values = {label.value}});
  }
  return decoded;
}

model::Resources decodeResources(const Value& quantities) {
  model::Resources resources;
  for (const auto& [name, quantity] : quantities.members()) resources.push_back({name, decodeAmount(name, quantity)});
  std::ranges::sort(resources, {}, &model::Amount::resource);
  return resources;
}

std::string encodeQuantity(std::string_view resource, double amount) {
  const double units = resource == model::kCpu ? amount / 1000 : amount;
  const double thousandths = std::round(units * 1000);
  if (std::fmod(thousandths, 1000) != 0 && units < 1e12) return fmt::format("{:.0f}m", thousandths);
  double whole = std::round(units);
  // No count of things is a whole number of mebibytes, but a GPU's memory is.
  const bool isBytes = resource == model::kMemory || std::fmod(whole, 1 << 20) == 0;
  std::string_view suffix;
  for (const std::string_view larger : {"Ki", "Mi", "Gi", "Ti"}) {
    if (!isBytes || whole == 0 || std::fmod(whole, 1024) != 0) break;
    whole /= 1024;
    suffix = larger;
  }
  return fmt::format("{:.0f}{}", whole, suffix);
}

int decodeCount(const Value& count, std::string_view field, int fallback) {
  const int64_t number = count.integer(fallback);
  if (!count.isNull() && (number < 0 || number > std::numeric_limits<int>::max())) {
    refuseAt(count.line(), "{} must be from 0 to 2147483647, not {}", field, number);
  }
  return static_cast<int>(number);
}

Duration decodeSeconds(const Value& seconds, std::string_view field, Duration fallback) {
  if (seconds.isNull()) return fallback;
  if (seconds.integer() < 0) refuseAt(seconds.line(), "{} must not be negative", field);
  return std::min(seconds.integer(), kNever / kSecond) * kSecond;
}

std::optional<Duration> decodeDuration(const Value& duration, std::string_view field) {
  if (duration.isNull()) return std::nullopt;
  const auto parsed = parseDuration(duration.text());
  if (!parsed)
    refuseAt(duration.line(), "{}: \"{:.60}\" is not a duration, such as 90s or 1h30m", field, duration.text());
  return parsed;
}

Time decodeTime(const Value& timestamp, Time fallback) {
  if (timestamp.text().empty()) return fallback;
  const auto parsed = parseTimestamp(timestamp.text());
  if (!parsed) refuseAt(timestamp.line(), "\"{:.60}\" is not a time, such as 2026-01-31T12:00:00Z", timestamp.text());
  return *parsed;
}

std::optional<int> parseInteger(std::string_view text) {
  int number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

Value encodeController(const OwnerReference& owner) {
  if (owner.uid.empty()) return {};
  return Value::object({{"apiVersion", owner.apiVersion.view()},
                        {"kind", owner.kind.view()},
                        {"name", owner.name.view()},
                        {"uid", owner.uid.view()},
                        {"controller", true}});
}

OwnerReference decodeController(const Value& metadata) {
  const auto owners = metadata["ownerReferences"].items();
  if (owners.empty()) return {};
  const auto controller = std::ranges::find_if(owners, [](const Value& it) { return it["controller"].boolean(); });
  const Value& owner = controller == owners.end() ? owners.front() : *controller;
  return {owner["apiVersion"].text(), owner["kind"].text(), owner["name"].text(), owner["uid"].text()};
}

const Value& findCondition(const Value& conditions, std::string_view type) {
  static const Value kNoCondition;
  for (const Value& condition : conditions.items()) {
    if (condition["type"].text() == type) return condition;
  }
  return kNoCondition;
}

const Value& conditionOf(const Value& object, std::string_view type) {
  return findCondition(object["status"]["conditions"], type);
}

bool isTrue(const Value& object, std::string_view type) { return conditionOf(object, type)["status"].text() == "True"; }

std::string unsupportedField(const Value& spec, std::initializer_list<std::string_view> known) {
  for (const auto& [key, value] : spec.members()) {
    if (!value.isNull() && std::ranges::find(known, key) == known.end()) {
      return fmt::format("spec.{} is not supported", key);
    }
  }
  return {};
}

}  // namespace muster::dialect
