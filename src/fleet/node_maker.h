#pragma once

#include <string>
#include <vector>

#include "fleet/spec.h"
#include "manifest/value.h"

namespace muster::fleet {

// Where a fleet is created, which changes what its nodes carry.
struct Surroundings {
  bool realNodes = false;
  bool ownControllers = false;
};

// The Node objects that a spec describes.
class NodeMaker {
 public:
  // Reads the spec's files. Throws InputError. The spec must outlive this object.
  explicit NodeMaker(const Spec& spec, Surroundings surroundings = {});

  // Throws InputError, with file and line, for a template that gives no valid and distinct nodes.
  void check() const;
  // Numbered as fleet/pools.h says.
  manifest::Value node(int index) const;
  bool isGb200(int index) const;
  // 0 without a node list.
  int listedNodes() const { return static_cast<int>(listed_.size()); }

 private:
  struct Shape {
    std::string cpu;
    std::string memory;
    int64_t gpus = 0;
    std::string gpuModel;
    int pods = 0;
  };

  void readNodeList();
  Shape shapeOf(int index) const;
  std::string nameAt(int index) const;
  std::string addressOf(int index) const;
  std::string render(int index) const;
  void addMetadata(manifest::Value& node, int index) const;
  void addStatus(manifest::Value& node, int index) const;

  const Spec& spec_;
  Surroundings surroundings_;
  std::string template_;
  std::vector<Shape> listed_;
};

// The conditions of a node whose kubelet is well.
manifest::Value healthyConditions(Time now);
// Quantities may be written as numbers or as text.
std::string quantityText(const manifest::Value& quantity);
bool sameQuantity(const manifest::Value& a, const manifest::Value& b);
bool isFake(const manifest::Value& node);

}  // namespace muster::fleet
