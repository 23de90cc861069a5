#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "control/outbox.h"
#include "control/reconciler.h"
#include "dialect/core/pod_admission.h"
#include "dialect/core/pod_trial.h"
#include "dialect/core/resource_quota.h"

namespace muster::control {

// A template is not the pod that the API server will make of it. This foresees that pod: by the server's built-in
// rules, and with Options::triesPods by asking the server itself.
class PodForecasts final : public Reconciler {
 public:
  // This is called when a forecast changes, for as long as its owner keeps it.
  using Watcher = std::shared_ptr<std::function<void()>>;
  using QuotasByName = std::map<std::string, dialect::ResourceQuota>;

  struct Forecast {
    manifest::Value pod;
    dialect::TrialVerdict verdict = dialect::TrialVerdict::Unknown;
    std::string why;
    // The server has yet to answer.
    bool awaited = false;
    // A webhook adds these resources, of which the template asks for none.
    std::vector<Symbol> injected;
  };

  PodForecasts(const Options& options, Outbox& outbox);

  // Without a watcher the server is not asked. The owner is a reference to the job, or null.
  Forecast foresee(const Symbol& namespaceName, const manifest::Value& podTemplate, const manifest::Value& owner,
                   const Watcher& watcher);
  void answer(uint64_t id, int status, const manifest::Value& pod, std::string_view message);
  bool awaitsAny() const { return unanswered_ > 0; }
  // This rises when the built-in rules change.
  uint64_t revision() const { return revision_; }

  // The result is null if the namespace has no ResourceQuota.
  const QuotasByName* quotasIn(const Symbol& namespaceName) const;
  // A ResourceQuota of these namespaces has changed since the last call.
  std::set<Symbol> takeChangedQuotas() { return std::exchange(changedQuotas_, {}); }

  void observe(const ObjectRef& ref, const manifest::Value& object, Time arrival) override;
  void forget(const ObjectRef& ref) override { observe(ref, {}, 0); }
  void prepare(Time now) override;
  Time nextStep() const override;
  bool idle() const override { return nextStep() > 0; }

 private:
  // This is a namespace and a template's key.
  using TrialKey = std::pair<Symbol, std::string>;

  struct TrialRecord {
    manifest::Value pod;
    std::optional<dialect::TrialResult> result;
    std::set<std::weak_ptr<std::function<void()>>, std::owner_less<>> watchers;
    // This is kNever while the trial is under way.
    Time dueAt = kNever;
  };

  void schedule(const TrialKey& key, TrialRecord& trial, Time at);
  void learnFrom(const manifest::Value& sent, const manifest::Value& accepted);

  bool triesPods_;
  Outbox& outbox_;
  dialect::PodAdmission rules_;
  uint64_t revision_ = 0;
  std::map<Symbol, QuotasByName> quotas_;
  std::set<Symbol> changedQuotas_;
  std::map<TrialKey, TrialRecord> trials_;
  std::set<std::pair<Time, TrialKey>> due_;
  std::map<uint64_t, TrialKey> underWay_;
  uint64_t lastId_ = 0;
  size_t unanswered_ = 0;
  bool answered_ = false;
  Time now_ = 0;
};

}  // namespace muster::control
