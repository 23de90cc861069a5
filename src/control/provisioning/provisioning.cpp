#include "control/provisioning/provisioning.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "base/deadlines.h"
#include "base/error.h"
#include "control/outbox.h"
#include "dialect/core/fields.h"
#include "dialect/kueue/names.h"
#include "dialect/kueue/workload_status.h"
#include "dialect/provisioning/request.h"

namespace muster::control {
namespace {

using manifest::Value;
namespace kueue = dialect::kueue;
namespace provisioning = dialect::provisioning;

// This remembers nothing that the cluster does not hold: each look at an object works out its next write afresh.
class Provisioning : public Reconciler {
 public:
  Provisioning(Outbox& outbox, const Peers& peers, std::function<bool(const Kind&)> serves)
      : outbox_(outbox), peers_(peers), serves_(std::move(serves)) {}

  void observe(const ObjectRef& ref, const Value& object, Time /*arrival*/) override {
    if (ref.kind == workloadKind_) return observeWorkload(ref, object);
    if (!concernsUs(ref)) return;
    forget(ref);
    KnownObject& stored = objects_[keyOf(ref)] = {ref, object};
    if (ref.kind == configKind_) {
      try {
        stored.config = provisioning::decodeConfig(object);
      } catch (const InputError& error) {
        stored.problem = error.what();
        throw;
      }
    } else if (ref.kind == checkKind_) {
      due_.insert(keyOf(ref));
    } else if (ref.kind->namespaced && object["metadata"]["labels"][kueue::kManagedLabel] == "true") {
      const dialect::OwnerReference owner = dialect::decodeController(object["metadata"]);
      const Kind* kind = findKind(owner.apiVersion.view(), owner.kind.view());
      if (kind != workloadKind_ && kind != requestKind_) return;
      stored.owner = {kind->name, ref.namespaceName, owner.name.str()};
      stored.ownerUid = owner.uid.str();
      children_[*stored.owner].insert(keyOf(ref));
      touchOwnerOf(stored);
    }
  }

  void forget(const ObjectRef& ref) override {
    if (ref.kind != workloadKind_ && !concernsUs(ref)) return;
    const ObjectName key = keyOf(ref);
    settingsChanged_ |= !ref.kind->namespaced;
    holding_.erase(key);
    if (const auto waiter = blocked_.extract(key)) due_.insert(waiter.mapped());
    const auto gone = objects_.extract(key);
    if (!gone || !gone.mapped().owner) return;
    const auto siblings = children_.find(*gone.mapped().owner);
    siblings->second.erase(key);
    if (siblings->second.empty()) children_.erase(siblings);
    touchOwnerOf(gone.mapped());
  }

  void peersChanged() override { settingsChanged_ = true; }

  void prepare(Time now) override {
    now_ = now;
    if (settingsChanged_) {
      settingsChanged_ = false;
      due_.insert(holding_.begin(), holding_.end());
      for (auto it = objects_.lower_bound({checkKind_->name, {}, ""});
           it != objects_.end() && it->second.ref.kind == checkKind_; ++it) {
        due_.insert(it->first);
      }
    }
    while (timers_.next() <= now) writing_.erase(*due_.insert(timers_.takeNext()).first);
    for (const ObjectName& key : std::exchange(due_, {})) {
      if (!peers_.kueue && !writing_.contains(key)) look(key);
    }
  }

  Time nextStep() const override { return settingsChanged_ || !due_.empty() ? 0 : timers_.next(); }

 private:
  // This is a kind, a namespace and a name.
  using ObjectName = std::tuple<std::string_view, Symbol, std::string>;
  struct KnownObject {
    ObjectRef ref;
    // This is null for a Workload that holds no quota, or has no checks.
    Value object;
    // Only a request or a template that Kueue or muster made has an owner.
    std::optional<ObjectName> owner;
    std::string ownerUid;
    std::optional<provisioning::Config> config;
    std::string problem;
  };
  // This says why the server refused an object's latest writes.
  struct Trouble {
    int count = 0;
    std::string message;
  };

  static ObjectName keyOf(const ObjectRef& ref) {
    return {ref.kind->name, ref.kind->namespaced ? ref.namespaceName : Symbol(), ref.name};
  }

  bool concernsUs(const ObjectRef& ref) const {
    return ref.kind->role == Role::Provisioning || ref.kind == checkKind_ || ref.kind == configKind_ ||
           ref.kind == flavorKind_;
  }

