#include "control/queue_index.h"

namespace muster::control {

void QueueIndex::set(ObjectRef ref, dialect::QueueSpec spec, const manifest::Value& status) {
  const dialect::CheckedQueue* known = directory_.find(spec.queue.id);
  StatusHolder& object = objects_[spec.queue.id];
  if (known != nullptr && object.ref.uid == ref.uid) {
    spec.queue.created = known->spec.queue.created;
  } else {
    object = {.ref = std::move(ref)};
  }
  object.seen = status;
  const bool noticeIsNew = known == nullptr || known->spec.notice != spec.notice;
  if (noticeIsNew && !spec.notice.empty()) outbox_.problem(object.ref, spec.notice);
  directory_.set(std::move(spec));
}

void QueueIndex::remove(const Symbol& id) {
  objects_.erase(id);
  directory_.remove(id);
}

bool QueueIndex::commit() {
  const dialect::QueueDirectory::Changes changes = directory_.check();
  for (const dialect::CheckedQueue* queue : changes.broken) {
    outbox_.problem(objects_.at(queue->spec.queue.id).ref, queue->problem);
  }
  if (changes.queues) engine_->setQueues(directory_.usable());
  return changes.lookups;
}

}  // namespace muster::control
