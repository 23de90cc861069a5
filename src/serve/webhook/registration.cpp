#include "serve/webhook/registration.h"

#include "base/base64.h"
#include "base/error.h"
#include "base/strings.h"
#include "base/text.h"
#include "dialect/core/job_annotations.h"
#include "dialect/jobs/job.h"
#include "dialect/kueue/enqueue.h"
#include "dialect/kueue/names.h"
#include "manifest/json.h"
#include "serve/webhook/gpu_admission.h"
#include "serve/webhook/reviews.h"

namespace muster::serve {
namespace {

using manifest::Value;
namespace kueue = dialect::kueue;

template <typename Texts>
Value listOfTexts(const Texts& texts) {
  Value list = Value::array();
  for (const auto& text : texts) list.push(text);
  return list;
}

Value webhookTarget(const WebhookOptions& options, const std::string& authorities, std::string_view path) {
  Value target = Value::object({{"caBundle", encodeBase64(authorities)}});
  if (options.service.empty()) {
    target.at("url") = fmt::format("https://127.0.0.1:{}{}", options.port, path);
  } else {
    target.at("service") = Value::object({{"namespace", kWebhookNamespace}, {"name", options.service}, {"path", path}});
  }
  return target;
}

Value hookRule(const Value& operations, std::string_view group, const Value& resources) {
  return Value::object({{"operations", operations},
                        {"apiGroups", Value::array({group})},
                        {"apiVersions", Value::array({"*"})},
                        {"resources", resources}});
}

Value queuedKindRules(const kueue::Config& config, const char* operation, bool withPods) {
  Value rules = Value::array();
  for (const dialect::JobKind& kind : dialect::integratedKinds()) {
    if (!config.manages(kueue::frameworkOf(kind))) continue;
    rules.push(hookRule(Value::array({operation}), kind.group, Value::array({lowerCase(kind.name) + "s"})));
  }
  if (withPods && config.manages("pod")) rules.push(hookRule(Value::array({operation}), "", Value::array({"pods"})));
  return rules;
}

// These change their pod templates while they run.
Value changingKindRules(const kueue::Config& config) {
  Value rules = Value::array();
  for (const dialect::JobKind& kind : dialect::integratedKinds()) {
    if (config.manages(kueue::frameworkOf(kind)) && (kind.isService() || !kind.raySpec.empty()))
      rules.push(hookRule(Value::array({"UPDATE"}), kind.group, Value::array({kind.plural})));
  }
  return rules;
}

std::string isServicePodCondition() {
  return fmt::format("object.metadata.?annotations[?'{}'].hasValue()", kueue::kParentAnnotation);
}

std::string hasGateCondition(std::string_view podSpec, std::string_view gate) {
  return fmt::format("{}.?schedulingGates.orValue([]).exists(gate, gate.name == '{}')", podSpec, gate);
}

// A LeaderWorkerSet makes these whenever it replaces a group.
std::string isNoPartOfServiceCondition() {
  return fmt::format("request.resource.resource != 'statefulsets' || !object.metadata.?labels[?'{}'].hasValue()",
                     dialect::kLeaderWorkerSetLabel);
}

// Scaling, and what controllers write, must not wait for muster.
std::string changesTemplatesCondition() {
  std::vector<std::string> tests;
  for (const auto* field : {"template", "leaderWorkerTemplate"})
    tests.push_back(fmt::format("object.spec.?{0} != oldObject.spec.?{0}", field));
  for (const std::string_view label : {kueue::kQueueLabel, kueue::kPriorityClassLabel})
    tests.push_back(fmt::format(
        "(request.resource.group != 'ray.io' && object.metadata.?labels[?'{0}'] != oldObject.metadata.?labels[?'{0}'])",
        label));
  const std::string gated = hasGateCondition("group.template.spec", kueue::kElasticGate);
  for (const auto* raySpec : {"", ".?rayClusterSpec", ".?rayClusterConfig"}) {
    tests.push_back(
        fmt::format("(oldObject.spec{0}.?workerGroupSpecs.orValue([]).exists(group, {1}) && "
                    "!object.spec{0}.?workerGroupSpecs.orValue([]).all(group, {1}))",
                    raySpec, gated));
  }
  return joined(tests, " || ");
}

Value queueLabelSelector(const char* test) {
  const Value term = Value::object({{"key", kueue::kQueueLabel}, {"operator", test}});
  return Value::object({{"matchExpressions", Value::array({term})}});
}

void addHookCondition(Value& hook, std::string_view name, std::string expression) {
  hook.at("matchConditions").push(Value::object({{"name", name}, {"expression", std::move(expression)}}));
}

class HookList {
 public:
  enum class WhenDown { Refuse, LetThrough };

  HookList(const WebhookOptions& options, const std::string& authorities)
      : options_(options), authorities_(authorities) {}

