// What pods cost under a namespace's ResourceQuota. The decoders throw InputError.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "dialect/core/pod.h"
#include "manifest/value.h"

namespace muster::dialect {

// Like pods, as a ResourceQuota sees them.
struct QuotaCharge {
  int64_t pods = 1;
  // These are of one pod.
  model::Resources requests;
  model::Resources limits;
  // Some container lacks these, such as "limits.cpu", and so the server refuses it under a quota that has them.
  std::vector<Symbol> unstated;
  // The scopes of a quota go by these.
  Symbol priorityClass;
  bool hasDeadline = false;
  bool crossesNamespaces = false;
};

// Without the pod's object, its limits are taken to be its requests.
QuotaCharge quotaChargeOf(const PodSpec& spec, const Symbol& namespaceName, const manifest::Value& pod = {});

class ResourceQuota {
 public:
  explicit ResourceQuota(const manifest::Value& object);

  // A negative sign gives the charge back.
  void add(const QuotaCharge& charge, int sign);
  // Forgets the use that the object's status states.
  void clearUse();
  // Both name a limit that the charges would pass, or are empty. The first supposes that nothing else is in use.
  std::string whyNever(std::span<const QuotaCharge> charges) const;
  std::string whyNotNow(std::span<const QuotaCharge> charges) const;
  // This names what the pod must state and does not, or is empty.
  std::string whyIncomplete(const QuotaCharge& charge) const;
  // This is for status.used.
  manifest::Value use() const;

 private:
  struct Limit {
    // The quota has it by this name, such as "requests.cpu".
    Symbol name;
    // This is "pods" for their number.
    Symbol resource;
    bool ofLimits = false;
    int64_t hard = 0;
    int64_t used = 0;
  };

  bool covers(const QuotaCharge& charge) const;
  int64_t amountOf(const Limit& limit, std::span<const QuotaCharge> charges) const;

  std::string name_;
  std::vector<Limit> limits_;
  // These are like the matchExpressions of a scopeSelector.
  std::vector<manifest::Value> scopes_;
};

}  // namespace muster::dialect