  const KnownObject* find(const Kind* kind, std::string_view name, const Symbol& namespaceName = {}) const {
    const auto found = objects_.find({kind->name, namespaceName, std::string(name)});
    return found != objects_.end() ? &found->second : nullptr;
  }

  void touchOwnerOf(const KnownObject& stored) {
    if (std::get<0>(*stored.owner) == workloadKind_->name) due_.insert(*stored.owner);
  }

  void observeWorkload(const ObjectRef& ref, const Value& object) {
    const ObjectName key = keyOf(ref);
    // One that cannot be read stays unknown, and so keeps its requests.
    forget(ref);
    const bool holds = kueue::holdsQuota(object) && !dialect::isTrue(object, kueue::kEvicted) &&
                       !dialect::isTrue(object, kueue::kFinished);
    const bool matters = holds && (!object["status"]["admissionChecks"].items().empty() || children_.contains(key));
    if (holds && !matters) return;
    objects_[key] = {ref, matters ? object : Value()};
    if (matters) holding_.insert(key);
    if (matters || children_.contains(key)) due_.insert(key);
  }

  void look(const ObjectName& key) {
    const auto found = objects_.find(key);
    try {
      if (found != objects_.end() && found->second.ref.kind == checkKind_) markCheck(found->second);
      if (found != objects_.end() && found->second.ref.kind == workloadKind_) advance(found->second);
    } catch (const InputError& error) {
      KnownObject& stored = found->second;
      if (stored.problem != error.what()) outbox_.problem(stored.ref, error.what());
      stored.problem = error.what();
    }
    if (!writing_.contains(key)) troubles_.erase(key);
  }

  // The subject waits for the outcome. After a refusal, it waits longer each time.
  void send(const KnownObject& subject, decltype(Write::action) action, const std::string& creation = "") {
    const ObjectName key = keyOf(subject.ref);
    writing_.insert(key);
    outbox_.send(std::move(action),
                 [this, key, ref = subject.ref, creation](WriteOutcome outcome, std::string_view detail) {
                   Trouble& trouble = troubles_[key];
                   if (!creation.empty())
                     trouble.message =
                         outcome == WriteOutcome::Refused ? fmt::format("Error creating {}: {}", creation, detail) : "";
                   if (!creation.empty() && outcome == WriteOutcome::Refused)
                     outbox_.event({ref, /*warning=*/true, "FailedCreate", trouble.message});
                   if (outcome == WriteOutcome::Done && creation.starts_with(provisioning::kRequestKind)) {
                     outbox_.event({ref, /*warning=*/false, "ProvisioningRequestCreated", "Created " + creation});
                   }
                   // The first conflicts are races with the Workload's other writers.
                   constexpr int kRaces = 3;
                   if (outcome != WriteOutcome::Done)
                     trouble.count = std::max(trouble.count + 1, outcome == WriteOutcome::Refused ? kRaces : 0);
                   if (outcome == WriteOutcome::Done || trouble.count < kRaces) {
                     writing_.erase(key);
                     due_.insert(key);
                   } else {
                     timers_.add(now_ + (kSecond << std::min(trouble.count - kRaces, 6)), key);
                   }
                 });
  }

  void patchStatus(const KnownObject& subject, std::string_view field, const Value& value) {
    Value patch;
    patch.at("status").at(field) = value;
    const Value& version = subject.object["metadata"]["resourceVersion"];
    if (!version.isNull()) patch.at("metadata").add("resourceVersion", version);
    send(subject, Patch{.object = subject.ref, .patch = std::move(patch), .status = true});
  }

  static bool isOurs(const KnownObject* check) {
    return check != nullptr && check->object["spec"]["controllerName"] == provisioning::kControllerName;
  }

  // Returns null if the check is not active, and then `why` says so.
  const provisioning::Config* configOf(const KnownObject& check, kueue::Cause& why) const {
    const Value& parameters = check.object["spec"]["parameters"];
    const std::string name = fmt::format("{} \"{}\"", provisioning::kConfigKind, parameters["name"].text());
    const KnownObject* config = find(configKind_, parameters["name"].text());
    if (parameters["apiGroup"] != kueue::kApiGroup || parameters["kind"] != provisioning::kConfigKind) {
      why = {"BadParametersRef",
             fmt::format("spec.parameters must name a {} of {}", provisioning::kConfigKind, kueue::kApiGroup)};
    } else if (config == nullptr) {
      why = {"BadParametersRef", name + " not found"};
    } else if (!config->config) {
      why = {"BadParametersRef", fmt::format("{} is invalid: {}", name, config->problem)};
    } else if (!serves_(*requestKind_)) {
      why = {"NoProvisioningRequests",
             "The cluster has no CRD provisioningrequests.autoscaling.x-k8s.io, which comes with its autoscaler"};
    } else {
      why = {"Active", "The admission check is active"};
      return &*config->config;
    }
    return nullptr;
  }

