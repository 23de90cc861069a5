#pragma once

#include "control/attachments.h"

namespace muster::control {

// Through these, Attachments reaches the pods and the groups, which are built on top of it.
struct AttachmentHooks {
  // One of these two is called for each bind that was kept back. See Pods.
  std::function<void(TrackedPod& record, Time now)> sendBind;
  std::function<void(TrackedPod& record, std::string_view reason, Time now)> takeBack;
  // What resolveTemplate() answers may have changed.
  std::function<void()> templatesChanged;
  // So may what concerns() answers, for any pod.
  std::function<void()> podsChanged;
};

std::unique_ptr<Attachments> makeAttachments(TimedEngine& engine, Agenda& agenda, Outbox& outbox,
                                             const Topologies& topologies, AttachmentHooks hooks);

}  // namespace muster::control
