#include "dialect/kueue/config.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <set>

#include "base/error.h"
#include "dialect/core/fields.h"
#include "dialect/jobs/job.h"
#include "dialect/kueue/enqueue.h"
#include "dialect/kueue/validation.h"
#include "manifest/reader.h"
#include "manifest/yaml.h"

namespace muster::dialect::kueue {
namespace {

using manifest::Value;

constexpr std::string_view kConfigGroup = "config.kueue.x-k8s.io/";
constexpr std::array<std::string_view, 10> kProcessSettings = {
    "health",           "metrics",          "webhook", "leaderElection",         "controller",
    "clientConnection", "pprofBindAddress", "tls",     "internalCertManagement", "visibilityServer"};
// Features that muster has, and always uses.
constexpr std::array<std::string_view, 19> kGatesAlwaysOn = {"PartialAdmission",
                                                             "ElasticJobsViaWorkloadSlices",
                                                             "KueueDRAIntegration",
                                                             "KueueDRAIntegrationExtendedResource",
                                                             "KueueDRAIntegrationPartitionableDevices",
                                                             "KueueDRAIntegrationConsumableCapacity",
                                                             "FlavorFungibility",
                                                             "PrioritySortingWithinCohort",
                                                             "TopologyAwareScheduling",
                                                             "AdmissionFairSharing",
                                                             "ReclaimablePods",
                                                             "QuotaCheckStrategy",
                                                             "LendingLimit",
                                                             "HierarchicalCohorts",
                                                             "LocalQueueDefaulting",
                                                             "ObjectRetentionPolicies",
                                                             "ConfigurableResourceTransformations",
                                                             "ProvisioningACC",
                                                             "ManagedJobsNamespaceSelector"};

// A mapping of the file. Whatever has not been read from it by the end is noted.
class ConfigSection {
 public:
  ConfigSection(const Value& value, std::string path, std::vector<ConfigNote>& notes)
      : value_(value), path_(std::move(path)), notes_(notes) {
    // Refuses anything but a mapping here, where the destructor could not.
    members_ = value.members();
  }
  ConfigSection(const ConfigSection&) = delete;
  ConfigSection& operator=(const ConfigSection&) = delete;
  ~ConfigSection() {
    for (const auto& [key, value] : members_) {
      if (!read_.contains(key)) note(key, "is not a setting that muster implements, and has no effect");
    }
  }

  bool given() const { return !value_.isNull(); }
  std::span<const manifest::Member> members() const { return members_; }
  std::string field(std::string_view key) const { return path_ + std::string(key); }
  const Value& operator[](std::string_view key) {
    read_.emplace(key);
    return value_[key];
  }
  ConfigSection section(std::string_view key) { return {(*this)[key], field(key) + ".", notes_}; }
  ConfigSection item(std::string_view key, size_t index) {
    return {value_[key].items()[index], fmt::format("{}[{}].", field(key), index), notes_};
  }
  void note(std::string_view key, std::string_view what) {
    const Value& value = (*this)[key];
    notes_.push_back({value.line(), fmt::format("{} {}", field(key), what)});
  }
  [[noreturn]] void refuse(std::string_view key, std::string_view what) const {
    refuseAt((value_[key].isNull() ? value_ : value_[key]).line(), "{} {}", field(key), what);
  }

  Duration duration(std::string_view key, Duration fallback) {
    const Duration duration = decodeDuration((*this)[key], field(key)).value_or(fallback);
    if (duration < 0) refuse(key, "must not be negative");
    return duration;
  }
  Duration seconds(std::string_view key, Duration fallback) {
    return decodeSeconds((*this)[key], field(key), fallback);
  }
  std::vector<std::string> texts(std::string_view key) {
    std::vector<std::string> texts;
    for (const Value& text : (*this)[key].items()) texts.emplace_back(text.text());
    return texts;
  }
  std::map<std::string, double> amounts(std::string_view key) {
    std::map<std::string, double> amounts;
    ConfigSection listed = section(key);
    for (const manifest::Member& member : listed.members()) {
      amounts[member.key] = exactQuantity(listed[member.key]).value_or(-1);
      if (amounts[member.key] < 0) listed.refuse(member.key, "must be a quantity from 0 up");
    }
    return amounts;
  }
  // Of a setting with two choices.
  bool choosesOther(std::string_view key, std::string_view usual, std::string_view other) {
    const std::string_view choice = (*this)[key].text();
    if (!choice.empty() && choice != usual && choice != other)
      refuse(key, fmt::format("must be {} or {}", usual, other));
    return choice == other;
  }

