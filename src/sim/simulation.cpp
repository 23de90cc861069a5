#include "sim/simulation.h"

#include <algorithm>
#include <chrono>

#include "base/error.h"

namespace muster::sim {
namespace {

control::Options withStopwatch(control::Options options) {
  options.stopwatch = []() -> int64_t {
    return std::chrono::steady_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
  };
  return options;
}

std::string keyOfPlan(const ObjectPlan& plan) {
  const manifest::Value& metadata = plan.object["metadata"];
  return objectKey(fmt::format("{}.{}", plan.kind->name, plan.kind->group), metadata["namespace"].text(),
                   metadata["name"].text());
}

std::string titleOf(std::string_view kind, std::string_view namespaceName, std::string_view name) {
  return fmt::format("{} {}{}{}", kind, namespaceName, namespaceName.empty() ? "" : "/", name);
}

}  // namespace

Simulation::Simulation(Scenario scenario, control::Options options)
    : scenario_(std::move(scenario)), controller_(withStopwatch(std::move(options))), cluster_(controller_, origin()) {
  planArrivals();
  for (const Arrival& arrival : arrivals_) {
    if (arrival.what != Arrival::What::Workload) continue;
    WorkloadPlan& plan = scenario_.workloads[arrival.index];
    if (workloadsByKey_.contains(plan.key)) continue;
    // What stays behind has only the key, which marks it as the first of its name.
    Workload& workload = workloads_.emplace_back(std::exchange(plan, {.key = plan.key}), cluster_);
    workloadsByKey_[plan.key] = &workload;
    wakeOf_[&workload] = {workloads_.size() - 1, kNever};
    for (int set = 0; set < std::ssize(workload.plan().sets); ++set) {
      for (const std::string& owner : workload.plan().sets[set].ownerKeys) setsByOwner_[owner] = {&workload, set};
    }
  }
  for (const PodPlan& plan : scenario_.pods) {
    if (Workload* keeper = keeperOf(plan.pod).first) keeper->expectPods();
  }
  // A fault in an object is the user's to hear of, even if the run ends before it arrives.
  control::Controller checker({});
  for (const ObjectPlan& plan : scenario_.objects) {
    if (plan.arrival > 0 && !plan.file.empty()) applyObject(checker, plan);
  }
}

void Simulation::planArrivals() {
  const auto plan = [&](Arrival::What what, const auto& plans) {
    for (size_t index = 0; index < plans.size(); ++index) arrivals_.push_back({plans[index].arrival, what, index});
  };
  plan(Arrival::What::Node, scenario_.nodes);
  plan(Arrival::What::Object, scenario_.objects);
  plan(Arrival::What::Pod, scenario_.pods);
  plan(Arrival::What::Workload, scenario_.workloads);
  std::ranges::sort(arrivals_);
}

std::pair<Workload*, int> Simulation::keeperOf(const dialect::Pod& pod) const {
  const std::string_view kind = pod.owner.kind.view();
  if (kind.empty()) return {};
  const auto find = [&](std::string_view ownerKind, std::string_view name) {
    const auto found = setsByOwner_.find(objectKey(ownerKind, pod.namespaceName.view(), name));
    return found == setsByOwner_.end() ? std::pair<Workload*, int>() : found->second;
  };
  const auto label = [&](std::string_view key) {
    const Symbol* value = pod.labels ? model::findLabel(*pod.labels, key) : nullptr;
    return value != nullptr ? value->view() : "";
  };
  const std::string_view name = pod.owner.name.view();
  if (kind == "JobSet") {
    return find("Job", fmt::format("{}-{}-{}", name, label("jobset.sigs.k8s.io/replicatedjob-name"),
                                   label("jobset.sigs.k8s.io/job-index")));
  }
  if (kind == "Job" && !pod.owner.apiVersion.view().starts_with("batch/")) return {};
  const auto keeper = find(kind, name);
  // The input may hold a Deployment and its pods without the ReplicaSet between them.
  return keeper.first == nullptr && kind == "ReplicaSet" ? find("Deployment", name.substr(0, name.rfind('-'))) : keeper;
}

Workload* Simulation::findWorkload(std::string_view key) {
  const auto found = workloadsByKey_.find(key);
  return found == workloadsByKey_.end() ? nullptr : found->second;
}

void Simulation::applyObject(control::Controller& controller, const ObjectPlan& plan) {
  try {
    if (plan.kind == nullptr) return controller.setOwner(plan.object, cluster_.now());
    controller.apply(*plan.kind, plan.object, cluster_.now());
  } catch (const InputError& error) {
    if (!plan.file.empty())
      throw InputError(error.what(), error.line() > 0 ? error.line() : plan.object.line()).inFile(plan.file);
    const manifest::Value& metadata = plan.object["metadata"];
    scenario_.remarks.push_back(fmt::format(
        "warning: {}: {}", titleOf(plan.object["kind"].text(), metadata["namespace"].text(), metadata["name"].text()),
        error.what()));
  }
}

void Simulation::arrive(const Arrival& arrival) {
  switch (arrival.what) {
    case Arrival::What::Node:
      return cluster_.setNode(scenario_.nodes[arrival.index].node);
    case Arrival::What::Object: {
      const ObjectPlan& plan = scenario_.objects[arrival.index];
      if (plan.kind != nullptr && !plan.file.empty()) objectsByKey_[keyOfPlan(plan)] = &plan;
      return applyObject(controller_, plan);
    }
    case Arrival::What::Pod: {
      SimPod& pod = cluster_.create(std::move(scenario_.pods[arrival.index]));
      if (const auto [keeper, set] = keeperOf(pod.pod); keeper != nullptr) keeper->adopt(pod, set);
      return;
    }
    case Arrival::What::Workload: {
      WorkloadPlan& plan = scenario_.workloads[arrival.index];
      Workload& workload = *findWorkload(plan.key);
      if (plan.title.empty()) {
        workload.arrive();
      } else {
        workload.update(std::move(plan));
      }
      return wake(workload);
    }
  }
}

void Simulation::wake(Workload& workload) {
  auto& [number, at] = wakeOf_[&workload];
  wakes_.erase({at, number});
  at = cluster_.now();
  wakes_.emplace(at, number);
}

void Simulation::settleWorkloads() {
  while (true) {
    // Pods with no grace period are gone at once.
    cluster_.advanceTo(cluster_.now());
    for (SimPod* pod : cluster_.takeChanged()) {
      pod->seat.workload->podChanged(*pod);
      wake(*pod->seat.workload);
    }
    if (wakes_.empty() || wakes_.begin()->first > cluster_.now()) return;
    while (!wakes_.empty() && wakes_.begin()->first <= cluster_.now()) {
      const size_t number = wakes_.extract(wakes_.begin()).value().second;
      const Time next = workloads_[number].reconcile();
      wakeOf_[&workloads_[number]].second = next;
      if (next != kNever) wakes_.emplace(next, number);
    }
  }
}

void Simulation::carryOut(const control::Write& write) {
  const auto podOf = [&](const control::ObjectRef& ref) { return cluster_.find(ref.namespaceName, ref.name); };
  const auto workloadOf = [&](const control::ObjectRef& ref) {
    return findWorkload(objectKey(ref.kind->name, ref.namespaceName.view(), ref.name));
  };
  // Whether there is anything to write to.
  const auto settle = [&](const void* target) {
    controller_.settle(write.id, target != nullptr ? control::Outcome::Done : control::Outcome::Obsolete);
    return target != nullptr;
  };
  if (const auto* bind = std::get_if<control::Bind>(&write.action)) {
    if (SimPod* pod = podOf(bind->pod); settle(pod)) cluster_.bind(*pod, *bind);
  } else if (const auto* nominate = std::get_if<control::Nominate>(&write.action)) {
    if (SimPod* pod = podOf(nominate->pod); settle(pod)) cluster_.nominate(*pod, nominate->node);
  } else if (const auto* evict = std::get_if<control::Evict>(&write.action)) {
    SimPod* pod = podOf(evict->pod);
    if (!settle(pod) || pod->pod.terminating()) return;
    cluster_.evict(*pod, model::nameOf(evict->cause), evict->message);
    if (pod->seat.workload == nullptr) return;
    pod->seat.workload->podEvicted(*pod, !evict->uncounted);
    wake(*pod->seat.workload);
  } else if (const auto* suspend = std::get_if<control::Suspend>(&write.action)) {
    Workload* workload = workloadOf(suspend->workload);
    if (!settle(workload)) return;
    workload->suspend(model::nameOf(suspend->cause), suspend->message);
    wake(*workload);
  } else if (Workload* workload = workloadOf(std::get<control::Resume>(write.action).workload); settle(workload)) {
    workload->resume();
    wake(*workload);
  }
}

void Simulation::report(const control::Problem& problem) {
  const control::ObjectRef& ref = problem.object;
  const auto source = objectsByKey_.find(
      objectKey(fmt::format("{}.{}", ref.kind->name, ref.kind->group), ref.namespaceName.view(), ref.name));
  const std::string where =
      source == objectsByKey_.end() ? "" : fmt::format("{}:{}: ", source->second->file, source->second->object.line());
  scenario_.remarks.push_back(fmt::format(
      "warning: {}{}: {}", where, titleOf(ref.kind->name, ref.namespaceName.view(), ref.name), problem.message));
}

void Simulation::runInstant() {
  while (arrived_ < arrivals_.size() && arrivals_[arrived_].at <= elapsed()) arrive(arrivals_[arrived_++]);
  settleWorkloads();
  // Rounds that end or start nothing cannot go on for long, unless the controller is at fault.
  constexpr int kMostFruitlessRounds = 10'000;
  int fruitless = 0;
  do {
    const size_t pods = cluster_.pods().size();
    const control::Step step = controller_.step(cluster_.now());
    for (const control::Problem& problem : step.problems) report(problem);
    for (const control::Write& write : step.writes) carryOut(write);
    settleWorkloads();
    fruitless = cluster_.pods().size() > pods ? 0 : fruitless + 1;
    if (fruitless > kMostFruitlessRounds) fail("the scheduler does not come to rest at {}", formatDuration(elapsed()));
  } while (controller_.nextStep() <= cluster_.now());
}

Time Simulation::nextInstant() {
  if (!begun_) return origin();
  const Time arrival = arrived_ < arrivals_.size() ? origin() + arrivals_[arrived_].at : kNever;
  return std::min(
      {arrival, cluster_.nextEnd(), wakes_.empty() ? kNever : wakes_.begin()->first, controller_.nextStep()});
}

void Simulation::moveClockTo(Time time) {
  const double seconds = toSeconds(time - cluster_.now());
  totals_.length = time - origin();
  totals_.gpuTime += seconds * static_cast<double>(cluster_.gpus().capacity());
  totals_.allocatedGpuTime += seconds * static_cast<double>(cluster_.gpus().allocated());
  cluster_.advanceTo(time);
}

double Simulation::gpuUtilization() const {
  if (measured_.gpuTime > 0) return measured_.allocatedGpuTime / measured_.gpuTime;
  const GpuLedger& gpus = cluster_.gpus();
  return gpus.capacity() == 0 ? 0 : static_cast<double>(gpus.allocated()) / static_cast<double>(gpus.capacity());
}

// Some runs never end: queues that take turns under --usage-half-life, or a JobSet that always restarts.
bool Simulation::restless() {
  constexpr int kMostBusyInstants = 5'000;
  constexpr int kMostIdleInstants = 20'000;
  const size_t progress = arrived_ + cluster_.successes();
  if (std::exchange(progress_, progress) != progress) busyInstants_ = idleInstants_ = 0;
  const bool busy = std::exchange(eventsSeen_, cluster_.events().size()) != cluster_.events().size();
  if (arrived_ < arrivals_.size()) return false;
  if (busy) ++busyInstants_;
  if (!busy && cluster_.nextEnd() == kNever && wakes_.empty()) ++idleInstants_;
  return busyInstants_ > kMostBusyInstants || idleInstants_ > kMostIdleInstants;
}

void Simulation::run(Duration until, const std::function<bool()>& done) {
  const Time end = until == kNever ? kNever - 1 : origin() + until;
  for (Time next = nextInstant(); next <= end; next = nextInstant()) {
    if (sampling_ && begun_) takeSample(next);
    begun_ = true;
    const size_t changes = arrived_ + cluster_.changes();
    moveClockTo(next);
    runInstant();
    if (arrived_ + cluster_.changes() > changes) measured_ = totals_;
    if (done && done()) return;
    if (until == kNever && restless()) {
      scenario_.remarks.push_back(
          fmt::format("warning: stopped at {}, since nothing finishes and the run does not come to rest; choose an end "
                      "with --until",
                      formatDuration(elapsed())));
      break;
    }
  }
  if (until != kNever && end > cluster_.now()) {
    if (sampling_) takeSample(end);
    moveClockTo(end);
    // Nothing is due, but waits are measured up to the controller's last step.
    runInstant();
  }
  if (until != kNever) measured_ = totals_;
  if (!sampling_) return;
  takeSample(kNever);
  samples_.back().at = length();
  while (samples_.size() > 1 && samples_.end()[-2].at >= length()) samples_.erase(samples_.end() - 2);
}

void Simulation::forgetFuture() {
  arrivals_.resize(arrived_);
  cluster_.forgetRunTimes();
}

// The state holds until `next`. It is kept if it spans a multiple of the interval, which grows with the run.
void Simulation::takeSample(Time next) {
  constexpr size_t kMostSamples = 1000;
  const auto spansTick = [&](Duration from, Duration to) {
    return sampleInterval_ == 0 || (from + sampleInterval_ - 1) / sampleInterval_ * sampleInterval_ < to;
  };
  if (!spansTick(elapsed(), next - origin())) return;
  samples_.push_back({.at = elapsed(),
                      .gpus = static_cast<double>(cluster_.gpus().capacity()) / model::kWholeDevice,
                      .gpusAllocated = static_cast<double>(cluster_.gpus().allocated()) / model::kWholeDevice,
                      .queues = controller_.queues()});
  if (samples_.size() < kMostSamples) return;
  sampleInterval_ = std::max<Duration>(1, 2 * elapsed() / kMostSamples);
  std::vector<Sample> kept;
  for (size_t index = 0; index < samples_.size(); ++index) {
    const bool last = index + 1 == samples_.size();
    if (last || spansTick(samples_[index].at, samples_[index + 1].at)) kept.push_back(std::move(samples_[index]));
  }
  samples_ = std::move(kept);
}

}  // namespace muster::sim
