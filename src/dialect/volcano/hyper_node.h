#pragma once

#include <map>
#include <memory>
#include <string>

#include "base/hash_map.h"
#include "manifest/value.h"
#include "model/gang.h"
#include "model/node.h"

namespace re2 {
class RE2;
}

namespace muster::dialect::volcano {

// The tree that HyperNodes form, seen as node labels with one level for each tier.
class HyperNodeTree {
 public:
  // Returns whether anything changed. Throws InputError, and then leaves that HyperNode out.
  bool set(const manifest::Value& object);
  void remove(std::string_view name);
  // Call it after changes, before the two below.
  void index();

  void addLabels(model::Node& node) const;
  // Domains as tight as possible, and no wider than that tier, by number or name, if one is given. Throws InputError.
  model::TopologyConstraint constraint(std::string_view highestTier) const;

 private:
  struct Member {
    bool isNode = true;
    // One of these three.
    std::string name;
    std::shared_ptr<const re2::RE2> pattern;
    model::Selector labels;

    bool matches(std::string_view candidate, const model::Labels& candidateLabels) const;
  };
  struct HyperNode {
    manifest::Value spec;
    Symbol name;
    model::Labels labels;
    int tier = 0;
    std::string tierName;
    std::vector<Member> members;
    const HyperNode* parent = nullptr;
  };
  // Finds the HyperNode of the lowest tier that lists a member.
  struct MemberIndex {
    TextMap<const HyperNode*> byName;
    std::vector<std::pair<const Member*, const HyperNode*>> bySearch;

    const HyperNode* holderOf(std::string_view name, const model::Labels& labels) const;
  };

  static Member decodeMember(const manifest::Value& member);

  std::map<std::string, HyperNode, std::less<>> hyperNodes_;
  MemberIndex nodes_;
  // Widest first.
  std::vector<int> tiers_;
  std::vector<Symbol> levels_;
  TextMap<int> tierNames_;
};

}  // namespace muster::dialect::volcano
