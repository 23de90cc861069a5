#pragma once

#include "dialect/cel/expression.h"
#include "manifest/value.h"
#include "model/needs.h"

// What drivers publish for dynamic resource allocation. The readers throw InputError.
namespace muster::dialect::dra {

struct Device {
  Symbol name;
  // By full name. An attribute's value starts with the first letter of its type.
  model::Labels attributes;
  model::Labels capacity;
  // The field that keeps muster from allocating it; empty if it can.
  Symbol unsupported;
};

struct Slice {
  Symbol driver;
  Symbol pool;
  int64_t generation = 0;
  int64_t slicesInPool = 1;
  // Its node, or else a NodeSelector; null for every node.
  Symbol node;
  manifest::Value nodeSelector;
  std::optional<std::vector<model::NodeTerm>> reach;
  std::vector<Device> devices;
};

struct DeviceClass {
  // CEL. A device must satisfy them all.
  std::vector<std::string> selectors;
  manifest::Value config;
  // What muster cannot honour in it, naming the field.
  std::string problem;
};

Slice decodeSlice(const manifest::Value& object);
DeviceClass decodeDeviceClass(const manifest::Value& object);
// Sets `problem`, if it is empty, for a selector that is not CEL.
std::vector<std::string> decodeSelectors(const manifest::Value& selectors, std::string& problem);

// The resource under which nodes and queues count a driver's devices.
Symbol resourceOf(const Symbol& driver);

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
