// Makes a world from a seed. Most are a mix of everything. Some add so many short jobs that claimants are patient, and
// some are a stream of small jobs around one large job.
#include <fmt/core.h>

#include <algorithm>
#include <random>
#include <ranges>

#include "promises/rules.h"

namespace muster::promises {
namespace {

class Generator {
 public:
  explicit Generator(unsigned seed) : random_(seed) {}

  World mix() {
    addNodes(between(3, 6));
    addQueues();
    for (int count = between(0, 2); count > 0; --count) world_.budgets.push_back(between(1, 3));
    if (chance(25)) addDaemonPod();
    for (int count = between(10, 24); count > 0; --count) addJob();
    if (chance(12)) addBareWorkload();
    addMishaps();
    return world_;
  }

  World busy() {
    mix();
    world_.ends = 150 * kMinute;
    for (int count = between(40, 70); count > 0; --count) {
      addJob();
      JobSpec& job = world_.jobs.back();
      const Time arrives = someTime();
      job.straysArrive += arrives - job.arrives;
      job.arrives = arrives;
      const Duration runFor = between(60, 300) * 2 * kSecond;
      for (Role& role : job.roles) role.runFor = runFor;
    }
    return world_;
  }

  World resizing() {
    mix();
    std::vector<int> queues;
    for (int queue = 0; queue < std::ssize(world_.queues); ++queue) {
      const auto isBare = [&](const JobSpec& job) { return job.queue == queue && job.form == Form::BareWorkload; };
      if (world_.queues[queue].family == Family::Kueue && std::ranges::none_of(world_.jobs, isBare))
        queues.push_back(queue);
    }
    while (queues.size() < 2) {
      queues.push_back(addQueue(Family::Kueue));
      shapeClusterQueue(world_.queues.back(), 8);
    }
    const auto someQueue = [&] { return queues[between(0, static_cast<int>(queues.size()) - 1)]; };
    for (int count = between(2, 5); count > 0; --count) addResizingJob(someQueue());
    for (int count = between(2, 5); count > 0; --count) addJob(someQueue());
    return world_;
  }

  World stream() {
    world_.nodes.resize(between(2, 3));
    world_.ends = 4 * kHour;
    const int large = addStreamQueue();
    const int small = chance(35) ? large : addStreamQueue();
    const int pods = between(static_cast<int>(world_.nodes.size()) - 1, static_cast<int>(world_.nodes.size()));
    world_.jobs.push_back(
        {.queue = large, .arrives = 20 * kMinute, .roles = {{.count = pods, .minimum = pods, .gpus = 8}}});
    // Jobs come a little faster than they end, so no node is ever idle by chance.
    const Duration interval = 23 * kMinute / (2 * std::ssize(world_.nodes));
    for (Time at = 0; at < world_.ends; at += interval / kSecond * kSecond) {
      world_.jobs.push_back({.form = pick({Form::Pod, Form::Job}),
                             .queue = small,
                             .arrives = at,
                             .roles = {{.gpus = 4, .runFor = between(22 * 60, 28 * 60) * kSecond}},
                             .declaresLimit = chance(30)});
    }
    if (chance(30)) addRestart();
    return world_;
  }

 private:
  using Form = JobSpec::Form;

  // The standard distributions differ between libraries, and a seed must not.
  int between(int least, int most) { return least + static_cast<int>(random_() % (most - least + 1)); }
  bool chance(int percent) { return between(1, 100) <= percent; }
  template <typename Choice>
  Choice pick(std::initializer_list<Choice> choices) {
    return choices.begin()[between(0, static_cast<int>(choices.size()) - 1)];
  }
  Time someTime() { return between(5, 100) * kMinute + between(0, 59) * kSecond; }

  void addNodes(int count) {
    world_.flavors = count > 3 && chance(60) ? 2 : 1;
    world_.flavorsHaveTopology = world_.flavors == 2 && chance(40);
    for (int node = 0; node < count; ++node) {
      world_.nodes.push_back({.pool = node % 2, .rack = node / 3, .gpus = pick({4, 8, 8, 8}), .tainted = chance(8)});
    }
  }