  void markCheck(const KnownObject& check) {
    if (!isOurs(&check)) return;
    kueue::Cause cause;
    const bool active = configOf(check, cause) != nullptr;
    Value marked = check.object;
    kueue::setCondition(marked, "Active", active, cause, now_);
    if (marked != check.object) patchStatus(check, "conditions", marked["status"]["conditions"]);
  }

  std::vector<const KnownObject*> childrenOf(const KnownObject& owner) const {
    std::vector<const KnownObject*> children;
    const auto keys = children_.find(keyOf(owner.ref));
    if (keys == children_.end()) return children;
    for (const ObjectName& key : keys->second) {
      const KnownObject& child = objects_.at(key);
      if (child.ownerUid == owner.ref.uid && child.object["metadata"]["deletionTimestamp"].isNull())
        children.push_back(&child);
    }
    return children;
  }

  bool isChild(const KnownObject* object, const KnownObject& owner) const {
    return std::ranges::count(childrenOf(owner), object) > 0;
  }

  // One look at a Workload finds these.
  struct Findings {
    std::set<const KnownObject*> wanted;
    // These are the first write that a check needs, and what that creates.
    std::optional<decltype(Write::action)> write;
    std::string creation;

    void need(decltype(Write::action) action, std::string created = "") {
      if (write) return;
      write = std::move(action);
      creation = std::move(created);
    }
  };

  void advance(const KnownObject& workload) {
    Findings findings;
    const Value& before = workload.object["status"]["admissionChecks"];
    Value checks = before;
    for (size_t i = 0; i < before.items().size(); ++i) {
      const KnownObject* definition = find(checkKind_, before.items()[i]["name"].text());
      if (isOurs(definition)) answer(workload, *definition, checks.editItems()[i], findings);
    }
    if (checks != before) return patchStatus(workload, "admissionChecks", checks);
    // Deleting a request can cost a running job its nodes, so no change of settings may do that.
    if (workload.object.isNull() || !dialect::isTrue(workload.object, kueue::kAdmitted)) {
      for (const KnownObject* child : childrenOf(workload)) {
        if (findings.wanted.contains(child)) continue;
        for (const KnownObject* podTemplate : childrenOf(*child)) outbox_.send(Delete{podTemplate->ref});
        return send(workload, Delete{child->ref});
      }
    }
    if (findings.write) send(workload, std::move(*findings.write), findings.creation);
  }

  void answer(const KnownObject& workload, const KnownObject& definition, Value& check, Findings& findings) {
    const Symbol& space = workload.ref.namespaceName;
    const bool admitted = dialect::isTrue(workload.object, kueue::kAdmitted);
    kueue::Cause why;
    const provisioning::Config* config = configOf(definition, why);
    if (check["state"] == "Ready") {
      const KnownObject* request = find(requestKind_, provisioning::grantedRequest(check), space);
      if (!isChild(request, workload)) return;
      keep(workload, *request, findings);
      check = checkAfter(check, request->object, nullptr, config != nullptr ? *config : provisioning::Config(),
                         admitted, now_);
      return;
    }
    // The eviction that follows resets it.
    if (check["state"] == "Retry" || check["state"] == "Rejected") return;
    const auto wait = [&](const std::string& message) { provisioning::setCheckState(check, "Pending", message, now_); };
    if (config == nullptr) return wait("the check is not active: " + why.message);

    provisioning::Order order;
    try {
      order = orderFor(workload.object, check, *config, [this](std::string_view name) -> const Value& {
        const KnownObject* flavor = find(flavorKind_, name);
        if (flavor == nullptr) refuse("ResourceFlavor \"{}\" not found", name);
        return flavor->object["spec"];
      });
    } catch (const InputError& error) {
      return wait(error.what());
    }
    if (order.groups.empty())
      return provisioning::setCheckState(check, "Ready", "the provisioning request is not needed", now_);
    const KnownObject* request = find(requestKind_, order.name, space);
    if (request == nullptr) {
      const std::string obstacle = place(workload, order, findings);
      const std::string& refusal = troubles_[keyOf(workload.ref)].message;
      return wait(obstacle.empty() ? refusal : obstacle);
    }
    if (!isChild(request, workload)) return wait(inTheWay(workload, *request));
    if (!provisioning::asksFor(request->object["spec"], order.spec)) return;
    keep(workload, *request, findings);
    check = checkAfter(check, request->object, &order, *config, admitted, now_);
  }