  Value& add(std::string_view path, Value rules, WhenDown whenDown) {
    return hooks_.push(Value::object({{"name", fmt::format("{}.muster.dev", path.substr(1))},
                                      {"admissionReviewVersions", Value::array({"v1"})},
                                      {"sideEffects", "None"},
                                      {"failurePolicy", whenDown == WhenDown::Refuse ? "Fail" : "Ignore"},
                                      {"rules", std::move(rules)},
                                      {"clientConfig", webhookTarget(options_, authorities_, path)}}));
  }

  // A job that slipped by would run without quota. Its children must never wait for muster.
  Value& addForQueuedWork(std::string_view path) {
    Value& hook = add(path, queuedKindRules(options_.queueing, "CREATE", true), WhenDown::Refuse);
    hook.at("namespaceSelector") = options_.queueing.managedNamespaces;
    addHookCondition(hook, "has-no-queueing-owner",
                     fmt::format("!has(object.metadata.ownerReferences) || !object.metadata.ownerReferences.exists("
                                 "owner, has(owner.controller) && owner.controller && owner.kind in {})",
                                 manifest::toJson(listOfTexts(kueue::queueingOwnerKinds(options_.queueing)))));
    addHookCondition(hook, "is-no-pod-of-a-service",
                     "request.resource.resource != 'pods' || !" + isServicePodCondition());
    addHookCondition(hook, "is-no-part-of-a-service", isNoPartOfServiceCondition());
    return hook;
  }

  Value registration(std::string_view kind) const {
    Value hooks = hooks_;
    for (Value& hook : hooks.editItems()) {
      for (const Value& term : options_.namespaceRequirements.items()) {
        hook.at("namespaceSelector").at("matchExpressions").push(term);
      }
    }
    return Value::object({{"apiVersion", "admissionregistration.k8s.io/v1"},
                          {"kind", kind},
                          {"metadata", Value::object({{"name", kWebhookName}})},
                          {"webhooks", hooks}});
  }