  int addQueue(Family family) {
    static constexpr std::array kPrefixes{"", "kai", "volcano", "kueue"};
    const int index = static_cast<int>(world_.queues.size());
    world_.queues.push_back(
        {.name = fmt::format("{}-{}", kPrefixes[static_cast<size_t>(family)], index), .family = family});
    return index;
  }

  void addQueues() {
    const int count = between(2, 5);
    const Family main = pick({Family::Kai, Family::Volcano, Family::Kueue, Family::Kueue});
    // Where one dialect has the cluster to itself, its own rules decide more often.
    const int percentMain = pick({40, 40, 100});
    int gpus = 0;
    for (const NodeSpec& node : world_.nodes) gpus += node.gpus;
    for (int made = 0; made < count; ++made) {
      const Family family = chance(percentMain) ? main : pick({Family::Kai, Family::Volcano, Family::Kueue});
      QueueSpec& queue = world_.queues[addQueue(family)];
      if (family == Family::Kueue) {
        shapeClusterQueue(queue, gpus / count);
      } else {
        shapeSharingQueue(queue, gpus / count);
      }
    }
    if (chance(30)) world_.parentLimit = pick({16, 24});
  }

  void shapeSharingQueue(QueueSpec& queue, int evenShare) {
    queue.byWeight = queue.family == Family::Volcano && chance(25);
    queue.flavors[0].guarantee = queue.byWeight ? 0 : pick({0, 4, 8, evenShare, evenShare});
    if (chance(35)) queue.flavors[0].limit = queue.flavors[0].guarantee + pick({4, 8});
    queue.weight = between(1, 3);
    queue.group = queue.family == Family::Kai && chance(35) ? 1 : 0;
    queue.reclaimable = queue.family == Family::Kai || chance(85);
  }

  void shapeClusterQueue(QueueSpec& queue, int evenShare) {
    using Reclaim = QueueSpec::Reclaim;
    queue.group = pick({0, 1, 1, 1, 1, 2});
    queue.reclaim = pick({Reclaim::Never, Reclaim::LowerPriority, Reclaim::Any, Reclaim::Any, Reclaim::Any});
    if (queue.group == 0) queue.reclaim = Reclaim::Never;
    queue.preempts = chance(70);
    queue.strict = chance(12);
    queue.flavors.resize(world_.flavors);
    for (Allotment& flavor : queue.flavors) {
      flavor.guarantee = pick({4, 8, evenShare / world_.flavors, evenShare / world_.flavors});
      if (queue.group == 0) continue;
      if (chance(30)) flavor.limit = flavor.guarantee + pick({0, 4, 8});
      if (chance(20)) flavor.lends = flavor.guarantee / 2;
    }
  }

  int addStreamQueue() {
    const Family family = pick({Family::Default, Family::Kai, Family::Volcano, Family::Kueue});
    if (family == Family::Default) return kDefaultQueue;
    const int index = addQueue(family);
    QueueSpec& queue = world_.queues[index];
    queue.byWeight = family == Family::Volcano;
    if (family != Family::Kueue) return index;
    // All their quota is on loan from a queue that has no work, so no guarantee protects the stream.
    queue.group = 1;
    QueueSpec& lender = world_.queues[addQueue(Family::Kueue)];
    lender.group = 1;
    lender.flavors[0].guarantee = 24;
    return index;
  }

  Form formFor(Family family) {
    switch (family) {
      case Family::Kai:
        return pick({Form::Pod, Form::Job, Form::Job, Form::JobSet, Form::KaiGroup, Form::KaiGroup});
      case Family::Volcano:
        return pick({Form::Pod, Form::Job, Form::JobSet, Form::VolcanoGroup, Form::VolcanoGroup});
      case Family::Kueue:
        return pick({Form::Pod, Form::Job, Form::Job, Form::Job, Form::JobSet, Form::JobSet});
      default:
        return pick({Form::Pod, Form::Pod, Form::Job, Form::JobSet, Form::CoschedulingGroup, Form::KaiGroup});
    }
  }

