#include "engine/explain/explainer.h"

#include <fmt/core.h>

#include "base/mix.h"
#include "base/text.h"

namespace muster::engine {
namespace {

using model::Blocker;

// A reason says why a node refuses a pod, of one node and of several.
struct Reason {
  std::string_view one;
  std::string_view many;
  std::string_view detail;

  auto operator<=>(const Reason&) const = default;
};

std::optional<Reason> staticReason(const model::NodeFilter& filter, const model::Node& node) {
  if (node.outside) return Reason{"is", "are", "outside --node-selector"};
  if (!matchesSelector(filter, node)) return Reason{"doesn't match", "don't match", "spec.nodeSelector"};
  if (!matchesAffinity(filter, node)) return Reason{"doesn't match", "don't match", "the required nodeAffinity"};
  if (const model::Reach* reach = unreached(filter, node))
    return Reason{"can't provide", "can't provide", reach->of.view()};
  if (node.withheld != model::Withheld::No && !tiesToNode(filter)) {
    if (node.withheld == model::Withheld::Drained) return Reason{"is", "are", "drained"};
    return Reason{"is skipped for", "are skipped for",
                  node.withheld == model::Withheld::Failing ? "failing pods" : "losing accelerators"};
  }
  const model::Taint* taint = untoleratedTaint(filter, node);
  if (taint == nullptr) return std::nullopt;
  if (taint->key.view() == kCordonTaint) return Reason{"is", "are", "cordoned"};
  if (taint->key.view() == kNotReadyTaint) return Reason{"is", "are", "not ready"};
  return Reason{"is tainted with", "are tainted with", taint->key.view()};
}

Reason ruleReason(Refusal refusal) {
  switch (refusal) {
    case Refusal::HostPort:
      return {"has", "have", "its hostPort in use"};
    case Refusal::Affinity:
      return {"doesn't satisfy", "don't satisfy", "the required podAffinity"};
    case Refusal::AntiAffinity:
      return {"is", "are", "ruled out by its podAntiAffinity"};
    case Refusal::OthersAntiAffinity:
      return {"is", "are", "ruled out by another pod's podAntiAffinity"};
    case Refusal::Draining:
      return {"is", "are", "about to be drained, and open only to work whose declared limit ends first"};
    case Refusal::Spare:
      return {"is", "are", "kept spare for another gang, and open only to work that may be evicted"};
    case Refusal::VolumeLimit:
      return {"has", "have", "no room to attach more volumes"};
    case Refusal::VolumeInUse:
      return {"is", "are", "ruled out while another pod has its ReadWriteOncePod volume, or first call on its claim"};
    default:
      return {"doesn't satisfy", "don't satisfy", "its topologySpreadConstraints"};
  }
}

// Names the first claim that fails beside those before it.
Reason claimReason(Devices& devices, std::span<const model::DeviceClaim> claims, NodeId node) {
  size_t count = 1;
  while (count < claims.size() && devices.fit(claims.first(count), node)) ++count;
  return {"can't provide", "can't provide", claims[count - 1].of.view()};
}

// Devices come first, since they are what users size their jobs by.
Dim firstLacking(const Room& room, const Request& request) {
  if (room.lacks(request, kGpuDim)) return kGpuDim;
  for (const Request::Other& other : request.others) {
    if (room.lacks(request, other.dim)) return other.dim;
  }
  return room.lacks(request, kCpuDim) ? kCpuDim : room.lacks(request, kMemoryDim) ? kMemoryDim : kPodsDim;
}

// A workload's pods get the node labels of its flavors, which nobody wrote in their spec.
bool isOfAnotherFlavor(const GangRecord& gang, const model::NodeFilter& filter, const model::Node& node) {
  return gang.workload && !node.outside && !matchesSelector(filter, node) &&
         std::ranges::any_of(gang.workload->spec.podSets,
                             [&](const auto& it) { return matchesSelector(it.needs->nodes, node); });
}

model::Explanation explainMaximum(const Cluster& cluster, const GangRecord& gang) {
  for (const PodId id : gang.hasMaximum ? gang.pods : std::span<const PodId>()) {
    const PodRecord& pod = cluster.pods[id];
    if (pod.spec.state != model::PodState::Pending || pod.leaf == kNone) continue;
    const model::Subgroup& leaf = gang.spec.subgroups[pod.leaf];
    return {Blocker::Quota, fmt::format("its Workload has quota for {} of \"{}\" at a time, and all of that is in use",
                                        counted(leaf.maxPods, "pod"), leaf.name)};
  }
  return {};
}

}  // namespace

std::string describeCharge(const Cluster& cluster, Dim dim, double charge) {
  const std::string_view resource = cluster.nodes.dimensions.name(dim).view();
  return fmt::format("{} {}", model::formatAmount(resource, QueueTree::toAmount(dim, charge)), resource);
}

model::Explanation Explainer::explain(GangId id) {
  const GangRecord& gang = cluster_.gangs[id];
  if (gang.spec.frozen) return {Blocker::Queue, "its group or queue is missing or invalid"};
  if (gang.queue == kNone) {
    const QueueId named = cluster_.queues.find(gang.spec.queue);
    if (named == kNone) return {Blocker::Queue, fmt::format("queue {} does not exist", gang.spec.queue.view())};
    return {Blocker::Queue,
            fmt::format("queue {} has child queues; name one of those", cluster_.queues[named].spec.name)};
  }
  if (!cluster_.mayPlace(gang))
    return {Blocker::Queue, fmt::format("queue {} is closed", cluster_.queues[gang.queue].spec.name)};
  if (!holds_.of(id).empty()) return explainHold(id);
  const Demand& demand = cluster_.demand(id);
  if (demand.groups.empty())
    return gang.satisfied() ? explainMaximum(cluster_, gang) : explainMissing(gang, demand, {});

  if (cachedAtVersion_ != cluster_.version) bySignature_.clear();
  cachedAtVersion_ = cluster_.version;
  // Subgroups are named in messages but not in signatures.
  const bool particular = gang.parts.size() > 1 || gang.hasStarted();
  const auto [entry, added] = bySignature_.try_emplace(mix(signatureOf(gang, id, demand), particular ? id : kNone));
  if (!added) return entry->second;
  const bool isPatient = cluster_.turnover.isSteady() && couldEvict(id, demand);
  const Trial trial(cluster_);
  if (!holds_.reservers().empty()) {
    const Goal goal = goalsOf(gang, demand).front();
    starter_.liftReservationsOpenTo({id, &demand, goal, search_.leastCharge(id, demand, goal)});
  }
  entry->second = explainSearch(id, demand);
  if (isPatient && entry->second.blocker != Blocker::None)
    entry->second.message += fmt::format("; {}", kWaitsPatiently);
  return entry->second;
}

bool Explainer::couldEvict(GangId id, const Demand& demand) {
  const GangRecord& gang = cluster_.gangs[id];
  const std::vector<Goal> goals = goalsOf(gang, demand);
  if (!gang.spec.mayPreempt || gang.workload || goals.size() != 1) return false;
  const Proposal proposal{id, &demand, goals.front(), search_.leastCharge(id, demand, goals.front())};
  if (proposal.charge.empty()) return false;
  const std::optional<Plan> plan = starter_.planEvictions(proposal, *policies_.of(gang.queue).victimRules(proposal));
  return plan && !plan->victims.empty();
}

model::Explanation Explainer::explainHold(GangId id) const {
  int pods = 0;
  int awaited = 0;
  for (const Holds::Hold& hold : holds_.of(id)) {
    pods += static_cast<int>(hold.members.size());
    for (const Holds::PodRef& pod : hold.awaited) {
      awaited +=
          static_cast<int>(cluster_.pods[pod.id].serial == pod.serial && cluster_.pods[pod.id].seat.node != kNone);
    }
  }
  const bool reserved = holds_.of(id).front().reserved;
  return {Blocker::HeldRoom,
          fmt::format("room is {} for {}; waiting for {} to {}", reserved ? "reserved" : "held", counted(pods, "pod"),
                      counted(awaited, "pod"), reserved ? "finish" : "terminate"),
          pods};
}

model::Explanation Explainer::explainMissing(const GangRecord& gang, const Demand& demand, const Goal& goal) const {
  Tally tally;
  tally.reset(gang, demand, goal);
  int part = 0;
  while (tally[part].have + tally[part].open >= tally[part].minPods) {
    const std::vector<int>& children = tally[part].children;
    const auto lacking =
        std::ranges::find_if(children, [&](int child) { return !tally[child].able() && tally[child].forced; });
    if (lacking != children.end()) {
      part = *lacking;
    } else if (tally[part].minChildren > std::ssize(children)) {
      return {Blocker::MissingMembers,
              fmt::format("gang needs {}, and has {}", counted(tally[part].minChildren, "subgroup"), children.size())};
    } else if (children.empty() || tally[children.back()].able()) {
      break;
    } else {
      part = children.back();
    }
  }
  const int exist = tally[part].have + tally[part].open;
  const std::string who = part == 0 ? "gang" : fmt::format("subgroup \"{}\"", gang.spec.subgroups[part].name);
  return {Blocker::MissingMembers,
          fmt::format("{} needs {}, and only {} {} ready to schedule", who, counted(tally[part].minPods, "pod"), exist,
                      exist == 1 ? "is" : "are"),
          tally[part].minPods};
}

model::Explanation Explainer::explainSearch(GangId id, const Demand& demand) {
  const GangRecord& gang = cluster_.gangs[id];
  const std::vector<Goal> goals = goalsOf(gang, demand);
  const Goal* goal = nullptr;
  Outcome outcome = Outcome::MissingMembers;
  for (const Goal& candidate : goals) {
    const Trial trial(cluster_);
    const Outcome tried = search_.run(id, demand, candidate);
    if (tried == Outcome::Placed)
      return {Blocker::None, cluster_.settings.allocate ? "it fits, and is about to start"
                                                        : "it fits, but the allocate action is off"};
    if (goal == nullptr && tried != Outcome::MissingMembers) {
      goal = &candidate;
      outcome = tried;
    }
  }
  if (goal == nullptr) return explainMissing(gang, demand, goals.front());

  const Charge charge = search_.leastCharge(id, demand, *goal);
  GangSearch::Shortfall shortfall;
  Obstacles obstacles;
  {
    const Trial trial(cluster_);
    shortfall = search_.placeWhatFits(id, demand, *goal);
    if (shortfall.stuck != kNone && !shortfall.breach) obstacles = obstaclesFor(shortfall.stuck);
  }
  model::Explanation explanation{Blocker::Constraint, {}, shortfall.needed, shortfall.placed};
  std::string& message = explanation.message;
  if (shortfall.breach) {
    explanation.blocker = Blocker::Quota;
    message = describeBreach(shortfall.breach, charge);
    return explanation;
  }
  if (gang.running > 0 && goal->kind == Goal::Aim::OneMore) message = "gang has its minimum, and ";
  if (shortfall.stuck == kNone) {
    explanation.blocker = Blocker::Fragmentation;
    message += fmt::format("the cluster has room for its {}, but {}", counted(shortfall.needed, "pod"),
                           describeTopology(gang));
  } else if (shortfall.needed == 1) {
    message += "no node fits: " + obstacles.text;
  } else {
    message += fmt::format("{} needs {}{} pods, {} fit{}: {}", message.empty() ? "gang" : "its next subgroup",
                           shortfall.needed, gang.hasStarted() ? " more" : "", shortfall.placed,
                           shortfall.placed == 1 ? "s" : "", obstacles.text);
  }
  if (obstacles.full + obstacles.tooSmall > 0 || cluster_.nodes.presentCount() == 0)
    explanation.blocker = Blocker::Capacity;
  if (obstacles.full > 0 && enoughFreeInTotal(*cluster_.pods[shortfall.stuck].shape, obstacles.scarcest, charge)) {
    explanation.blocker = Blocker::Fragmentation;
  } else if (const std::string over = obstacles.full > 0 ? describeOverShare(gang, charge, obstacles.scarcest) : "";
             !over.empty()) {
    explanation.blocker = Blocker::FairShare;
    message += "; " + over;
  }
  if (outcome == Outcome::OutOfSteps) {
    explanation.blocker = Blocker::SearchBudget;
    message += "; the search for another arrangement ran out of steps";
  }
  return explanation;
}

std::string Explainer::describeBreach(const Breach& breach, const Charge& charge) const {
  if (breach.ofFlavor)
    return fmt::format(
        "its pods ask for more {} than its Workload was granted, and the queue has no quota left for that",
        cluster_.nodes.dimensions.name(breach.dim).view());
  const Account& account = cluster_.queues[breach.queue].accounts[breach.dim];
  const auto amount = [&](double value) {
    return model::formatAmount(cluster_.nodes.dimensions.name(breach.dim).view(),
                               QueueTree::toAmount(breach.dim, value));
  };
  return fmt::format("queue {} has a {} of {}{}: {} in use, and this needs {}", cluster_.queues[breach.queue].spec.name,
                     breach.ofQuota ? "quota" : "limit", describeCharge(cluster_, breach.dim, breach.allowed),
                     breach.ofQuota ? " for non-preemptible work" : "",
                     amount(breach.ofQuota ? account.chargedNonPreemptible : account.charged),
                     amount(charge[breach.dim]));
}

std::string Explainer::describeTopology(const GangRecord& gang) const {
  std::vector<std::string_view> labels;
  std::string text;
  for (const model::Subgroup& subgroup : gang.spec.subgroups) {
    if (subgroup.topology.required < 0) continue;
    const std::string_view label = subgroup.topology.levels[subgroup.topology.required].view();
    if (std::ranges::find(labels, label) != labels.end()) continue;
    text += fmt::format("{} one {} domain{}", labels.empty() ? "not with" : " and", label,
                        subgroup.parent < 0 ? " for the gang" : " for each subgroup");
    labels.push_back(label);
  }
  return labels.empty() ? "in no arrangement that its rules allow" : text + ", as its topology constraint requires";
}

// The result is empty unless the gang would take its queue past its share while other queues use the resource.
std::string Explainer::describeOverShare(const GangRecord& gang, const Charge& charge, Dim lacking) {
  const Dim dim = cluster_.queues.chargedAs(lacking);
  if (gang.queue == kDefaultQueue || charge[dim] > cluster_.queues.capacity(dim)) return {};
  for (QueueId at = gang.queue; at != kRootQueue; at = cluster_.queues[at].parent) {
    const Account& account = cluster_.queues.withShares(at)[dim];
    const auto uses = [&](QueueId sibling) { return sibling != at && cluster_.queues[sibling].accounts[dim].used > 0; };
    if (account.used + charge[dim] <= account.entitlement() + 1e-6) continue;
    if (std::ranges::none_of(cluster_.queues[cluster_.queues[at].parent].children, uses)) continue;
    return fmt::format("queue {} cannot reclaim, since it would use {} against a fair share of {}",
                       cluster_.queues[at].spec.name, describeCharge(cluster_, dim, account.used + charge[dim]),
                       describeCharge(cluster_, dim, account.entitlement()));
  }
  return {};
}

bool Explainer::enoughFreeInTotal(const Shape& shape, Dim dim, const Charge& charge) {
  double total = 0;
  for (const NodeId node : shape.filter->pool().members()) {
    const Room& room = cluster_.nodes[node].room;
    total += static_cast<double>(dim == kGpuDim ? room.freeThousandths() : std::max<int64_t>(room.free(dim), 0));
  }
  return dim == cluster_.queues.chargedAs(dim) && total >= charge[dim];
}

Explainer::Obstacles Explainer::obstaclesFor(PodId pod) {
  const Probe probe = cluster_.probe(pod);
  const Request& request = probe.request();
  const GangRecord& owner = cluster_.gangs[cluster_.ownerOf(cluster_.pods[pod].spec.gang)];
  Obstacles obstacles;
  std::map<Reason, int> counts;
  std::map<Dim, int> lacking;
  const auto keepsRoom = [&](PodId id) {
    return cluster_.pods[id].spec.standIn && cluster_.gangs[cluster_.pods[id].spec.gang].spec.keeper;
  };
  for (NodeId id{}; id < cluster_.nodes.end(); ++id) {
    const NodeState& node = cluster_.nodes[id];
    if (!node.present) continue;
    if (isOfAnotherFlavor(owner, probe.shape->filter->spec(), node.spec)) {
      ++counts[{"is", "are", "of another flavor"}];
    } else if (const auto reason = staticReason(probe.shape->filter->spec(), node.spec)) {
      ++counts[*reason];
    } else if (const Refusal refusal = cluster_.refusal(probe, id); refusal == Refusal::Devices) {
      ++counts[claimReason(cluster_.devices, probe.shape->needs->claims, id)];
      ++obstacles.tooSmall;
    } else if (refusal != Refusal::Room) {
      if (refusal != Refusal::None) ++counts[ruleReason(refusal)];
    } else if (request.share.memoryMib > 0 && node.spec.gpuMemoryMib == 0 && node.whole.free(kGpuDim) > 0) {
      ++counts[{"doesn't state", "don't state", "GPU memory in the label nvidia.com/gpu.memory"}];
    } else {
      const bool fitsWhenEmpty = node.whole.fits(request);
      const Dim dim = firstLacking(fitsWhenEmpty ? node.room : node.whole, request);
      ++(fitsWhenEmpty ? obstacles.full : obstacles.tooSmall);
      lacking[dim] += static_cast<int>(fitsWhenEmpty);
      if (fitsWhenEmpty && holds_.any() &&
          std::ranges::any_of(node.pods, [&](PodId other) { return isHeld(cluster_.pods[other].seat.presence); })) {
        ++counts[{"is", "are", "held for another gang"}];
      } else if (fitsWhenEmpty && std::ranges::any_of(node.pods, keepsRoom)) {
        ++counts[{"is", "are", "kept for a gang that is restarting"}];
      } else {
        ++counts[{"lacks", "lack",
                  dim == kPodsDim ? "room for more pods" : cluster_.nodes.dimensions.name(dim).view()}];
      }
    }
  }
  if (!lacking.empty())
    obstacles.scarcest = std::ranges::max_element(lacking, {}, [](const auto& it) { return it.second; })->first;

  std::vector<std::pair<Reason, int>> commonestFirst(counts.begin(), counts.end());
  std::ranges::stable_sort(commonestFirst, std::greater(), [](const auto& it) { return it.second; });
  constexpr size_t kMostReasons = 6;
  for (size_t at = 0; at < std::min(commonestFirst.size(), kMostReasons); ++at) {
    const auto& [reason, count] = commonestFirst[at];
    obstacles.text += fmt::format("{} {} {}", at == 0 ? counted(count, "node") : fmt::format(", {}", count),
                                  count == 1 ? reason.one : reason.many, reason.detail);
  }
  if (commonestFirst.size() > kMostReasons) obstacles.text += ", and others";
  if (counts.empty())
    obstacles.text = cluster_.nodes.presentCount() == 0 ? "the cluster has no nodes" : "its members' rules conflict";
  return obstacles;
}

}  // namespace muster::engine
