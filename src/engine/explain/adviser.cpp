#include "engine/explain/adviser.h"

#include <fmt/core.h>

#include <list>
#include <numeric>

#include "base/text.h"
#include "engine/explain/holders.h"

namespace muster::engine {
namespace {

// Returns the part of a pod that the room cannot give it, summed over its resources.
double missingPart(const Room& room, const Request& request) {
  double missing = request.sharesGpus() && room.lacks(request, kGpuDim) ? 1 : 0;
  request.forEach([&](Dim dim, int64_t amount) {
    missing += static_cast<double>(std::max<int64_t>(amount - room.free(dim), 0)) / static_cast<double>(amount);
  });
  return missing;
}

// Makes no room: it lets the search overfill the nodes that lack the least, so that the lack can be read off them.
class Overfiller : public RoomMaker {
 public:
  Overfiller(Cluster& cluster, GangId gang) : cluster_(cluster), gang_(gang) {}

  NodeId makeRoom(Pool& pool, const Probe& probe) override {
    std::pair<double, NodeId> best{model::kUnlimited, kNone};
    for (const NodeId node : pool.members()) {
      const std::pair candidate(missingPart(cluster_.nodes[node].room, probe.request()), node);
      if (candidate < best && candidate.first > 0 && couldHold(node, probe)) best = candidate;
    }
    return best.second;
  }
  bool makeQuota(const Breach& /*breach*/) override { return false; }
  Loss estimate(Pool& pool, const Probe& probe, int pods) override {
    std::vector<double> parts;
    for (const NodeId node : pool.members()) {
      if (cluster_.nodes[node].whole.fits(probe.request()))
        parts.push_back(missingPart(cluster_.nodes[node].room, probe.request()));
    }
    std::ranges::sort(parts);
    parts.resize(pods, 1);
    return {.work = static_cast<int64_t>(1000 * std::accumulate(parts.begin(), parts.end(), 0.0))};
  }
  void restart() override {}

 private:
  // The pod must fit beside the gang's own, and beside room that is held or kept, since nobody can free that.
  bool couldHold(NodeId node, const Probe& probe) const {
    Room room = cluster_.nodes[node].whole;
    for (const PodId id : cluster_.nodes[node].pods) {
      const PodRecord& pod = cluster_.pods[id];
      if (pod.spec.gang == gang_ || isHeld(pod.seat.presence) || pod.spec.standIn)
        room.take(pod.shape->request, pod.seat.devices);
    }
    return room.fits(probe.request()) && cluster_.rules.check(probe.ties, node) == Refusal::None;
  }

