#include "dialect/volcano/hyper_node.h"

#include <re2/re2.h>

#include <algorithm>

#include "base/error.h"
#include "dialect/core/fields.h"
#include "dialect/schema.h"

namespace muster::dialect::volcano {

using manifest::Value;

bool HyperNodeTree::Member::matches(std::string_view candidate, const model::Labels& candidateLabels) const {
  return pattern ? RE2::PartialMatch(candidate, *pattern) : model::matches(labels, candidateLabels);
}

const HyperNodeTree::HyperNode* HyperNodeTree::MemberIndex::holderOf(std::string_view name,
                                                                     const model::Labels& labels) const {
  const auto named = byName.find(name);
  const HyperNode* holder = named == byName.end() ? nullptr : named->second;
  for (const auto& [member, candidate] : bySearch) {
    if (holder != nullptr && holder->tier <= candidate->tier) break;
    if (candidate->name.view() != name && member->matches(name, labels)) return candidate;
  }
  return holder;
}

HyperNodeTree::Member HyperNodeTree::decodeMember(const Value& member) {
  const std::string_view type = member["type"].text();
  if (type != "Node" && type != "HyperNode") refuseAt(member.line(), "a member's type must be Node or HyperNode");
  const Value& selector = member["selector"];
  Member decoded{.isNode = type == "Node",
                 .name = std::string(selector["exactMatch"]["name"].text()),
                 .labels = decodeLabelSelector(selector["labelMatch"])};
  if (const Value& pattern = selector["regexMatch"]["pattern"]; !pattern.isNull()) {
    decoded.pattern = std::make_shared<const RE2>(pattern.text(), RE2::Quiet);
    if (!decoded.pattern->ok()) refuseAt(pattern.line(), "regexMatch.pattern: {}", decoded.pattern->error());
  }
  return decoded;
}

bool HyperNodeTree::set(const Value& object) {
  const std::string name(object["metadata"]["name"].text());
  HyperNode decoded{.spec = object["spec"], .name = name, .labels = decodeLabels(object["metadata"]["labels"])};
  const auto known = hyperNodes_.find(name);
  if (known != hyperNodes_.end() && known->second.spec == decoded.spec && known->second.labels == decoded.labels) {
    return false;
  }
  remove(name);
  static const Schema kSchema("volcano", "HyperNode");
  kSchema.refuseUnknownFields(object);
  if (decoded.spec["tier"].isNull()) refuseAt(object.line(), "spec.tier is missing");
  decoded.tier = decodeCount(decoded.spec["tier"], "tier", 0);
  decoded.tierName = decoded.spec["tierName"].text();
  for (const Value& member : decoded.spec["members"].items()) decoded.members.push_back(decodeMember(member));
  hyperNodes_.emplace(name, std::move(decoded));
  return true;
}

void HyperNodeTree::remove(std::string_view name) {
  nodes_ = {};
  hyperNodes_.erase(std::string(name));
}

void HyperNodeTree::index() {
  std::vector<HyperNode*> lowestFirst;
  lowestFirst.reserve(hyperNodes_.size());
  for (auto& [name, hyperNode] : hyperNodes_) lowestFirst.push_back(&hyperNode);
  std::ranges::sort(lowestFirst, {}, [](const HyperNode* it) { return std::tie(it->tier, it->name); });

  nodes_ = {};
  tiers_.clear();
  levels_.clear();
  tierNames_.clear();
  MemberIndex children;
  for (const HyperNode* hyperNode : lowestFirst) {
    if (tiers_.empty() || tiers_.front() != hyperNode->tier) {
      tiers_.insert(tiers_.begin(), hyperNode->tier);
      levels_.insert(levels_.begin(), fmt::format("volcano.sh/tier-{}", hyperNode->tier));
    }
    tierNames_.emplace(hyperNode->tierName, hyperNode->tier);
    for (const Member& member : hyperNode->members) {
      MemberIndex& members = member.isNode ? nodes_ : children;
      if (member.name.empty()) {
        members.bySearch.emplace_back(&member, hyperNode);
      } else {
        members.byName.emplace(member.name, hyperNode);
      }
    }
  }
  // Tiers must rise towards the top, which rules out cycles.
  for (HyperNode* hyperNode : lowestFirst) {
    const HyperNode* parent = children.holderOf(hyperNode->name.view(), hyperNode->labels);
    hyperNode->parent = parent != nullptr && parent->tier > hyperNode->tier ? parent : nullptr;
  }
}

void HyperNodeTree::addLabels(model::Node& node) const {
  const HyperNode* domain = nodes_.holderOf(node.name.view(), node.labels);
  if (domain == nullptr) return;
  // Where the tree skips a tier, the widest HyperNode below that tier stands in.
  for (size_t level = tiers_.size(); level-- > 0;) {
    while (domain->parent != nullptr && domain->parent->tier <= tiers_[level]) domain = domain->parent;
    if (domain->tier <= tiers_[level]) node.labels.push_back({levels_[level], domain->name});
  }
}

model::TopologyConstraint HyperNodeTree::constraint(std::string_view highestTier) const {
  model::TopologyConstraint made{.levels = levels_, .preferred = static_cast<int>(levels_.size()) - 1};
  if (highestTier.empty()) return made;
  const auto named = tierNames_.find(highestTier);
  const auto tier = named == tierNames_.end() ? parseInteger(highestTier) : named->second;
  if (!tier) refuse("networkTopology names the tier \"{}\", which no HyperNode has", highestTier);
  const auto allowed = std::ranges::find_if(tiers_, [&](int candidate) { return candidate <= *tier; });
  if (allowed == tiers_.end())
    refuse("networkTopology needs a HyperNode of tier {} or lower, and there is none", *tier);
  made.required = static_cast<int>(allowed - tiers_.begin());
  return made;
}

}  // namespace muster::dialect::volcano
