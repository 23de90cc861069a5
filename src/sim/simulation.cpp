#include "sim/simulation.h"

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"
#include "control/brakes.h"
#include "control/gang_timers.h"
#include "dialect/core/fields.h"
#include "dialect/jobset/validation.h"
#include "dialect/kueue/config.h"
#include "dialect/kueue/names.h"
#include "sim/autoscaler/provisioner.h"
#include "sim/checkpoints.h"
#include "sim/claim_controller.h"
#include "sim/daemon_sets.h"
#include "sim/disruption_controller.h"
#include "sim/loader.h"
#include "sim/node_lifecycle.h"
#include "sim/operated_jobs.h"
#include "sim/operators.h"
#include "sim/pod_admitter.h"
#include "sim/trainer.h"
#include "sim/volume_controller.h"

namespace muster::sim {
namespace {

control::Options forSimulation(control::Options options, const Scenario& scenario) {
  constexpr size_t kMostBindsInMemory = 1 << 16;
  options.stopwatch = steadyNanoseconds;
  options.mostBindsUnderWay = kMostBindsInMemory;
  // Those share their memory with the store's.
  options.mostObjectsUnpacked = 1 << 13;
  options.maxEvicted = options.maxEvicted.value_or(control::kNoEvictionLimit);
  options.allPastAttempts = true;
  options.addsTolerations = addsTolerationsIn(scenario);
  return options;
}

}  // namespace

Simulation::Simulation(Scenario scenario, control::Options options)
    : scenario_(std::move(scenario)),
      options_(forSimulation(options, scenario_)),
      controller_(options_),
      store_([this] { return cluster_.now(); }, [this](StoredObject& object) { deliver(object); }),
      webhook_(store_, options),
      cluster_(controller_, store_, webhook_, origin()),
      workloads_(scenario_,
                 scenario_.claimsPendingPods ? std::move(options.schedulerNames) : std::vector<std::string>(), cluster_,
                 store_) {
  standIns_.push_back(std::make_unique<DisruptionController>(cluster_, store_));
  standIns_.push_back(std::make_unique<VolumeController>(store_, controller_));
  standIns_.push_back(std::make_unique<ClaimController>(cluster_, store_));
  standIns_.push_back(std::make_unique<Operators>(cluster_, store_, options_, scenario_.operated));
  if (!scenario_.operated.empty())
    standIns_.push_back(std::make_unique<OperatedJobs>(scenario_.operated, cluster_, store_, workloads_));
  standIns_.push_back(std::make_unique<Trainer>(cluster_, store_, webhook_));
  if (!scenario_.daemonSets.empty())
    standIns_.push_back(std::make_unique<DaemonSets>(scenario_.daemonSets, cluster_, workloads_));
  if (scenario_.limitsPods || options_.addsTolerations) {
    auto admitter = std::make_unique<PodAdmitter>(scenario_, options_.addsTolerations, store_);
    cluster_.askFirst(*admitter);
    standIns_.push_back(std::move(admitter));
  }
  if (scenario_.obeysTaints && std::ranges::any_of(scenario_.nodes, NodeLifecycle::concerns, &NodePlan::node)) {
    auto lifecycle = std::make_unique<NodeLifecycle>(cluster_, workloads_, !scenario_.ofCluster);
    lifecycle_ = lifecycle.get();
    standIns_.push_back(std::move(lifecycle));
  }
  standIns_.push_back(std::make_unique<Checkpoints>(cluster_));
  for (const auto& standIn : standIns_) cluster_.tell(*standIn);
  planArrivals();
  for (const PodPlan& plan : scenario_.pods) namespaces_.insert(plan.pod.namespaceName);
  for (const ObjectPlan& plan : scenario_.objects) {
    const manifest::Value& metadata = plan.object["metadata"];
    namespaces_.emplace(metadata["namespace"].text("default"));
    for (const manifest::Value& owner : metadata["ownerReferences"].items()) {
      if (owner["uid"].text().empty()) continue;
      store_.expectUid(objectKey(owner["kind"].text(), metadata["namespace"].text(), owner["name"].text()),
                       owner["uid"].text());
    }
    if (provisioner_ || plan.kind == nullptr || plan.kind->name != "AdmissionCheck") continue;
    if (scenario_.provisionAfter == kNever) continue;
    provisioner_ = std::make_unique<Provisioner>(Provisioner::Options{.delay = scenario_.provisionAfter});
    cluster_.tell(*provisioner_);
  }
  introduceCluster();
  remarkOnSuspended();
}

Simulation::~Simulation() = default;

// A simulated cluster has every kind, and the input need not give its namespaces.
void Simulation::introduceCluster() {
  for (const control::Kind& kind : control::kinds()) controller_.setServed(kind, true);
  for (const Symbol& name : namespaces_) {
    manifest::Value object;
    object.at("metadata").at("name") = name.view();
    controller_.apply(control::kindFor(control::Role::Namespace), object);
  }
}

void Simulation::planArrivals() {
  const auto plan = [&](Arrival::What what, const auto& plans) {
    for (size_t index = 0; index < plans.size(); ++index) arrivals_.push_back({plans[index].arrival, what, index});
  };
  plan(Arrival::What::Object, scenario_.objects);
  for (Arrival& arrival : arrivals_) {
    const control::Kind* kind = scenario_.objects[arrival.index].kind;
    if (kind != nullptr && (kind->name == "LocalQueue" || kind->name == "Namespace"))
      arrival.what = Arrival::What::Setting;
  }
  plan(Arrival::What::Node, scenario_.nodes);
  plan(Arrival::What::Pod, scenario_.pods);
  plan(Arrival::What::Workload, workloads_.coming());
  std::ranges::sort(arrivals_);
}

// A fault in an object is the user's to hear of, even if the run ends before it arrives.
void Simulation::checkLatecomers() {
  std::optional<control::Controller> checker;
  for (const Arrival& arrival : std::span(arrivals_).subspan(arrived_)) {
    if (arrival.what != Arrival::What::Object && arrival.what != Arrival::What::Setting) continue;
    const ObjectPlan& plan = scenario_.objects[arrival.index];
    if (!plan.file.empty())
      applyObject(checker ? *checker : checker.emplace(control::Options()), plan.kind, plan.object, &plan);
  }
}

void Simulation::remarkOnSuspended() {
  std::vector<std::string> titles;
  for (const ObjectPlan& plan : scenario_.objects) {
    if (plan.kind == nullptr || plan.file.empty()) continue;
    const manifest::Value& metadata = plan.object["metadata"];
    // Any job without a label may wait there.
    if (plan.kind->name == "LocalQueue" && metadata["name"].text() == dialect::kueue::kDefaultQueue) return;
    if ((plan.kind->name == "Job" || plan.kind->name == "JobSet") && plan.object["spec"]["suspend"].boolean() &&
        metadata["ownerReferences"].isNull() && metadata["annotations"][control::kSuspendedAnnotation].isNull() &&
        !webhook_.mayConcern(metadata["namespace"].text(), metadata)) {
      titles.push_back(titleOf(plan.kind->name, metadata["namespace"].text(), metadata["name"].text()));
    }
  }
  if (!titles.empty()) scenario_.remarks.push_back("note: makes no pods while spec.suspend is true: " + someOf(titles));
}

void Simulation::applyObject(control::Controller& controller, const control::Kind* kind, const manifest::Value& object,
                             const ObjectPlan* source) {
  try {
    if (kind == nullptr) return controller.setOwner(object, origin() + source->arrival);
    controller.apply(*kind, object, cluster_.now());
    if (provisioner_ && &controller == &controller_ && kind->role == control::Role::Provisioning)
      provisioner_->apply(object);
  } catch (const InputError& error) {
    if (source != nullptr && !source->file.empty())
      throw InputError(error.what(), error.line() > 0 ? error.line() : source->object.line()).inFile(source->file);
    const manifest::Value& metadata = object["metadata"];
    const std::string remark = fmt::format(
        "warning: {}: {}", titleOf(object["kind"].text(), metadata["namespace"].text(), metadata["name"].text()),
        error.what());
    if (std::ranges::count(scenario_.remarks, remark) == 0) scenario_.remarks.push_back(remark);
  }
}

void Simulation::deliver(StoredObject& object) {
  const control::Kind& kind = *object.kind;
  if (&kind == &control::serviceKind()) return;
  if (object.gone) {
    tellStandIns(object);
    if (kind.name == "ResourceSlice") cluster_.setSlice(object.name, {});
    if (provisioner_) provisioner_->remove(kind.name, object.namespaceName.view(), object.name);
    return controller_.remove(kind, object.namespaceName.view(), object.name);
  }
  const auto source = sources_.find(&object);
  applyObject(controller_, &kind, object.value(), source != sources_.end() ? source->second : nullptr);
  tellStandIns(object);
  workloads_.observe(object);
  if (kind.name == "ResourceSlice") cluster_.setSlice(object.name, object.value());
}

void Simulation::tellStandIns(StoredObject& object) {
  for (const auto& standIn : standIns_) {
    try {
      standIn->observe(object);
    } catch (const InputError&) {
      // The user has heard of the malformed object from muster's own reading of it.
      continue;
    }
  }
}

void Simulation::arrive(ObjectPlan& plan) {
  const manifest::Value& metadata = plan.object["metadata"];
  if (plan.kind == nullptr) {
    unlistedOwners_[objectKey(plan.object["kind"].text(), metadata["namespace"].text(), metadata["name"].text())] =
        &plan;
    for (const auto& standIn : standIns_) standIn->observeUnlisted(plan.object);
    return applyObject(controller_, nullptr, plan.object, &plan);
  }
  const StoredObject* earlier = store_.find(*plan.kind, metadata["namespace"].text(), metadata["name"].text());
  // What a cluster printed has been through its webhooks.
  const bool isNew =
      earlier == nullptr && !plan.file.empty() && metadata["uid"].isNull() && plan.object["status"].members().empty();
  try {
    if (earlier != nullptr && earlier->applied() != nullptr && plan.kind->name == "JobSet")
      dialect::jobset::validateChange(*earlier->applied(), plan.object);
  } catch (const InputError& error) {
    return scenario_.remarks.push_back(fmt::format("warning: {}:{}: a cluster refuses this change to JobSet {}: {}",
                                                   plan.file, error.line(), earlier->name, error.what()));
  }
  const bool concerned =
      plan.kind->role == control::Role::Owner && webhook_.mayConcern(metadata["namespace"].text(), metadata);
  const manifest::Value before = earlier != nullptr && concerned ? earlier->value() : manifest::Value();
  StoredObject& object = store_.apply(*plan.kind, plan.object);
  if (!plan.file.empty()) sources_[&object] = &plan;
  try {
    if (isNew && concerned) webhook_.intercept(object.edit());
    if (!before.isNull()) webhook_.interceptChange(object.edit(), before);
    workloads_.claim(object);
  } catch (const InputError& error) {
    throw error.inFile(plan.file);
  }
  store_.commit(object);
}

void Simulation::arrive(const Arrival& arrival) {
  switch (arrival.what) {
    case Arrival::What::Node: {
      NodePlan plan = std::move(scenario_.nodes[arrival.index]);
      if (plan.drainAfter && plan.node.cordoned) plan.node.drainBy = origin() + *plan.drainAfter;
      return cluster_.setNode(plan.node, plan.failsPodsAfter);
    }
    case Arrival::What::Setting:
    case Arrival::What::Object:
      return arrive(scenario_.objects[arrival.index]);
    case Arrival::What::Pod:
      return workloads_.arrive(std::move(scenario_.pods[arrival.index]));
    case Arrival::What::Workload:
      return workloads_.arrive(arrival.index);
  }
}

void Simulation::answer(const control::OwnerRequest& request) {
  const auto found =
      unlistedOwners_.find(objectKey(request.kind.view(), request.namespaceName.view(), request.name.view()));
  if (found != unlistedOwners_.end()) applyObject(controller_, nullptr, found->second->object, found->second);
  if (controller_.awaitsOwner(request)) controller_.ownerUnreadable(request);
}

Time Simulation::nextWake() const {
  Time next = workloads_.nextWake();
  for (const auto& standIn : standIns_) next = std::min(next, standIn->nextWake());
  return next;
}

void Simulation::settle() {
  do {
    workloads_.settle();
    for (const auto& standIn : standIns_) standIn->settle();
  } while (nextWake() <= cluster_.now() || cluster_.hasChanged());
}

void Simulation::report(const control::Problem& problem) {
  const control::ObjectRef& ref = problem.object;
  const auto source = sources_.find(store_.find(*ref.kind, ref.namespaceName.view(), ref.name));
  const std::string where =
      source == sources_.end() ? "" : fmt::format("{}:{}: ", source->second->file, source->second->object.line());
  scenario_.remarks.push_back(fmt::format(
      "warning: {}{}: {}", where, titleOf(ref.kind->name, ref.namespaceName.view(), ref.name), problem.message));
}

bool Simulation::deleteForTaints() {
  if (lifecycle_ == nullptr || !lifecycle_->deleteDuePods()) return false;
  settle();
  return true;
}

void Simulation::runInstant() {
  const Time now = cluster_.now();
  while (arrived_ < arrivals_.size() && arrivals_[arrived_].at <= elapsed()) arrive(arrivals_[arrived_++]);
  if (arrived_ == arrivals_.size()) {
    scenario_.pods = std::vector<PodPlan>();
    scenario_.nodes = std::vector<NodePlan>();
  }
  settle();
  // Rounds that end or start nothing cannot go on for long, unless the controller is at fault.
  constexpr int kMostFruitlessRounds = 10'000;
  for (int fruitless = 0; fruitless <= kMostFruitlessRounds;) {
    const size_t pods = cluster_.pods().size();
    // The engine decides only once the other controllers have made all that follows from this instant.
    if (!provision() && !carryOut(controller_.reconcile(now))) {
      control::Step step = controller_.step(now);
      if (checking_) controller_.checkInvariants();
      carryOut(std::move(step));
      if (std::min(controller_.nextStep(), provisioner_ ? provisioner_->nextStep() : kNever) > now &&
          !deleteForTaints())
        return cluster_.countClaimedGpus();
    }
    fruitless = cluster_.pods().size() > pods ? 0 : fruitless + 1;
  }
  fail("the scheduler does not come to rest at {}", formatDuration(elapsed()));
}

// Without an end, the controller's routine alone does not keep the run going.
Time Simulation::nextInstant(Duration until) {
  if (!begun_) return origin();
  const Time arrival = arrived_ < arrivals_.size() ? origin() + arrivals_[arrived_].at : kNever;
  const Time next = std::min({arrival, cluster_.nextEnd(), nextWake(), provisioner_ ? provisioner_->nextStep() : kNever,
                              lifecycle_ != nullptr ? lifecycle_->nextDeletion() : kNever});
  if (next == kNever && until == kNever && (controller_.idle() || requeuesForEver())) return kNever;
  return std::min(next, controller_.nextStep());
}

void Simulation::moveClockTo(Time time) {
  const double seconds = toSeconds(time - cluster_.now());
  totals_.length = time - origin();
  totals_.gpus.add(cluster_.ledger().gpus(), seconds);
  totals_.tpus.add(cluster_.ledger().tpus(), seconds);
  cluster_.advanceTo(time);
}

void Simulation::DeviceTime::add(const GpuLedger::Count& count, double seconds) {
  offered += seconds * static_cast<double>(count.capacity);
  allocated += seconds * static_cast<double>(count.allocated);
}

bool Simulation::requeuesForEver() const {
  if (neverReady_ == nullptr) return false;
  static const dialect::kueue::Config kDefaults;
  const auto& policy = (options_.kueue ? *options_.kueue : kDefaults).waitForPodsReady;
  const manifest::Value& workload = neverReady_->value();
  return policy && !policy->backoffLimitCount && dialect::isTrue(workload, "Admitted") &&
         !dialect::isTrue(workload, "PodsReady");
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
  if (!busy && cluster_.nextEnd() == kNever && nextWake() == kNever) ++idleInstants_;
  return busyInstants_ > kMostBusyInstants || idleInstants_ > kMostIdleInstants;
}

void Simulation::run(Duration until, const std::function<bool()>& done) {
  const Time end = until == kNever ? kNever - 1 : origin() + until;
  for (Time next = nextInstant(until); next <= end; next = nextInstant(until)) {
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
  checkLatecomers();
  if (!sampling_) return;
  takeSample(kNever);
  samples_.back().at = length();
  while (samples_.size() > 1 && samples_.end()[-2].at >= length()) samples_.erase(samples_.end() - 2);
}

void Simulation::forgetFuture() {
  arrivals_.resize(arrived_);
  cluster_.forgetRunTimes();
  cluster_.takeLimitsAsRunTimes();
}

void Simulation::restartController(const std::vector<model::Node>& nodes) {
  manifest::Value saved = manifest::Value::object();
  controller_.brakes().saveTo(saved);
  controller_.gangTimers().saveTo(saved);
  controller_ = control::Controller(options_);
  introduceCluster();
  controller_.brakes().restore(saved);
  controller_.gangTimers().restore(saved);
  for (const model::Node& node : nodes) controller_.setNode(node);
  for (const StoredObject& object : store_.objects()) {
    if (!object.gone && object.kind != &control::serviceKind())
      controller_.apply(*object.kind, object.value(), cluster_.now());
  }
  for (const SimPod& pod : cluster_.pods()) {
    if (!pod.gone && pod.object == nullptr) controller_.setPod(pod.pod.whole());
  }
  runInstant();
}

// The state holds until `next`. It is kept if it spans a multiple of the interval, which grows with the run.
void Simulation::takeSample(Time next) {
  constexpr size_t kMostSamples = 1000;
  const auto spansTick = [&](Duration from, Duration to) {
    return sampleInterval_ == 0 || (from + sampleInterval_ - 1) / sampleInterval_ * sampleInterval_ < to;
  };
  if (!spansTick(elapsed(), next - origin())) return;
  samples_.push_back({.at = elapsed(),
                      .gpus = static_cast<double>(cluster_.ledger().gpus().capacity) / model::kWholeDevice,
                      .gpusAllocated = static_cast<double>(cluster_.ledger().gpus().allocated) / model::kWholeDevice,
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
