#include "control/attachments/attach_limits.h"

namespace muster::control::attachments {

void AttachLimits::setCsiNode(const Symbol& name, const manifest::Value* object) {
  changed_.insert(name);
  NodeSlots& node = nodes_[name];
  node.limits = object != nullptr ? dialect::volumes::decodeCsiNode(*object).attachLimits : model::Resources();
  for (const model::Amount& limit : node.limits) newDriver_ |= limitedDrivers_.insert(limit.resource).second;
}

void AttachLimits::setAttachment(const Symbol& name, const manifest::Value* object) {
  Time detachingUntil = 0;
  if (const auto known = nodeOfAttachment_.find(name); known != nodeOfAttachment_.end()) {
    auto& attachments = nodes_[known->second].attachments;
    detachingUntil = attachments[name].detachingUntil;
    attachments.erase(name);
    changed_.insert(known->second);
    nodeOfAttachment_.erase(known);
  }
  if (object == nullptr) return;
  const manifest::Value& spec = (*object)["spec"];
  const Symbol node = spec["nodeName"].text();
  nodes_[node].attachments[name] = {spec["attacher"].text(), spec["source"]["persistentVolumeName"].text(),
                                    detachingUntil};
  nodeOfAttachment_[name] = node;
  changed_.insert(node);
}

void AttachLimits::noteUse(const Symbol& volume, const Symbol& node, bool ended) {
  const auto found = nodes_.find(node);
  if (found == nodes_.end()) return;
  for (auto& [name, attachment] : found->second.attachments) {
    if (attachment.volume != volume) continue;
    changed_.insert(node);
    if (!ended) continue;
    attachment.detachingUntil = host_.now + kCleanUpTime;
    deadlines_.add(attachment.detachingUntil, node);
  }
}

bool AttachLimits::commit() {
  deadlines_.moveDue(host_.now, changed_);
  for (const Symbol& name : std::exchange(changed_, {})) {
    NodeSlots& node = nodes_[name];
    model::Resources left = node.limits;
    for (const auto& [id, attachment] : node.attachments) {
      if (attachment.detachingUntil > host_.now || accounted_(attachment.volume, name)) continue;
      for (model::Amount& limit : left) limit.value -= limit.resource == attachment.driver ? 1 : 0;
    }
    if (node.told != left) host_.engine->setAttachLimits(name, left);
    node.told = left;
    if (left.empty() && node.attachments.empty()) nodes_.erase(name);
  }
  return std::exchange(newDriver_, false);
}

}  // namespace muster::control::attachments
