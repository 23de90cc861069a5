#include "dialect/dra/taints.h"

#include <algorithm>

namespace muster::dialect::dra {

using manifest::Value;

std::optional<DeviceTaint> decodeTaint(const Value& taint) {
  const std::string_view effect = taint["effect"].text();
  if (effect != "NoSchedule" && effect != "NoExecute") return std::nullopt;
  return DeviceTaint{taint["key"].text(), taint["value"].text(), effect};
}

TaintRule decodeTaintRule(const Value& object) {
  const Value& selector = object["spec"]["deviceSelector"];
  std::string ignored;
  TaintRule rule{.driver = selector["driver"].text(),
                 .pool = selector["pool"].text(),
                 .device = selector["device"].text(),
                 .className = selector["deviceClassName"].text(),
                 .selectors = decodeSelectors(selector["selectors"], ignored)};
  // Without a selector it reaches no device, and with an empty one all.
  const std::optional<DeviceTaint> taint = decodeTaint(object["spec"]["taint"]);
  if (taint && !selector.isNull()) rule.taints.push_back(*taint);
  return rule;
}

const DeviceTaint* untolerated(std::span<const DeviceTaint> taints, const Value& tolerations) {
  for (const DeviceTaint& taint : taints) {
    const auto covers = [&](const Value& it) {
      const auto allows = [&](std::string_view field, const Symbol& text) {
        return it[field].text().empty() || it[field].text() == text.view();
      };
      return allows("effect", taint.effect) && allows("key", taint.key) &&
             (it["operator"].text() == "Exists" || it["value"].text() == taint.value.view());
    };
    if (std::ranges::none_of(tolerations.items(), covers)) return &taint;
  }
  return nullptr;
}

}  // namespace muster::dialect::dra
