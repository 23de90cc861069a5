#pragma once

#include <map>
#include <string>

#include "dialect/kueue/config.h"
#include "model/admission.h"

namespace muster::dialect::kueue {

// What one LocalQueue has used, as Kueue's admission fair sharing counts it.
class FadingUse {
 public:
  // This goes on from what the LocalQueue's status records. The config must outlive it.
  FadingUse(const AdmissionFairSharingConfig& config, const manifest::Value& localQueue, Time now);

  void addPenalty(const model::Workload& admitted);
  // Moves the average up to now, and forgets what is held. Call addHeld() next for each workload that is admitted.
  void advance(Time now);
  void addHeld(const model::Workload& workload) { add(held_, workload, 1); }
  Time nextSample() const;

  // These two weigh the last sample, and what an admission would add to it.
  double weight() const { return weigh(sampled_); }
  double penaltyFor(const model::Workload& workload) const;
  // This is for the LocalQueue's status.fairSharing.
  manifest::Value status() const;

 private:
  // These count cores, bytes and devices.
  using WholeUnits = std::map<std::string, double>;

  static void add(WholeUnits& total, const model::Workload& workload, double factor);
  double fadeIn(Duration elapsed) const;
  double weigh(const WholeUnits& amounts) const;

  const AdmissionFairSharingConfig& config_;
  // These are a moving average of what the queue holds, and what it has held since `asOf_`.
  WholeUnits average_;
  WholeUnits held_;
  Time asOf_;
  // This is the average at the last sample, plus the penalties of the admissions since.
  WholeUnits sampled_;
  Time sampledAt_;
};

}  // namespace muster::dialect::kueue
