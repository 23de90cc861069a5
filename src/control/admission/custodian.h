#pragma once

#include "control/admission/lifecycle.h"
#include "control/reconciler.h"
#include "dialect/kueue/names.h"

namespace muster::control::admission {

inline const Kind& workloadKind() {
  static const Kind& kind = *findKind(kueue::kApiVersion, "Workload");
  return kind;
}

inline bool admitsWorkloads(const Context& context) { return !context.peers.kueue && context.serves(workloadKind()); }

inline Custodian custodianOf(const Context& context, const Symbol& namespaceName) {
  if (!context.confinement.covers(namespaceName)) return Custodian::OutsideSelector;
  if (context.peers.kueue) return Custodian::Kueue;
  return context.serves(workloadKind()) ? Custodian::Muster : Custodian::Nobody;
}

}  // namespace muster::control::admission
