#include "dialect/core/gpu_model.h"

namespace muster::dialect {

const model::Label* findModel(const model::Labels& labels) {
  for (const std::string_view key : kModelLabels) {
    for (const model::Label& label : labels) {
      if (label.key.view() == key) return &label;
    }
  }
  return nullptr;
}

}  // namespace muster::dialect
