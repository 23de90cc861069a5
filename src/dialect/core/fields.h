#pragma once

#include <initializer_list>
#include <optional>
#include <string>

#include "base/time.h"
#include "dialect/core/pod.h"
#include "manifest/value.h"
#include "model/labels.h"
#include "model/resources.h"

// Readers for the fields that many kinds share. They throw InputError.
namespace muster::dialect {

// Sorted by key.
model::Labels decodeLabels(const manifest::Value& labels);
// Leaves out the annotations that belong to no scheduler, which can be large.
model::Labels decodeSchedulingAnnotations(const manifest::Value& annotations);
// Empty if the key is absent.
std::string_view valueOf(const model::Labels& labels, std::string_view key);
std::string_view labelOf(const Pod& pod, std::string_view key);
std::string_view annotationOf(const Pod& pod, std::string_view key);

// An absent selector matches nothing.
model::Selector decodeLabelSelector(const manifest::Value& selector);
model::Selector decodeRequirements(const manifest::Value& expressions);

// In the units of model::Amount.
model::Resources decodeResources(const manifest::Value& quantities);
std::string encodeQuantity(std::string_view resource, double amount);

// A whole number from 0 up.
int decodeCount(const manifest::Value& count, std::string_view field, int fallback);
Duration decodeSeconds(const manifest::Value& seconds, std::string_view field, Duration fallback);
std::optional<Duration> decodeDuration(const manifest::Value& duration, std::string_view field);
Time decodeTime(const manifest::Value& timestamp, Time fallback);
std::optional<int> parseInteger(std::string_view text);

OwnerReference decodeController(const manifest::Value& metadata);
// The result is null for a reference without a uid.
manifest::Value encodeController(const OwnerReference& owner);
// Null if there is none of that type.
const manifest::Value& findCondition(const manifest::Value& conditions, std::string_view type);
// Of an object's status.conditions.
const manifest::Value& conditionOf(const manifest::Value& object, std::string_view type);
bool isTrue(const manifest::Value& object, std::string_view type);
// "spec.x is not supported" for the first member that is not listed; otherwise empty.
std::string unsupportedField(const manifest::Value& spec, std::initializer_list<std::string_view> known);

}  // namespace muster::dialect
