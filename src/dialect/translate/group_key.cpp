#include "dialect/translate/group_key.h"

#include "base/error.h"
#include "dialect/core/fields.h"
#include "dialect/kueue/names.h"
#include "dialect/translate/translator.h"

namespace muster::dialect {

std::string_view GroupKey::kind() const {
  if (ofLonePod()) return "Pod";
  if (automatic()) return ownerKind.view();
  return ofWorkload() ? "Workload" : "PodGroup";
}

GroupKey workloadKey(const Symbol& namespaceName, std::string_view name) {
  return {Dialect::Kueue, namespaceName, std::string(name)};
}

GroupKey automaticKey(const Pod& pod, const AutomaticGroup& group) {
  if (group.owner == nullptr) return {.namespaceName = pod.namespaceName, .name = group.name};
  return {Dialect::Core, pod.namespaceName, group.name, group.owner->self.kind, group.owner->self.uid};
}

GroupKey nativeKey(const native::GroupTree& tree) {
  return {Dialect::Core, tree.root.namespaceName, tree.root.name.str(), tree.root.kind(), tree.uid};
}

std::optional<GroupKey> podGroupNamedBy(const Pod& pod) {
  const GroupName named = groupNamedBy(pod);
  if (named.dialect == Dialect::Core) return std::nullopt;
  return GroupKey{named.dialect, pod.namespaceName, std::string(named.name)};
}

std::string_view workloadNamedBy(const Pod& pod) {
  const std::string_view firstSlice = annotationOf(pod, kueue::kSliceNameAnnotation);
  return firstSlice.empty() ? annotationOf(pod, kueue::kWorkloadAnnotation) : firstSlice;
}

manifest::Value encodeGroupKey(const GroupKey& key) {
  return manifest::Value::object({{"dialect", translatorOf(key.dialect).name},
                                  {"namespace", key.namespaceName.view()},
                                  {"name", key.name},
                                  {"ownerKind", key.ownerKind.view()},
                                  {"ownerUid", key.ownerUid.view()}});
}

GroupKey decodeGroupKey(const manifest::Value& stored) {
  const Translator* translator = translatorNamed(stored["dialect"].text());
  if (translator == nullptr) refuse("unknown dialect \"{:.60}\"", stored["dialect"].text());
  return {translator->dialect, stored["namespace"].text(), std::string(stored["name"].text()),
          stored["ownerKind"].text(), stored["ownerUid"].text()};
}

}  // namespace muster::dialect