  Cluster& cluster_;
  GangId gang_;
};

std::string joinedWithAnd(const std::vector<std::string>& parts) {
  std::string text;
  for (const std::string& part : parts) text += (text.empty() ? "" : &part == &parts.back() ? " and " : ", ") + part;
  return text;
}

bool holdsRoom(const Cluster& cluster, GangId id) {
  return cluster.gangs[id].parts[0].held > 0 || cluster.nominatedWorkloads.contains(id);
}

}  // namespace

std::vector<int> placesInLine(const Cluster& cluster) {
  std::map<std::pair<QueueId, bool>, std::vector<std::pair<bool, Order>>> lines;
  for (GangId id{}; id < cluster.gangs.end(); ++id) {
    const GangRecord& gang = cluster.gangs[id];
    if (gang.asksForGrant() || (gang.pending > 0 && cluster.mayPlace(gang) && !gang.spec.keeper))
      lines[{gang.queue, gang.asksForGrant()}].emplace_back(!holdsRoom(cluster, id), orderOf(cluster, id));
  }
  std::vector<int> places(cluster.gangs.end());
  for (auto& [key, line] : lines) {
    std::sort(line.begin(), line.end());
    int place = 0;
    for (const auto& [later, order] : line) places[order.gang] = ++place;
  }
  return places;
}

void listAhead(const Cluster& cluster, GangId id, model::Advice& advice) {
  const GangRecord& gang = cluster.gangs[id];
  const Order own = orderOf(cluster, id);
  std::vector<Order> ahead;
  for (GangId other{}; other < cluster.gangs.end(); ++other) {
    const GangRecord& rival = cluster.gangs[other];
    const bool waits = gang.asksForGrant() ? rival.asksForGrant() : rival.pending > 0 && cluster.mayPlace(rival);
    if (!waits || rival.queue != gang.queue) continue;
    if (Order order = orderOf(cluster, other); other != id && (order < own || holdsRoom(cluster, other)))
      ahead.push_back(std::move(order));
  }
  advice.aheadCount = static_cast<int>(ahead.size());
  const auto named = ahead.begin() + static_cast<int>(std::min(kMostNamed, ahead.size()));
  std::partial_sort(ahead.begin(), named, ahead.end());
  for (auto order = ahead.begin(); order != named; ++order) advice.ahead.push_back(order->name);
}

std::string suggestBackfill(const Cluster& cluster, const Holds& holds, std::span<const GangId> reservers) {
  Time soonest = kNever;
  for (const GangId reserver : reservers) {
    if (!holds.reservers().contains(reserver) || holds.of(reserver).front().expectedStart >= kNever) return {};
    soonest = std::min(soonest, holds.of(reserver).front().expectedStart);
  }
  const Duration limit = (soonest - cluster.now) / kMinute * kMinute;
  if (reservers.empty() || limit <= 0) return {};
  return fmt::format(
      "declare a time limit (activeDeadlineSeconds) of at most {}, so that it ends before the reservation is used",
      formatDuration(limit));
}

Adviser::Adviser(const Mechanism& mechanism, QueuePolicy& policy, Proposal proposal)
    : parts_(mechanism),
      cluster_(mechanism.cluster),
      search_(mechanism.search),
      policy_(policy),
      demand_(*proposal.demand),
      proposal_(std::move(proposal)),
      id_(proposal_.placedGang()),
      gang_(cluster_.gangs[id_]) {
  proposal_.demand = &demand_;
}

model::Advice Adviser::advise(const model::Explanation& explanation) {
  using model::Blocker;
  model::Advice advice{explanation};
  if (!cluster_.mayPlace(gang_) || demand_.groups.empty()) return advice;
  listAhead(cluster_, id_, advice);
  const bool reserves = parts_.holds.reservers().contains(id_);
  if (explanation.blocker == Blocker::None || (explanation.blocker == Blocker::HeldRoom && !reserves)) return advice;

  for (const Goal& goal : goalsOf(gang_, demand_)) {
    if (!proposal_.charge.empty()) break;
    proposal_.goal = goal;
    proposal_.charge = search_.leastCharge(id_, demand_, goal);
  }
  std::vector<std::string>& found = advice.suggestions;
  if (explanation.blocker == Blocker::MissingMembers) {
    found = {lowerMinimum(gang_.pending)};
  } else {
    Holders holders(cluster_, parts_.holds, id_);
    if (!fits(demand_) && !search_.breaches().empty()) holders.addUsers(Breach(search_.breaches().front()));
    if (explanation.blocker != Blocker::Quota) holders.addHeldRoom(demand_);
    holders.addAwaited();
    holders.describeIn(advice);
    if (!gang_.workload) found = {raiseLimits(), raiseQuota(), raisePriority()};
    std::ranges::move(makeRoom(), std::back_inserter(found));
    found.push_back(lowerMinimum(explanation.podsThatFit));
  }
  std::erase(found, "");
  return advice;
}

std::vector<std::string> Adviser::makeRoom() {
  const Trial trial(cluster_);
  parts_.starter.liftReservationsOpenTo(proposal_);
  std::vector<std::string> found{backfill(), freeRoom(), widenTopology()};
  std::ranges::move(relaxNeeds(), std::back_inserter(found));
  found.push_back(addNodes());
  std::erase(found, "");
  return found;
}

std::string Adviser::backfill() {
  const Trial trial(cluster_);
  std::vector<GangId> reservers;
  for (const GangId reserver : parts_.holds.reservers()) {
    if (parts_.holds.of(reserver).front().expectedStart >= kNever) continue;
    reservers.push_back(reserver);
    parts_.holds.lift(reserver);
  }
  return !reservers.empty() && fits(demand_) ? suggestBackfill(cluster_, parts_.holds, reservers) : "";
}

bool Adviser::fits(const Demand& demand) {
  const Trial trial(cluster_);
  return search_.run(id_, demand, proposal_.goal) == Outcome::Placed;
}

bool Adviser::startsByEviction() {
  // No survey of victims made under another supposition may be reused.
  ++cluster_.surveyEpoch;
  return gang_.spec.mayPreempt && parts_.starter.planEvictions(proposal_, *policy_.victimRules(proposal_)).has_value();
}

std::string Adviser::raiseLimits() {
  std::list<Supposing<double>> raised;
  std::vector<std::string> changes;
  while (!fits(demand_)) {
    if (search_.breaches().empty()) return {};
    const Breach breach = search_.breaches().front();
    Account& account = cluster_.queues[breach.queue].accounts[breach.dim];
    double& bound = breach.ofQuota ? account.quota : account.limit;
    const double needed =
        (breach.ofQuota ? account.chargedNonPreemptible : account.charged) + proposal_.charge[breach.dim];
    if (needed <= bound) return {};
    raised.emplace_back(bound, needed);
    changes.push_back(fmt::format("{}'s {} to {}", cluster_.queues[breach.queue].spec.name,
                                  breach.ofQuota ? "quota" : "limit", describeCharge(cluster_, breach.dim, needed)));
  }
  return changes.empty() ? "" : "raise " + joinedWithAnd(changes);
}

std::string Adviser::raiseQuota() {
  if (gang_.queue == kDefaultQueue) return {};
  std::vector<std::string> changes;
  std::list<Supposing<double>> raised;
  for (QueueId at = gang_.queue; at != kRootQueue; at = cluster_.queues[at].parent) {
    cluster_.queues.withShares(at);
    for (Dim dim = 0; dim < std::ssize(proposal_.charge); ++dim) {
      Account& account = cluster_.queues[at].accounts[dim];
      const double needed = account.used + proposal_.charge[dim];
      if (proposal_.charge[dim] <= 0 || needed <= account.entitlement()) continue;
      raised.emplace_back(account.quota, needed);
      changes.push_back(
          fmt::format("{}'s quota to {}", cluster_.queues[at].spec.name, describeCharge(cluster_, dim, needed)));
    }
  }
  cluster_.queues.forgetShares();
  const bool starts = !changes.empty() && startsByEviction();
  raised.clear();
  cluster_.queues.forgetShares();
  return starts ? fmt::format("raise {}, so that it can reclaim", joinedWithAnd(changes)) : "";
}

std::string Adviser::raisePriority() {
  constexpr int kMostTried = 8;
  if (gang_.running > 0) return {};
  std::vector<int> priorities;
  for (const auto& [priority, pods] : cluster_.queues[gang_.queue].preemptible) {
    if (priority >= gang_.spec.priority && priority < std::numeric_limits<int>::max() &&
        std::ssize(priorities) < kMostTried)
      priorities.push_back(priority);
  }
  for (const int priority : priorities) {
    const Supposing raised(gang_.spec.priority, priority + 1);
    if (startsByEviction()) return fmt::format("raise its priority above {}, so that it can preempt", priority);
  }
  return {};
}

std::string Adviser::freeRoom() {
  std::map<std::pair<NodeId, Dim>, int64_t> lacks;
  std::set<NodeId> nodes;
  {
    const Trial trial(cluster_);
    Overfiller overfiller(cluster_, id_);
    if (search_.run(id_, demand_, proposal_.goal, &overfiller) != Outcome::Placed) return {};
    for (const Placement& placement : search_.placements()) {
      const Request& request = cluster_.pods[placement.pod].shape->request;
      const auto note = [&](Dim dim, int64_t) {
        const int64_t lack = -cluster_.nodes[placement.node].room.free(dim);
        if (lack <= 0) return;
        lacks[{placement.node, dim}] = lack;
        nodes.insert(placement.node);
      };
      request.forEach(note);
      if (request.sharesGpus()) note(kGpuDim, 0);
    }
  }
  const auto grow = [&](int sign) {
    for (const auto& [where, amount] : lacks) {
      cluster_.nodes[where.first].room.add(where.second, sign * amount,
                                           cluster_.nodes.dimensions.isExtended(where.second));
      cluster_.nodes.noteRoomChange(where.first);
    }
  };
  grow(1);
  const bool starts = !lacks.empty() && fits(demand_);
  grow(-1);
  if (!starts) return {};

  std::map<Dim, double> totals;
  for (const auto& [where, amount] : lacks) totals[where.second] += static_cast<double>(amount);
  std::vector<std::string> amounts;
  for (const auto& [dim, total] : totals) {
    const std::string_view resource = cluster_.nodes.dimensions.name(dim).view();
    amounts.push_back(fmt::format("{} more {}", model::formatAmount(resource, total), resource));
  }
  constexpr size_t kNamed = 3;
  std::vector<std::string> names;
  for (const NodeId node : nodes) {
    if (names.size() < kNamed) names.push_back(cluster_.nodes[node].spec.name.str());
  }
  if (nodes.size() > kNamed) names.push_back(counted(std::ssize(nodes) - std::ssize(names), "other"));
  std::string domain;
  if (const model::TopologyConstraint& topology = gang_.spec.subgroups[0].topology; topology.required >= 0) {
    const Symbol& key = topology.levels[topology.required];
    domain = fmt::format(" in {}={},", key.view(),
                         model::findLabel(cluster_.nodes[*nodes.begin()].spec.labels, key)->view());
  }
  return fmt::format("free {}{} on {} {}", joinedWithAnd(amounts), domain, nodes.size() == 1 ? "node" : "nodes",
                     joinedWithAnd(names));
}

std::string Adviser::addNodes() {
  constexpr int kMostAdded = 4096;
  const MemberSet& largest =
      *std::ranges::max_element(demand_.groups, {}, [](const MemberSet& it) { return it.shape->size; });
  const auto slotsOn = [&](NodeId node) { return cluster_.nodes[node].whole.slots(largest.shape->request); };
  const std::vector<NodeId>& allowed = largest.shape->filter->pool().members();
  if (allowed.empty() || slotsOn(std::ranges::max(allowed, {}, slotsOn)) == 0) return {};
  const model::Node pattern = cluster_.nodes[std::ranges::max(allowed, {}, slotsOn)].spec;

  // No real node's name has a space.
  const auto nameOf = [](int index) { return Symbol(fmt::format("new node {}", index)); };
  int added = 0;
  const auto fitsWithMore = [&](int count) {
    for (; added > count; --added) cluster_.setNode(nameOf(added - 1), nullptr);
    for (; added < count; ++added) {
      model::Node node = pattern;
      node.name = nameOf(added);
      for (model::Label& label : node.labels) {
        if (label.key.view() == model::kHostnameLabel) label.value = node.name;
      }
      cluster_.setNode(node.name, &node);
    }
    return count > 0 && fits(demand_);
  };
  int enough = std::min(gang_.pending, kMostAdded);
  const bool helps = fitsWithMore(enough);
  for (int tooFew = 0; helps && enough - tooFew > 1;) {
    const int middle = (tooFew + enough) / 2;
    (fitsWithMore(middle) ? enough : tooFew) = middle;
  }
  fitsWithMore(0);
  return helps ? fmt::format("add {} like {}", counted(enough, "node"), pattern.name.view()) : "";
}

std::string Adviser::lowerMinimum(int podsThatFit) {
  Part& root = gang_.parts[0];
  if (gang_.parts.size() > 1 || gang_.workload || podsThatFit < 1 || root.have() + podsThatFit >= root.minPods)
    return {};
  const Supposing lowered(root.minPods, root.have() + podsThatFit);
  return fits(demand_) ? fmt::format("lower the gang's minimum to {}", counted(root.minPods, "pod")) : "";
}

std::string Adviser::widenTopology() {
  for (int step = 1; gang_.hasTopology; ++step) {
    std::list<Supposing<int>> widened;
    std::string_view label;
    for (model::Subgroup& subgroup : gang_.spec.subgroups) {
      model::TopologyConstraint& topology = subgroup.topology;
      if (topology.required < 0) continue;
      widened.emplace_back(topology.required, std::max(topology.required - step, -1));
      if (topology.required >= 0) label = topology.levels[topology.required].view();
    }
    if (!widened.empty() && fits(demand_)) {
      return label.empty() ? "make its topology constraint preferred instead of required"
                           : fmt::format("require only one {} domain", label);
    }
    if (label.empty()) break;
  }
  return {};
}

bool Adviser::fitsWith(const std::function<void(model::Needs&)>& change) {
  Demand changed = demand_;
  std::list<Supposing<const Shape*>> swapped;
  bool differs = false;
  for (MemberSet& group : changed.groups) {
    model::Needs needs = *group.shape->needs;
    change(needs);
    const Shape* before = std::exchange(group.shape, &cluster_.shapes.acquire(model::intern(std::move(needs))));
    differs |= group.shape != before;
    for (const PodId id : std::span(group.pods).subspan(group.next))
      swapped.emplace_back(cluster_.pods[id].shape, group.shape);
  }
  const bool starts = differs && fits(changed);
  for (const MemberSet& group : changed.groups) cluster_.shapes.release(*group.shape);
  return starts;
}

std::vector<std::string> Adviser::relaxNeeds() {
  std::vector<std::string> found;
  const auto attempt = [&](std::string suggestion, const std::function<void(model::Needs&)>& change) {
    if (fitsWith(change)) found.push_back(std::move(suggestion));
  };
  // A workload's selector includes the labels of its flavors, which it cannot drop.
  if (!gang_.spec.holdsWithoutPods)
    attempt("drop its nodeSelector", [](model::Needs& needs) { needs.nodes.selector.clear(); });
  attempt("drop its required nodeAffinity", [](model::Needs& needs) { needs.nodes.required.reset(); });
  attempt("drop its required podAffinity", [](model::Needs& needs) { needs.affinity.clear(); });
  attempt("drop its required podAntiAffinity", [](model::Needs& needs) { needs.antiAffinity.clear(); });
  attempt("drop its topologySpreadConstraints", [](model::Needs& needs) { needs.spread.clear(); });
  attempt("drop its hostPort", [](model::Needs& needs) { needs.hostPorts.clear(); });

  constexpr size_t kMostTaints = 8;
  const Shape& shape =
      *std::ranges::max_element(demand_.groups, {}, [](const MemberSet& it) { return it.shape->size; })->shape;
  std::set<Symbol> taints;
  for (NodeId node{}; node < cluster_.nodes.end() && taints.size() < kMostTaints; ++node) {
    if (const model::Taint* taint = untoleratedTaint(shape.filter->spec(), cluster_.nodes[node].spec))
      taints.insert(taint->key);
  }
  for (const Symbol& key : taints) {
    attempt(key.view() == kCordonTaint     ? "uncordon the cordoned nodes"
            : key.view() == kNotReadyTaint ? "bring back the nodes that are not ready"
                                           : fmt::format("tolerate the taint {}", key.view()),
            [&](model::Needs& needs) { needs.nodes.tolerations.push_back({.key = key, .anyValue = true}); });
  }

  // A pod may be larger than every node.
  shape.request.forEach([&](Dim dim, int64_t amount) {
    int64_t largest = 0;
    int64_t mostFree = 0;
    for (const NodeId node : shape.filter->pool().members()) {
      largest = std::max(largest, cluster_.nodes[node].whole.free(dim));
      mostFree = std::max(mostFree, cluster_.nodes[node].room.free(dim));
    }
    if (amount <= largest || mostFree == 0) return;
    const Symbol resource = cluster_.nodes.dimensions.name(dim);
    attempt(fmt::format("ask for at most {} {} in each pod",
                        model::formatAmount(resource.view(), static_cast<double>(mostFree)), resource.view()),
            [&](model::Needs& needs) {
              int64_t& asked = model::amountFor(needs.requests, resource);
              asked = std::min(asked, mostFree);
            });
  });
  return found;
}

}  // namespace muster::engine