 private:
  const Value& value_;
  std::span<const manifest::Member> members_;
  std::string path_;
  std::vector<ConfigNote>& notes_;
  std::set<std::string, std::less<>> read_;
};

std::optional<WaitForPodsReady> readPodsReadySection(ConfigSection section, bool isV1beta1) {
  WaitForPodsReady wait;
  const Duration timeout = section.duration("timeout", 0);
  wait.timeout = timeout > 0 ? timeout : (isV1beta1 ? 5 * kMinute : wait.timeout);
  wait.recoveryTimeout = section.duration("recoveryTimeout", wait.timeout);
  if (wait.recoveryTimeout == 0) wait.recoveryTimeout = kNever;
  wait.blockAdmission = section["blockAdmission"].boolean(isV1beta1);
  ConfigSection requeuing = section.section("requeuingStrategy");
  wait.requeueByEvictionTime = !requeuing.choosesOther("timestamp", "Eviction", "Creation");
  if (const Value& limit = requeuing["backoffLimitCount"]; !limit.isNull()) {
    wait.backoffLimitCount = decodeCount(limit, requeuing.field("backoffLimitCount"), 0);
  }
  wait.backoffBase = requeuing.seconds("backoffBaseSeconds", wait.backoffBase);
  wait.backoffMax = requeuing.seconds("backoffMaxSeconds", wait.backoffMax);
  return !isV1beta1 || section["enable"].boolean() ? std::optional(wait) : std::nullopt;
}

std::optional<FairSharingConfig> readFairSharingSection(ConfigSection section, bool isV1beta1) {
  const std::vector<std::string> listed = section.texts("preemptionStrategies");
  if (!(isV1beta1 ? section["enable"].boolean() : section.given())) return std::nullopt;
  if (listed.empty()) return FairSharingConfig{};
  const FairSharingConfig sharing{listed.front() == "LessThanOrEqualToFinalShare",
                                  listed.back() == "LessThanInitialShare"};
  if (std::ssize(listed) != (sharing.lessThanOrEqualToFinalShare ? 1 : 0) + (sharing.lessThanInitialShare ? 1 : 0)) {
    section.refuse("preemptionStrategies",
                   "must be LessThanOrEqualToFinalShare, LessThanInitialShare, or both in that order");
  }
  return sharing;
}

std::optional<AdmissionFairSharingConfig> readAdmissionSharingSection(ConfigSection section) {
  if (!section.given()) return std::nullopt;
  AdmissionFairSharingConfig sharing{.usageHalfLife = section.duration("usageHalfLifeTime", 0),
                                     .resourceWeights = section.amounts("resourceWeights")};
  if (const Duration interval = section.duration("usageSamplingInterval", 0); interval > 0) {
    sharing.usageSamplingInterval = interval;
  }
  return sharing;
}

DeviceSource readDeviceSource(ConfigSection source) {
  const bool isCounter = !source["counter"].isNull();
  if (isCounter == !source["capacity"].isNull()) source.refuse("counter", "or capacity must be given, and not both");
  ConfigSection fields = source.section(isCounter ? "counter" : "capacity");
  for (const std::string_view key : {"name", "driver"}) {
    if (fields[key].text().empty()) fields.refuse(key, "must be given");
  }
  return {isCounter, std::string(fields["name"].text()), std::string(fields["driver"].text()),
          std::string(fields["deviceSelector"]["cel"]["expression"].text())};
}

DeviceClassMapping readDeviceClassMapping(ConfigSection section, const Config& config) {
  DeviceClassMapping mapping{std::string(section["name"].text()), section.texts("deviceClassNames")};
  if (mapping.name.empty()) section.refuse("name", "must be given");
  for (const DeviceClassMapping& earlier : config.deviceClassMappings) {
    const auto repeated = std::ranges::find_first_of(mapping.classes, earlier.classes);
    if (repeated != mapping.classes.end()) section.refuse("deviceClassNames", fmt::format("repeats {}", *repeated));
  }
  for (size_t index = 0; index < section["sources"].items().size(); ++index) {
    mapping.sources.push_back(readDeviceSource(section.item("sources", index)));
    if (mapping.sources.back().isCounter != mapping.sources.front().isCounter)
      section.refuse("sources", "cannot have both a counter and a capacity");
  }
  return mapping;
}

void readResourcesSection(ConfigSection section, Config& config) {
  for (size_t index = 0; index < section["deviceClassMappings"].items().size(); ++index)
    config.deviceClassMappings.push_back(readDeviceClassMapping(section.item("deviceClassMappings", index), config));
  config.excludeResourcePrefixes = section.texts("excludeResourcePrefixes");
  config.ignoreUndeclaredResources = section.choosesOther("quotaCheckStrategy", "BlockUndeclared", "IgnoreUndeclared");
  for (size_t index = 0; index < section["transformations"].items().size(); ++index) {
    ConfigSection rule = section.item("transformations", index);
    const std::string input(rule["input"].text());
    if (input.empty()) rule.refuse("input", "must be given");
    if (std::ranges::count(config.transformations, input, &ResourceTransformation::input) > 0) {
      rule.refuse("input", fmt::format("repeats {}", input));
    }
    config.transformations.push_back({.input = input,
                                      .replace = rule.choosesOther("strategy", "Retain", "Replace"),
                                      .multiplyBy = std::string(rule["multiplyBy"].text()),
                                      .outputs = rule.amounts("outputs")});
  }
}

void readIntegrationsSection(ConfigSection section, Config& config) {
  config.frameworks = section.texts("frameworks");
  for (const Value& name : section["frameworks"].items()) {
    if (name.text() == "pod" || std::ranges::count(integratedKinds(), name.text(), frameworkOf) > 0) continue;
    config.notes.push_back({name.line(), fmt::format("integrations.frameworks: muster has no integration for {}, whose "
                                                     "pods it queues one by one if they name a queue",
                                                     name.text())});
  }
  config.externalFrameworks = section.texts("externalFrameworks");
  config.labelKeysToCopy = section.texts("labelKeysToCopy");
}

void readFeatureGatesSection(ConfigSection gates, Config& config) {
  if (gates["DisableWaitForPodsReady"].boolean()) config.waitForPodsReady.reset();
  for (const std::string_view gate : kGatesAlwaysOn) {
    if (!gates[gate].boolean(true)) gates.note(gate, "has no effect: muster cannot switch it off");
  }
}

void readManagedJobs(ConfigSection& root, Config& config) {
  config.manageJobsWithoutQueueName = root["manageJobsWithoutQueueName"].boolean();
  config.managedNamespaces = Config::allNamespacesBut(root["namespace"].text("kueue-system"));
  const Value& selector = root["managedJobsNamespaceSelector"];
  const std::vector<Violation> faults = selectorViolations(selector, "managedJobsNamespaceSelector");
  if (!faults.empty()) throw InputError(faults[0].message, faults[0].line);
  if (selector.isNull()) return;
  // Kueue refuses a selector that takes these two. muster's own pods would wait behind their own gate.
  const Value excluded = config.managedNamespaces["matchExpressions"].items()[0];
  const model::Selector stated = decodeLabelSelector(selector);
  config.managedNamespaces = selector;
  if (model::matches(stated, {{excluded["key"].text(), "kube-system"}}))
    root.note("managedJobsNamespaceSelector", "matches kube-system, whose jobs and pods are never queued");
  if (std::ranges::count(selector["matchExpressions"].items(), excluded) == 0)
    config.managedNamespaces.at("matchExpressions").push(excluded);
}

void readConfiguration(ConfigSection root, Config& config) {
  const std::string_view apiVersion = root["apiVersion"].text();
  const bool isV1beta1 = apiVersion == fmt::format("{}v1beta1", kConfigGroup);
  if (!isV1beta1 && apiVersion != fmt::format("{}v1beta2", kConfigGroup)) {
    root.refuse("apiVersion", fmt::format("must be {0}v1beta2 or {0}v1beta1", kConfigGroup));
  }
  if (root["kind"].text() != "Configuration") root.refuse("kind", "must be Configuration");
  config.waitForPodsReady = readPodsReadySection(root.section("waitForPodsReady"), isV1beta1);
  config.fairSharing = readFairSharingSection(root.section("fairSharing"), isV1beta1);
  config.admissionFairSharing = readAdmissionSharingSection(root.section("admissionFairSharing"));
  readResourcesSection(root.section("resources"), config);
  readIntegrationsSection(root.section("integrations"), config);
  readFeatureGatesSection(root.section("featureGates"), config);
  readManagedJobs(root, config);
  ConfigSection retention = root.section("objectRetentionPolicies");
  ConfigSection workloads = retention.section("workloads");
  config.keepFinished = workloads.duration("afterFinished", kNever);
  config.keepDeactivated = workloads.duration("afterDeactivatedByKueue", kNever);
  for (const std::string_view key : kProcessSettings) {
    if (!root[key].isNull()) root.note(key, "sets up Kueue's own process, and has no effect on muster");
  }
}

// Whether this line ends in YAML's mark for a literal block, whose lines are then the file's own.
bool opensLiteralBlock(std::string_view text, int line) {
  for (; line > 1; --line) text.remove_prefix(text.find('\n') + 1);
  const std::string_view opening = text.substr(0, text.find('\n'));
  return opening.contains(": |");
}

Config parseEmbeddedConfig(const Value& content, std::string_view file) {
  const bool literal = opensLiteralBlock(file, content.line());
  const auto lineInFile = [&](int line) { return content.line() + (literal ? line : 0); };
  try {
    Config config = parseConfig(content.text());
    for (ConfigNote& note : config.notes) note.line = lineInFile(note.line);
    return config;
  } catch (const InputError& error) {
    throw InputError(error.what(), lineInFile(error.line()));
  }
}

}  // namespace

bool Config::manages(std::string_view framework) const {
  return frameworks.empty() || std::ranges::count(frameworks, framework) > 0;
}

bool Config::managesPods() const {
  return manages("pod") || std::ranges::any_of(jobKinds(), [&](const JobKind& kind) {
           return kind.isService() && manages(frameworkOf(kind));
         });
}

Value Config::allNamespacesBut(std::string_view own) {
  const Value term = Value::object(
      {{"key", "kubernetes.io/metadata.name"}, {"operator", "NotIn"}, {"values", Value::array({"kube-system", own})}});
  return Value::object({{"matchExpressions", Value::array({term})}});
}

std::string withDefaultsOf(std::string_view release, const std::string& text) {
  int minor = 0;
  if (release.starts_with("v0.")) std::from_chars(release.data() + 3, release.data() + release.size(), minor);
  // The defaults of an unknown release are taken to be the older ones, which evict less.
  if (!release.starts_with("v0.") && release.size() > 1 && release[0] == 'v' && std::isdigit(release[1]) != 0)
    minor = 99;
  const Config config = parseConfig(text);
  Value stated = config.source;
  if (config.frameworks.empty()) stated.at("integrations").at("frameworks") = Value::array({"batch/job"});
  if (config.waitForPodsReady && stated["waitForPodsReady"].isNull()) {
    if (minor < 19) stated.at("featureGates").at("DisableWaitForPodsReady") = true;
  } else if (config.waitForPodsReady && stated["waitForPodsReady"]["recoveryTimeout"].isNull() && minor < 16) {
    stated.at("waitForPodsReady").at("recoveryTimeout") = "0s";
  }
  return stated == config.source ? text : manifest::toYaml(stated);
}

Config decodeConfig(const Value& configuration) {
  Config config;
  if (configuration.isNull()) return config;
  config.source = configuration;
  readConfiguration({configuration, "", config.notes}, config);
  std::ranges::stable_sort(config.notes, {}, &ConfigNote::line);
  return config;
}

Config parseConfig(std::string_view text) {
  std::optional<Config> found;
  manifest::forEachObject(text, [&](const Value& object) {
    const auto adopt = [&](Config config) {
      if (found) refuseAt(object.line(), "this is a second Configuration: keep one");
      found = std::move(config);
    };
    if (object["kind"].text() == "Configuration" || object["apiVersion"].text().starts_with(kConfigGroup)) {
      adopt(decodeConfig(object));
    } else if (object["kind"].text() == "ConfigMap") {
      for (const auto& [name, content] : object["data"].members()) {
        if (content.isText() && content.text().contains(kConfigGroup)) adopt(parseEmbeddedConfig(content, text));
      }
    }
  });
  if (!found) refuse("found no Configuration of {}v1beta2 or v1beta1, and no ConfigMap that holds one", kConfigGroup);
  return *std::move(found);
}

}  // namespace muster::dialect::kueue
