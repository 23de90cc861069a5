#include "engine/fit/shapes.h"

namespace muster::engine {

Symbol Shape::sharedClaim() const {
  for (const model::DeviceClaim& claim : needs->claims) {
    if (!claim.sharedAs.empty()) return claim.sharedAs;
  }
  return {};
}

Shape& Shapes::acquire(const model::SharedNeeds& needs) {
  std::unique_ptr<Shape>& shape = shapes_[needs.get()];
  if (!shape) {
    shape = std::make_unique<Shape>(Request(*needs, nodes_.dimensions), filterFor(needs->nodes), rules_.compile(*needs),
                                    needs, ++made_);
    const Lanes lanes = shape->request.lanes();
    shape->size = static_cast<double>(lanes[kGpuDim]) / model::kWholeDevice + static_cast<double>(lanes[kDevicesLane]) +
                  static_cast<double>(lanes[kCpuDim]) / 32'000 + static_cast<double>(lanes[kMemoryDim]) / 0x1p38 + 1e-6;
  }
  ++shape->uses;
  return *shape;
}

void Shapes::release(const Shape& shape) {
  if (--shapes_[shape.needs.get()]->uses == 0) idle_.push_back(shape.needs.get());
}

void Shapes::sweep() {
  constexpr size_t kKept = 64;
  if (idle_.size() < 2 * kKept) return;
  const auto recent = std::span(idle_).last(kKept);
  for (const model::Needs* needs : std::span(idle_).first(idle_.size() - kKept)) {
    const auto found = shapes_.find(needs);
    if (found != shapes_.end() && found->second->uses == 0 && std::ranges::find(recent, needs) == recent.end())
      shapes_.erase(found);
  }
  idle_.erase(idle_.begin(), idle_.end() - kKept);
}

std::shared_ptr<Filter> Shapes::filterFor(const model::NodeFilter& spec) {
  const std::string key = model::keyOf(spec);
  if (auto known = filters_[key].lock()) return known;
  std::shared_ptr<Filter> made(new Filter(nodes_, spec), [this, key](Filter* unused) {
    filters_.erase(key);
    delete unused;
  });
  filters_[key] = made;
  return made;
}

}  // namespace muster::engine
