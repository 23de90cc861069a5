#pragma once

#include <map>

#include "base/time.h"
#include "dialect/cel/expression.h"
#include "manifest/value.h"
#include "model/needs.h"

// What drivers publish for dynamic resource allocation. The readers throw InputError.
namespace muster::dialect::dra {

// Where a device can be reached from: its node, or else the nodes that a NodeSelector gives. With neither, all.
struct DevicePlace {
  Symbol node;
  manifest::Value nodeSelector;
  std::optional<std::vector<model::NodeTerm>> reach;
};

// Only the effects that keep a device from being allocated are kept.
struct DeviceTaint {
  Symbol key;
  Symbol value;
  Symbol effect;
};

// These are amounts in thousandths, by the name of their set.
using CounterSets = std::map<Symbol, model::Resources>;

struct Device {
  Symbol name;
  // By full name. An attribute's value starts with the first letter of its type.
  model::Labels attributes;
  model::Labels capacity;
  // These are the same capacities, under their names as written.
  std::vector<model::Capacity> capacities;
  bool shareable = false;
  CounterSets consumes;
  DevicePlace place;
  std::vector<DeviceTaint> taints;
  // A pod is bound only once the first are all true, and never if one of the second is. Both are null or lists.
  manifest::Value bindingConditions;
  manifest::Value failureConditions;
  bool bindsToNode = false;
  // The field that keeps muster from allocating it; empty if it can.
  Symbol unsupported;
};

struct Slice {
  Symbol driver;
  Symbol pool;
  int64_t generation = 0;
  int64_t slicesInPool = 1;
  Symbol name;
  CounterSets counters;
  std::vector<Device> devices;
};

struct DeviceClass {
  // CEL. A device must satisfy them all.
  std::vector<std::string> selectors;
  manifest::Value config;
  // Pods that ask for this resource get its devices.
  Symbol extendedResource;
  Time created = 0;
  // What muster cannot honour in it, naming the field.
  std::string problem;
};

Slice decodeSlice(const manifest::Value& object);
DeviceClass decodeDeviceClass(const manifest::Value& object);
// Sets `problem`, if it is empty, for a selector that is not CEL.
std::vector<std::string> decodeSelectors(const manifest::Value& selectors, std::string& problem);

// The name is for the message.
int64_t decodeThousandths(std::string_view name, const manifest::Value& quantity);
// This rounds up.
inline int64_t wholeUnits(int64_t thousandths) { return (thousandths + 999) / 1000; }

class DeviceSelector {
 public:
  // Throws InputError, quoting the expression.
  explicit DeviceSelector(const std::vector<std::string>& expressions);

  // Throws Error, quoting the expression, where one cannot be evaluated.
  bool matches(const Slice& slice, const Device& device) const;

 private:
  std::vector<std::pair<std::string, cel::Expression>> expressions_;
};

}  // namespace muster::dialect::dra
