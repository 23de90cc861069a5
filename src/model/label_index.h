#pragma once

#include <algorithm>
#include <memory>
#include <set>

#include "base/hash_map.h"
#include "model/labels.h"

namespace muster::model {

// Pairs the selectors of one namespace with its labelled members, without trying each on all. A selector is filed under
// the values of its first `In` requirement. Both searches return candidates, which the caller must still test.
template <typename Owner, typename Member>
class LabelIndex {
 public:
  void addSelector(const Selector& selector, Owner owner) {
    forEachList(selector, [&](std::vector<Owner>& owners) { owners.push_back(owner); });
  }
  void removeSelector(const Selector& selector, Owner owner) {
    forEachList(selector, [&](std::vector<Owner>& owners) { std::erase(owners, owner); });
  }
  std::vector<Owner> ownersFor(const Labels& labels) const {
    std::vector<Owner> found = unanchored_;
    for (const auto& [key, value] : labels) {
      if (const auto owners = owners_.find({key, value}); owners != owners_.end())
        found.insert(found.end(), owners->second.begin(), owners->second.end());
    }
    return found;
  }

  // Null labels remove the member.
  void setMember(Member member, std::shared_ptr<const Labels> labels) {
    if (const auto known = labelsOf_.find(member); known != labelsOf_.end()) {
      if (known->second == labels) return;
      for (const auto& [key, value] : *known->second) {
        const auto members = members_.find({key, value});
        if (members != members_.end() && members->second.erase(member) > 0 && members->second.empty())
          members_.erase(members);
      }
      labelsOf_.erase(known);
    }
    if (!labels) return;
    for (const auto& [key, value] : *labels) {
      if (std::ranges::count(keys_, key) > 0) members_[{key, value}].insert(member);
    }
    labelsOf_.emplace(member, std::move(labels));
  }
  // The members come in no order that may decide anything.
  std::vector<Member> membersFor(const Selector& selector) {
    std::vector<Member> found;
    const Requirement* anchor = anchorOf(selector);
    if (anchor == nullptr) {
      for (const auto& [member, labels] : labelsOf_) found.push_back(member);
      return found;
    }
    indexBy(anchor->key);
    for (const Symbol& value : std::set(anchor->values.begin(), anchor->values.end())) {
      if (const auto members = members_.find({anchor->key, value}); members != members_.end())
        found.insert(found.end(), members->second.begin(), members->second.end());
    }
    return found;
  }

 private:
  using KeyAndValue = std::pair<Symbol, Symbol>;

  static const Requirement* anchorOf(const Selector& selector) {
    const auto found = std::ranges::find(selector, Requirement::Operator::In, &Requirement::op);
    return found == selector.end() ? nullptr : &*found;
  }

  template <typename Edit>
  void forEachList(const Selector& selector, const Edit& edit) {
    const Requirement* anchor = anchorOf(selector);
    if (anchor == nullptr) return edit(unanchored_);
    for (const Symbol& value : std::set(anchor->values.begin(), anchor->values.end())) {
      std::vector<Owner>& owners = owners_[{anchor->key, value}];
      edit(owners);
      if (owners.empty()) owners_.erase({anchor->key, value});
    }
  }

  void indexBy(const Symbol& key) {
    if (std::ranges::count(keys_, key) > 0) return;
    keys_.push_back(key);
    for (const auto& [member, labels] : labelsOf_) {
      if (const Symbol* value = findLabel(*labels, key)) members_[{key, *value}].insert(member);
    }
  }

  HashMap<KeyAndValue, std::vector<Owner>> owners_;
  std::vector<Owner> unanchored_;
  HashMap<Member, std::shared_ptr<const Labels>> labelsOf_;
  // Members are filed only under the keys that some selector has gone by.
  std::vector<Symbol> keys_;
  HashMap<KeyAndValue, std::set<Member>> members_;
};

// An unlabelled member is still a member.
inline std::shared_ptr<const Labels> orNoLabels(const std::shared_ptr<const Labels>& labels) {
  static const auto kNoLabels = std::make_shared<const Labels>();
  return labels ? labels : kNoLabels;
}

}  // namespace muster::model
