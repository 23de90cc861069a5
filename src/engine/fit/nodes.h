#pragma once

#include <map>
#include <span>

#include "base/hash_map.h"
#include "base/slots.h"
#include "engine/fit/room.h"
#include "model/pod.h"

namespace muster::engine {

using model::GangId;
using model::kNone;
using model::NodeId;
using model::PodId;

struct NodeState {
  Room room;
  // This is false for a node known only from the pods on it.
  bool present = false;
  // The node is a spare of this gang.
  model::GangId spareOf = kNone;
  // Nodes::fingerprint keeps these, from the room and the node's size.
  uint32_t fingerprintVersion = 0;
  uint64_t fingerprint = 0;
  uint64_t sizeFingerprint = 0;
  // This is the room with no pods.
  Room whole;
  // Every pod that takes room here is listed, in no useful order.
  std::vector<PodId> pods;
  std::vector<const model::HostPort*> ports;
  // Its taints include those that stand for a cordon and for not being ready.
  model::Node spec;
};

// Lists the nodes that changed, for indexes that catch up only when they are used.
class ChangeLog {
 public:
  void append(NodeId node, size_t keep);
  uint64_t end() const { return start_ + nodes_.size(); }
  // Returns nothing if the log no longer reaches back to the position, or if more than `most` changes followed it.
  std::optional<std::span<const NodeId>> since(uint64_t position, size_t most) const;

 private:
  std::vector<NodeId> nodes_;
  // Position 0 lies before every log.
  uint64_t start_ = 1;
};

// Divides the nodes into domains by their values for some labels.
class Level {
 public:
  explicit Level(std::vector<Symbol> keys) : keys_(std::move(keys)) {}

  // Returns kNone where a label is missing.
  int domainOf(NodeId node) const { return domains_[node]; }
  int domainCount() const { return static_cast<int>(samples_.size()); }
  // Returns a node that is, or last was, in the domain.
  NodeId sample(int domain) const { return samples_[domain]; }
  const std::vector<Symbol>& keys() const { return keys_; }
  void assign(NodeId node, const model::Labels& labels);

 private:
  std::vector<Symbol> keys_;
  std::vector<int> domains_;
  std::vector<NodeId> samples_;
  TextMap<int> byValues_;
};

class Nodes {
 public:
  NodeState& operator[](NodeId id) { return nodes_[id]; }
  const NodeState& operator[](NodeId id) const { return nodes_[id]; }
  NodeId end() const { return nodes_.end(); }
  int presentCount() const { return presentCount_; }

  NodeId find(const Symbol& name) const;
  NodeId findOrAdd(const Symbol& name);
  // The node must hold no pods at this moment. Null makes it absent.
  void describe(NodeId id, const model::Node* spec);
  void forgetIfUnused(NodeId id);

  void noteRoomChange(NodeId id);
  // The version rises with each change of the room, and is never reused.
  uint32_t version(NodeId id) const { return versions_[id]; }
  uint64_t fingerprint(NodeId id);
  const ChangeLog& roomChanges() const { return roomChanges_; }
  const ChangeLog& specChanges() const { return specChanges_; }

  const Level& level(std::span<const Symbol> keys);
  const Level& level(const Symbol& key) { return level(std::span(&key, 1)); }
  // The nodes come in no useful order.
  std::span<const NodeId> withLabel(const Symbol& key, const Symbol& value);

  Dimensions dimensions;

 private:
  void indexLabels(NodeId id, bool add);

  Slots<NodeState, NodeId> nodes_;
  // These are kept apart from the nodes, so that a scan for changes reads little.
  std::vector<uint32_t> versions_;
  HashMap<Symbol, NodeId> byName_;
  int presentCount_ = 0;
  ChangeLog roomChanges_;
  ChangeLog specChanges_;
  std::map<std::vector<Symbol>, Level> levels_;
  // Only the keys that have been asked for are indexed.
  HashMap<Symbol, HashMap<Symbol, std::vector<NodeId>>> byLabel_;
};

inline constexpr std::string_view kCordonTaint = "node.kubernetes.io/unschedulable";
using model::kNotReadyTaint;

model::Node withImpliedTaints(model::Node node);

}  // namespace muster::engine