  Role makeRole(const JobSpec& job, Duration runFor) {
    Role role{.count = job.form == Form::Pod ? 1 : pick({1, 1, 2, 2, 3, 4}), .runFor = runFor};
    role.gpus = role.count > 2 ? pick({1, 2, 4}) : pick({1, 2, 4, 4, 8});
    role.cpus = chance(12) ? 20 : role.gpus;
    if (job.queue == kDefaultQueue && chance(10)) role.gpus = 0;
    if (chance(15)) role.pool = between(0, 1);
    if (chance(15)) role.runFor = runFor / 2;
    const bool rigid = job.form == Form::JobSet || job.form == Form::CoschedulingGroup ||
                       world_.queues[job.queue].family == Family::Kueue;
    role.minimum = rigid || chance(55) ? role.count : between(1, role.count);
    return role;
  }

  void addJob() { addJob(between(0, static_cast<int>(world_.queues.size()) - 1)); }

  // Most jobs that could never start are drawn again, since they contend for nothing.
  void addJob(int queue) {
    JobSpec& job = world_.jobs.emplace_back();
    do {
      job = makeJob(queue);
      job.couldEverStart = fitsEmptyCluster(world_, static_cast<int>(world_.jobs.size()) - 1);
    } while (!job.couldEverStart && job.flaw == JobSpec::Flaw::None && chance(90));
  }

  JobSpec makeJob(int queue) {
    JobSpec job{.queue = queue};
    const Family family = world_.queues[job.queue].family;
    job.form = formFor(family);
    job.priority = pick({10, 10, 50, 50, 50, 50, 90, 90, 125});
    // The first queues get a head start with long jobs, so that they borrow what the others come to want.
    const bool early = chance(queue <= 2 ? 50 : 10);
    job.arrives = early ? between(0, 2) * kMinute : someTime();
    const int minutes = early ? pick({20, 60, 120, 200}) : pick({4, 10, 10, 20, 40, 60, 120});
    const Duration runFor = minutes * kMinute + 2 * between(0, 29) * kSecond;
    job.roles.push_back(makeRole(job, runFor));
    if (job.form != Form::Pod && job.form != Form::Job && chance(50)) job.roles.push_back(makeRole(job, runFor));
    job.declaresLimit = chance(50);
    job.tolerates = chance(30);
    if (!world_.budgets.empty() && chance(30)) job.budget = between(0, static_cast<int>(world_.budgets.size()) - 1);
    if (job.form == Form::Job) shapeJob(job, family);
    if (chance(4)) spoil(job, family);
    return job;
  }

  void shapeJob(JobSpec& job, Family family) {
    const Role& role = job.roles[0];
    if (family == Family::Kueue && chance(10)) return addStrays(job);
    job.onePerNode = chance(12);
    job.oneRack = role.minimum == role.count && (family != Family::Kueue || world_.flavorsHaveTopology) && chance(20);
  }

  void addStrays(JobSpec& job) {
    job.strays = between(1, 3);
    job.strayGpus = chance(50) ? job.roles[0].gpus : 8;
    job.straysArrive = job.arrives + pick({0, 10, 300}) * kSecond;
    job.budget = kAny;
  }

  void spoil(JobSpec& job, Family family) {
    using Flaw = JobSpec::Flaw;
    if (job.strays > 0) return;
    job.flaw = pick({Flaw::NoSuchPool, Flaw::TooLarge, family == Family::Kueue ? Flaw::TooLarge : Flaw::Unsupported});
    if (job.flaw == Flaw::NoSuchPool) job.roles[0].pool = kMissingPool;
    if (job.flaw == Flaw::TooLarge) job.roles[0].gpus = 9;
  }

