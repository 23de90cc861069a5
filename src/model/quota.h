#pragma once

#include <optional>

#include "model/needs.h"

// These types say how a queue admits whole workloads, before their pods exist.
namespace muster::model {

// A flavor is a kind of hardware that has quotas of its own.
struct Flavor {
  Symbol name;
  // These three are added to, or tested against, the pods that get it.
  Labels nodeLabels;
  std::vector<Taint> taints;
  std::vector<Toleration> tolerations;
  // These are the node labels of its topology, the widest first.
  std::vector<Symbol> levels;
  // The flavor's nodes come when pods wait for them, so quota alone admits.
  bool autoscaled = false;
};

struct FlavorQuota {
  Symbol flavor;
  Symbol resource;
  // The amounts are in the units of Amount.
  int64_t nominal = 0;
  std::optional<int64_t> borrowingLimit;
  std::optional<int64_t> lendingLimit;

  bool operator==(const FlavorQuota&) const = default;
};

// A pod set gets all these resources from one of these flavors, which are tried in order.
struct FlavorGroup {
  std::vector<Symbol> resources;
  std::vector<Symbol> flavors;

  bool operator==(const FlavorGroup&) const = default;
};

enum class PreemptionPolicy { None, LowerPriority, LowerOrNewerEqualPriority, Any };

// A queue with children uses only `quotas` and `weight`.
struct AdmissionRules {
  std::vector<FlavorQuota> quotas;
  double weight = 1;
  std::vector<FlavorGroup> groups;
  // Nodes of these flavors are asked for after quota is granted, so quota alone admits.
  std::vector<Symbol> provisionedFlavors;
  // A workload that does not fit blocks those behind it.
  bool strictOrder = false;

  bool tryNextBeforeBorrowing = false;
  bool tryNextBeforePreempting = true;
  // Between two flavors, a workload would rather preempt than borrow.
  bool preferPreempting = false;

  PreemptionPolicy withinQueue = PreemptionPolicy::None;
  PreemptionPolicy reclaim = PreemptionPolicy::None;
  // A workload that will itself borrow may take lower priorities from other queues, up to the threshold.
  bool preemptsWhileBorrowing = false;
  std::optional<int> borrowingThreshold;

  bool operator==(const AdmissionRules&) const = default;
};

// Under fair sharing a workload may preempt across queues if its side's new share is at most the victim's side's
// share after the loss, or below that side's share before it.
enum class FairRule { AtMostFinalShare, BelowInitialShare };

struct AdmissionSettings {
  // If false, a workload's pods need fit only on a flavor with a topology.
  bool onPlacement = true;
  bool fairSharing = false;
  std::vector<FairRule> fairRules{FairRule::AtMostFinalShare, FairRule::BelowInitialShare};
  // Each new grant blocks others, until its workload says that it no longer does.
  bool oneAtATime = false;
  // The administrator has said how long a workload may go without all its pods.
  bool statesReadinessTimeout = false;
};

struct FlavorUse {
  Symbol flavor;
  Symbol resource;
  int64_t used = 0;
  int64_t borrowed = 0;
};

struct QuotaState {
  // There is one for each of the queue's quotas, in their order.
  std::vector<FlavorUse> uses;
  // This is in thousandths, rounded up. It is the largest int64 for a borrower of weight 0.
  int64_t weightedShare = 0;
};

}  // namespace muster::model