 private:
  const WebhookOptions& options_;
  const std::string& authorities_;
  Value hooks_ = Value::array();
};

void addQueueHooks(HookList& hooks, const WebhookOptions& options, const WebhookScope& scope) {
  const std::string_view suffix = scope.forKueue ? kForKueueSuffix : "";
  if (scope.queues) {
    Value& hook = hooks.addForQueuedWork(fmt::format("{}{}", kNamedQueuePath, suffix));
    if (!options.queueing.manageJobsWithoutQueueName) hook.at("objectSelector") = queueLabelSelector("Exists");
  }
  if (scope.queues && options.queueing.managesPods()) {
    const Value newPods = hookRule(Value::array({"CREATE"}), "", Value::array({"pods"}));
    Value& hook =
        hooks.add(fmt::format("{}{}", kServicePodPath, suffix), Value::array({newPods}), HookList::WhenDown::Refuse);
    addHookCondition(
        hook, "lacks-its-gate",
        fmt::format("{} && !{}", isServicePodCondition(), hasGateCondition("object.spec", kueue::kAdmissionGate)));
  }
  if (Value rules = changingKindRules(options.queueing); scope.queues && !rules.items().empty()) {
    Value& hook =
        hooks.add(fmt::format("{}{}", kTemplateChangePath, suffix), std::move(rules), HookList::WhenDown::Refuse);
    hook.at("namespaceSelector") = options.queueing.managedNamespaces;
    if (!options.queueing.manageJobsWithoutQueueName) hook.at("objectSelector") = queueLabelSelector("Exists");
    addHookCondition(hook, "is-no-part-of-a-service", isNoPartOfServiceCondition());
    addHookCondition(hook, "changes-templates", changesTemplatesCondition());
  }
  if (scope.queues && !scope.namespacesWithDefaultQueue.empty()) {
    Value& hook = hooks.addForQueuedWork(fmt::format("{}{}", kDefaultQueuePath, suffix));
    hook.at("objectSelector") = queueLabelSelector("DoesNotExist");
    hook.at("namespaceSelector")
        .at("matchExpressions")
        .push(Value::object({{"key", "kubernetes.io/metadata.name"},
                             {"operator", "In"},
                             {"values", listOfTexts(scope.namespacesWithDefaultQueue)}}));
  }
}

Value userKindRules(const Value& operations) {
  Value rules = Value::array({hookRule(operations, "", Value::array({"pods"}))});
  for (const dialect::JobKind& kind : dialect::jobKinds()) {
    if (dialect::recordsUser(kind)) rules.push(hookRule(operations, kind.group, Value::array({kind.plural})));
  }
  return rules;
}

// While muster is down a job may be made without a user, but not with a false one.
void addUserHooks(HookList& hooks, const WebhookOptions& options) {
  const auto userOf = [](std::string_view object) {
    return fmt::format("{}.metadata.?annotations[?'{}']", object, dialect::kUserAnnotation);
  };
  const Value outsideOwnNamespace = Value::object(
      {{"key", "kubernetes.io/metadata.name"}, {"operator", "NotIn"}, {"values", Value::array({kWebhookNamespace})}});
  const std::string names = manifest::toJson(listOfTexts(options.schedulerNames));

  Value& first = hooks.add(kNewUserPath, userKindRules(Value::array({"CREATE"})), HookList::WhenDown::LetThrough);
  first.at("timeoutSeconds") = 2;
  first.at("namespaceSelector").at("matchExpressions").push(outsideOwnNamespace);
  addHookCondition(
      first, "is-a-new-job",
      fmt::format("!object.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false))"
                  " && !{}.hasValue() && !request.?dryRun.orValue(false) && "
                  "(request.resource.resource == 'pods' ? object.spec.schedulerName in {} : "
                  "request.resource.group != 'apps' || object.spec.template.spec.schedulerName in {})",
                  userOf("object"), names, names));

  Value& change =
      hooks.add(kUserChangePath, userKindRules(Value::array({"CREATE", "UPDATE"})), HookList::WhenDown::Refuse);
  change.at("namespaceSelector").at("matchExpressions").push(outsideOwnNamespace);
  addHookCondition(change, "names-another-user",
                   fmt::format("request.operation == 'UPDATE' ? {0} != {1} : "
                               "{0}.orValue(request.userInfo.username) != request.userInfo.username",
                               userOf("object"), userOf("oldObject")));
}

}  // namespace

Value webhookRegistration(const WebhookOptions& options, const std::string& authorities, const WebhookScope& scope) {
  HookList hooks(options, authorities);
  addQueueHooks(hooks, options, scope);
  // The controller assumes the same defaults, and reports the same faults.
  if (scope.jobSets) {
    const Value rule = hookRule(Value::array({"CREATE", "UPDATE"}), "jobset.x-k8s.io", Value::array({"jobsets"}));
    hooks.add(kJobSetPath, Value::array({rule}), HookList::WhenDown::LetThrough).at("timeoutSeconds") = 5;
  }
  // After those, since it goes by the schedulerName that a queued pod has just been given.
  const Value newPods = hookRule(Value::array({"CREATE"}), "", Value::array({"pods"}));
  addHookCondition(hooks.add(kGpuSharingPath, Value::array({newPods}), HookList::WhenDown::Refuse), "shares-a-gpu",
                   gpuShareCondition(options.schedulerNames));
  addUserHooks(hooks, options);
  const Value questions =
      hookRule(Value::array({"CREATE"}), kQuestionGroup, Value::array({"questions", "clusterquestions"}));
  hooks.add(kQuestionPath, Value::array({questions}), HookList::WhenDown::Refuse).at("timeoutSeconds") = 30;
  return hooks.registration("MutatingWebhookConfiguration");
}

Value holdingRegistration(const WebhookOptions& options, const WebhookScope& scope) {
  const std::string noAuthorities;
  HookList hooks(options, noAuthorities);
  addQueueHooks(hooks, options, scope);
  Value registration = hooks.registration("MutatingWebhookConfiguration");
  for (Value& hook : registration.at("webhooks").editItems()) {
    addHookCondition(hook, "would-start",
                     "!object.spec.?suspend.orValue(false) && !object.spec.?runPolicy.?suspend.orValue(false) && "
                     "!object.spec.?rayClusterConfig.?suspend.orValue(false)");
  }
  return registration;
}

Value validatingRegistration(const WebhookOptions& options, const std::string& authorities, const WebhookScope& scope) {
  HookList hooks(options, authorities);
  if (scope.queues) {
    // The controller checks these again, and leaves a faulty queue inactive.
    const Value kinds = Value::array({"clusterqueues", "cohorts", "localqueues", "resourceflavors", "topologies"});
    const Value rule = hookRule(Value::array({"CREATE", "UPDATE"}), kueue::kApiGroup, kinds);
    hooks.add(kQueueObjectsPath, Value::array({rule}), HookList::WhenDown::LetThrough).at("timeoutSeconds") = 5;

    Value& hook =
        hooks.add(kQueueChangePath, queuedKindRules(options.queueing, "UPDATE", false), HookList::WhenDown::Refuse);
    hook.at("namespaceSelector") = options.queueing.managedNamespaces;
    hook.at("objectSelector") = queueLabelSelector("Exists");
    addHookCondition(
        hook, "changes-queue",
        fmt::format("object.metadata.?labels[?'{0}'] != oldObject.metadata.?labels[?'{0}']", kueue::kQueueLabel));
  }
  return hooks.registration("ValidatingWebhookConfiguration");
}

Value conversionRegistration(const WebhookOptions& options, const std::string& authorities) {
  Value target = webhookTarget(options, authorities, kConversionPath);
  // As the API server stores it, so that the two compare equal.
  if (!options.service.empty()) target.at("service").at("port") = 443;
  const Value webhook = Value::object({{"conversionReviewVersions", Value::array({"v1"})}, {"clientConfig", target}});
  return Value::object({{"strategy", "Webhook"}, {"webhook", webhook}});
}

}  // namespace muster::serve