  // The request takes its templates over, so that they go when it does.
  void keep(const KnownObject& workload, const KnownObject& request, Findings& findings) const {
    findings.wanted.insert(&request);
    for (const Value& podSet : request.object["spec"]["podSets"].items()) {
      const KnownObject* podTemplate =
          find(templateKind_, podSet["podTemplateRef"]["name"].text(), workload.ref.namespaceName);
      if (!isChild(podTemplate, workload)) continue;
      findings.wanted.insert(podTemplate);
      const Value owners = Value::object({{"ownerReferences", provisioning::ownedBy(request.object)}});
      findings.need(Patch{podTemplate->ref, Value::object({{"metadata", owners}})});
    }
  }

  std::string inTheWay(const KnownObject& workload, const KnownObject& other) {
    blocked_[keyOf(other.ref)] = keyOf(workload.ref);
    return fmt::format("Waiting for the earlier {} \"{}\" to go", other.ref.kind->name, other.ref.name);
  }

  // Makes the templates, and then the request. Returns what stops that, if anything.
  std::string place(const KnownObject& workload, const provisioning::Order& order, Findings& findings) {
    const Symbol& space = workload.ref.namespaceName;
    for (const provisioning::PodGroup& group : order.groups) {
      const KnownObject* found = find(templateKind_, group.templateName, space);
      if (found == nullptr) {
        findings.need(Create{{templateKind_, space, group.templateName}, templateObject(group, workload.object)},
                      fmt::format("PodTemplate \"{}\"", group.templateName));
      } else if (!found->owner || !found->object["metadata"]["deletionTimestamp"].isNull()) {
        return inTheWay(workload, *found);
      } else if (isChild(found, workload) &&
                 found->object["template"]["spec"]["nodeSelector"] == group.podTemplate["spec"]["nodeSelector"]) {
        findings.wanted.insert(found);
      } else {
        // An earlier reservation left the template, which may have been of other flavors.
        findings.need(Delete{found->ref});
      }
    }
    findings.need(Create{{requestKind_, space, order.name}, requestObject(order, workload.object)},
                  fmt::format("{} \"{}\"", provisioning::kRequestKind, order.name));
    return "";
  }

  Outbox& outbox_;
  const Peers& peers_;
  std::function<bool(const Kind&)> serves_;
  const Kind* workloadKind_ = findKind(kueue::kApiVersion, "Workload");
  const Kind* checkKind_ = findKind(kueue::kApiVersion, "AdmissionCheck");
  const Kind* configKind_ = findKind(kueue::kApiVersion, provisioning::kConfigKind);
  const Kind* flavorKind_ = findKind(kueue::kApiVersion, "ResourceFlavor");
  const Kind* requestKind_ = findKind(provisioning::kRequestVersion, provisioning::kRequestKind);
  const Kind* templateKind_ = findKind("v1", "PodTemplate");
  std::map<ObjectName, KnownObject> objects_;
  std::map<ObjectName, std::set<ObjectName>> children_;
  // Each key is an object that has the name which a Workload needs, and its value is that Workload.
  std::map<ObjectName, ObjectName> blocked_;
  std::set<ObjectName> holding_;
  std::set<ObjectName> due_;
  // These objects have a write under way, or are waiting to try again.
  std::set<ObjectName> writing_;
  std::map<ObjectName, Trouble> troubles_;
  Deadlines<ObjectName> timers_;
  bool settingsChanged_ = false;
  Time now_ = 0;
};

}  // namespace

std::unique_ptr<Reconciler> makeProvisioning(Outbox& outbox, const Peers& peers,
                                             std::function<bool(const Kind&)> serves) {
  return std::make_unique<Provisioning>(outbox, peers, std::move(serves));
}

}  // namespace muster::control
