#pragma once

#include "dialect/group.h"
#include "dialect/jobs/suspension.h"

namespace muster::dialect {

// What bears on scheduling in an object that owns pods, or owns their owner.
struct Owner {
  OwnerReference self;
  OwnerReference parent;
  // This is never null.
  const JobKind* kind = &kindOf(self);
  model::Labels labels;
  model::Labels annotations;
  Shape shape;
  // A field that is malformed or cannot be honoured.
  std::string obstacle;
  Time created = 0;
  Duration timeLimit = kNever;
  // Its pod templates ask for so many accelerators at once. This is known only while it is suspended or has ended.
  int64_t accelerators = 0;
  // Its end is certain, so it makes no more pods.
  bool ended = false;
  // This is kNever unless it has ended, and its status says when.
  Time endedAt = kNever;
  // This says why it has failed, and is empty unless it has.
  Symbol failure;
  bool deleting = false;
  // muster may evict it by suspending it. Only then is the next one set.
  bool suspendable = false;
  bool suspended = false;
  // These two are of a Job. Its pods do not wait for each other, and it fails if all but one of them do.
  bool podsAreSeparate = false;
  bool failsWithItsPods = false;
  // This many of a Job's pods must succeed. It is 0 if the Job does not say.
  int64_t completions = 0;
  // It carries muster's note to resume it.
  bool suspendedForEviction = false;

  bool operator==(const Owner&) const = default;
};

// Throws InputError. With a problem given, it reads the metadata alone, and the problem is the obstacle.
Owner decodeOwner(const manifest::Value& object, std::string_view apiVersion, std::string_view kind, Time arrival,
                  std::string_view problem = {});

}  // namespace muster::dialect
