#include "stage.h"

#include "base/error.h"
#include "dialect/core/fields.h"
#include "dialect/kueue/config.h"
#include "manifest/json.h"
#include "manifest/yaml.h"

namespace muster::test {
namespace {

using control::WriteOutcome;
using manifest::Value;

const control::Kind& kindOfObject(const Value& object) {
  return *control::findKind(object["apiVersion"].text(), object["kind"].text());
}

std::string wordsOfWrite(const control::Write& write) {
  if (const auto* create = std::get_if<control::Create>(&write.action))
    return fmt::format("create {}", create->object.kind->name);
  if (const auto* removal = std::get_if<control::Delete>(&write.action))
    return fmt::format("delete {}", removal->object.kind->name);
  const auto& patch = std::get<control::Patch>(write.action);
  return fmt::format("{} {}", patch.status ? "status" : "patch", patch.object.kind->name);
}

}  // namespace

Stage::Stage(const std::string& config) {
  if (!config.empty()) {
    options_.kueue =
        std::make_shared<const dialect::kueue::Config>(dialect::kueue::parseConfig(configurationText(config)));
  }
  restart();
}

void Stage::restart() {
  controller = std::make_unique<control::Controller>(options_);
  controller->keepReports();
  for (const control::Kind& kind : control::kinds())
    controller->setServed(kind, servesWorkloads || kind.name != "Workload");
  // JobSets stay as they are written.
  peers.jobSet = true;
  controller->setPeers(peers);
  for (const auto& [key, object] : objects_) {
    try {
      controller->apply(kindOfObject(object), object, now);
    } catch (const InputError& error) {
      problems.emplace_back(error.what());
    }
  }
}

Stage::Key Stage::keyOf(const std::string& kind, const std::string& name) const {
  for (const auto& [key, object] : objects_) {
    const auto owners = object["metadata"]["ownerReferences"].items();
    if (kind == "Workload" && key.first == kind && !owners.empty() && owners[0]["name"].text() == name) return key;
  }
  return {kind, name};
}

const Value& Stage::get(const std::string& kind, const std::string& name) const {
  static const Value kMissing;
  const auto found = objects_.find(keyOf(kind, name));
  return found == objects_.end() ? kMissing : found->second;
}

std::vector<const Value*> Stage::all(const std::string& kind) const {
  std::vector<const Value*> found;
  for (const auto& [key, object] : objects_) {
    if (key.first == kind) found.push_back(&object);
  }
  return found;
}

void Stage::store(Value object) {
  const Key key(object["kind"].text(), object["metadata"]["name"].text());
  const Value before = objects_[key];
  Value& metadata = object.at("metadata");
  metadata.at("resourceVersion") = std::to_string(++version_);
  metadata.at("uid") = before["metadata"]["uid"].text(fmt::format("uid-{}", version_));
  metadata.at("creationTimestamp") = before["metadata"]["creationTimestamp"].text(formatTimestamp(now));
  metadata.at("generation") = before["metadata"]["generation"].integer() + (before["spec"] == object["spec"] ? 0 : 1);
  if (!metadata["deletionTimestamp"].isNull() && metadata["finalizers"].items().empty()) return erase(key);
  objects_[key] = object;
  try {
    controller->apply(kindOfObject(object), object, now);
  } catch (const InputError& error) {
    problems.emplace_back(error.what());
  }
}

void Stage::erase(const Key& key) {
  Value object = objects_.at(key);
  if (object["metadata"]["deletionTimestamp"].isNull() && !object["metadata"]["finalizers"].items().empty()) {
    object.at("metadata").at("deletionTimestamp") = formatTimestamp(now);
    return store(std::move(object));
  }
  objects_.erase(key);
  const control::Kind& kind = kindOfObject(object);
  controller->remove(kind, kind.namespaced ? "default" : "", key.second);
}

void Stage::apply(const std::string& yaml) {
  manifest::forEachYamlObject(yaml, [&](Value object) { store(std::move(object)); });
  run();
}

void Stage::patch(const std::string& kind, const std::string& name, const std::string& yaml) {
  Value object = objects_.at(keyOf(kind, name));
  manifest::applyMergePatch(object, manifest::parseYaml(yaml));
  store(std::move(object));
  run();
}

void Stage::remove(const std::string& kind, const std::string& name) {
  const Key dependent = keyOf("Workload", name);
  erase(keyOf(kind, name));
  // As the garbage collector does.
  if (kind == "Job" && objects_.contains(dependent)) erase(dependent);
  run();
}

void Stage::finish(const std::string& job) {
  patch("Job", job, "status: {active: 0, ready: 0, conditions: [{type: Complete, status: 'True', message: All done}]}");
}

void Stage::wait(Duration time) {
  const Time end = now + time;
  for (run(); now < end; run())
    now = std::clamp(std::min(controller->nextStep(), controller->nextReport()), now + 1, end);
}

void Stage::run() {
  for (int round = 0; round < 1000; ++round) {
    control::Step step = controller->step(now);
    for (const control::Problem& problem : step.problems) problems.push_back(problem.message);
    std::erase_if(step.writes,
                  [](const control::Write& write) { return std::holds_alternative<control::Nominate>(write.action); });
    if (crashes && !step.writes.empty()) {
      carryOut(step.writes[*crashes % step.writes.size()]);
      restart();
    } else {
      for (const control::Write& write : step.writes)
        controller->settle(write.id, carryOut(write), "the server says no");
    }
    const bool others = runJobs() || sendReports();
    if (!others && step.writes.empty() && controller->nextStep() > now) return;
  }
  fail("the controller never comes to rest; its last write is {}", writes.empty() ? "none" : writes.back());
}

bool Stage::runJobs() {
  bool changed = false;
  for (const Value* known : all("Job")) {
    Value job = *known;
    const bool suspended = job["spec"]["suspend"].boolean();
    if (!job["status"]["conditions"].isNull() || (suspended && (podsLinger || job["status"].isNull()))) continue;
    const int64_t pods = suspended ? 0 : job["spec"]["parallelism"].integer(1) - job["status"]["succeeded"].integer();
    job.at("status").at("active") = pods;
    job.at("status").at("ready") = podsBecomeReady ? pods : 0;
    if (!suspended && job["status"]["startTime"].isNull()) job.at("status").at("startTime") = formatTimestamp(now);
    if (job == *known) continue;
    changed = true;
    store(std::move(job));
  }
  return changed;
}

bool Stage::sendReports() {
  bool any = false;
  while (controller->nextReport() <= now) {
    for (const control::Report& report : controller->takeReports(now, 100)) {
      if (const auto* event = std::get_if<control::Event>(&report)) events.push_back(event->reason);
      if (const auto* status = std::get_if<control::PatchStatus>(&report)) {
        any = true;
        ++reports;
        applyPatch(status->object, status->patch, status->subresource);
      }
    }
  }
  return any;
}

WriteOutcome Stage::carryOut(const control::Write& write) {
  writes.push_back(wordsOfWrite(write));
  if (!refuses.empty() && writes.back().contains(refuses)) return WriteOutcome::Refused;
  WriteOutcome outcome = WriteOutcome::Done;
  if (const auto* create = std::get_if<control::Create>(&write.action)) {
    if (objects_.contains({std::string(create->object.kind->name), create->object.name})) return WriteOutcome::Obsolete;
    store(create->body);
  } else if (const auto* removal = std::get_if<control::Delete>(&write.action)) {
    erase({std::string(removal->object.kind->name), removal->object.name});
  } else {
    const auto& change = std::get<control::Patch>(write.action);
    outcome = applyPatch(change.object, change.patch, change.status);
  }
  if (afterWrite) afterWrite();
  return outcome;
}

WriteOutcome Stage::applyPatch(const control::ObjectRef& ref, const Value& patch, bool status) {
  const auto found = objects_.find({std::string(ref.kind->name), ref.name});
  if (found == objects_.end()) return WriteOutcome::Obsolete;
  const Value& before = found->second;
  const Value& version = patch["metadata"]["resourceVersion"];
  if (!version.isNull() && version != before["metadata"]["resourceVersion"]) return WriteOutcome::Obsolete;
  Value after = before;
  manifest::applyMergePatch(after, patch);
  EXPECT_TRUE(status ? after["spec"] == before["spec"] : after["status"] == before["status"])
      << manifest::toJson(patch);
  const bool frozen = !before["spec"]["suspend"].boolean() || !before["status"]["startTime"].isNull();
  if (ref.kind->name == "Job" && frozen && after["spec"]["template"] != before["spec"]["template"]) {
    ADD_FAILURE() << "a Job's template is immutable now: " << manifest::toJson(patch);
    return WriteOutcome::Refused;
  }
  store(std::move(after));
  return WriteOutcome::Done;
}

std::string Stage::condition(const std::string& job, const std::string& type) const {
  const Value& found = dialect::findCondition(workload(job)["status"]["conditions"], type);
  return found.isNull() ? "" : fmt::format("{}/{}", found["status"].text(), found["reason"].text());
}

std::string Stage::why(const std::string& name, const std::string& kind) {
  return controller->explainWaiting(kindOfObject(get(kind, name)), "default", name).message;
}

std::string Stage::running() const {
  std::string names;
  for (const Value* job : all("Job")) {
    if ((*job)["spec"]["suspend"].boolean() || !(*job)["status"]["conditions"].isNull()) continue;
    names += fmt::format("{}{}", names.empty() ? "" : " ", (*job)["metadata"]["name"].text());
  }
  return names;
}

std::string gatedPod(const std::string& name, int groupOf) {
  return fmt::format(
      "---\n{{apiVersion: v1, kind: Pod, metadata: {{name: {}, labels: {{kueue.x-k8s.io/queue-name: team, "
      "kueue.x-k8s.io/managed: 'true', {}}}, annotations: {{kueue.x-k8s.io/pod-group-total-count: '{}'}}}}, spec: "
      "{{schedulingGates: [{{name: kueue.x-k8s.io/admission}}], containers: [{{name: main, resources: {{requests: "
      "{{cpu: 1}}}}}}]}}}}\n",
      name, groupOf > 0 ? "kueue.x-k8s.io/pod-group-name: crew" : "", groupOf);
}

std::string ungatedPods(const Stage& stage) {
  std::string names;
  for (const Value* pod : stage.all("Pod")) {
    if ((*pod)["spec"]["schedulingGates"].isNull()) names += (*pod)["metadata"]["name"].text();
  }
  return names;
}

std::string bareWorkload(const std::string& name, int pods) {
  return kueueObjectText("Workload", name,
                         fmt::format("spec: {{queueName: team, podSets: [{{name: main, count: {}, template: {}}}]}}",
                                     pods, QueuedJobText().podTemplate()));
}

}  // namespace muster::test
