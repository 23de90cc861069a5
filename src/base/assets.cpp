#include "base/assets.h"

#include "base/error.h"

namespace muster {

std::string_view asset(std::string_view name) {
  for (const Asset& candidate : assets()) {
    if (candidate.name == name) return candidate.content;
  }
  fail("{} is not built into this binary", name);
}

}  // namespace muster