  void addResizingJob(int queue) {
    JobSpec job{.form = pick({Form::Deployment, Form::StatefulSet, Form::LeaderWorkerSet, Form::ElasticJob}),
                .queue = queue,
                .priority = pick({10, 10, 50, 50, 90, 125}),
                .arrives = chance(60) ? between(0, 2) * kMinute : someTime(),
                .tolerates = chance(30)};
    const int least = job.form == Form::ElasticJob ? 1 : 0;
    Time at = job.arrives;
    job.sizes[at] = between(1, 2) * job.podsPerReplica();
    for (int count = between(1, 5); count > 0; --count) {
      at += chance(15) ? between(1, 40) * kSecond : between(2, 40) * kMinute + between(0, 59) * kSecond;
      job.sizes[at] = between(least, 6 / job.podsPerReplica()) * job.podsPerReplica();
    }
    const int most = std::ranges::max(job.sizes | std::views::values);
    const int gpus = pick({1, 1, 2, 2, 4});
    job.roles = {{.count = most, .minimum = job.podsPerReplica(), .gpus = gpus, .cpus = gpus, .runFor = 10 * kHour}};
    job.oneRack = job.form == Form::ElasticJob && world_.flavorsHaveTopology && chance(60);
    job.oneRack |= job.form == Form::StatefulSet && world_.flavorsHaveTopology && job.tolerates;
    if (!world_.budgets.empty() && chance(20)) job.budget = between(0, static_cast<int>(world_.budgets.size()) - 1);
    world_.jobs.push_back(job);
  }

  void addDaemonPod() {
    world_.jobs.push_back({.form = Form::DaemonPod, .priority = 10, .roles = {{.runFor = 90 * kMinute}}});
  }

  // No controller would stop its pods after an eviction, so it gets a queue and a priority that nothing evicts from.
  void addBareWorkload() {
    JobSpec job{.form = Form::BareWorkload, .queue = addQueue(Family::Kueue), .priority = 125, .arrives = someTime()};
    QueueSpec& queue = world_.queues[job.queue];
    queue.reclaim = QueueSpec::Reclaim::Never;
    queue.flavors.assign(world_.flavors, {.guarantee = 4});
    job.roles = {{.count = 2, .minimum = 2, .gpus = pick({1, 2})}};
    addStrays(job);
    world_.jobs.push_back(job);
  }

  // Restarts and losses get milliseconds of their own, so that nothing else happens at their instant.
  void addRestart() { world_.restarts.push_back(someTime() + 100 + std::ssize(world_.restarts)); }

  void addMishaps() {
    using Mishap = NodeSpec::Mishap;
    for (int count = pick({0, 0, 1, 2, 3}); count > 0; --count) addRestart();
    if (chance(20)) world_.nodes[between(0, 2)].failsAfter = between(3, 15) * kMinute;
    // Nodes 0 and 1 stay, since a flavor with no node at all is taken for one that autoscales.
    for (int node = 2; node < std::ssize(world_.nodes); ++node) {
      if (!chance(30)) continue;
      NodeSpec& spec = world_.nodes[node];
      spec.mishap = pick({Mishap::Cordon, Mishap::Drain, Mishap::Drain, Mishap::Silence, Mishap::Loss, Mishap::Loss});
      spec.closes = someTime() + (spec.mishap == Mishap::Loss ? 500 + node : 0);
      if (spec.mishap != Mishap::Loss && chance(70)) spec.reopens = spec.closes + between(5, 60) * kMinute;
    }
  }

  std::mt19937 random_;
  World world_;
};

}  // namespace

World generate(unsigned seed) {
  constexpr unsigned kSeedsPerStream = 12;
  Generator generator(seed);
  if (seed % kSeedsPerStream == kSeedsPerStream / 2) return generator.busy();
  return seed % kSeedsPerStream == 0 ? generator.stream() : generator.mix();
}

World generateWithResizing(unsigned seed) { return Generator(seed).resizing(); }

}  // namespace muster::promises
