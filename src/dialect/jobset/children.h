#pragma once

#include "dialect/jobset/job_set.h"

// The objects that a JobSet makes. `object` is the one that `set` was decoded from. These throw InputError.
namespace muster::dialect::jobset {

manifest::Value childJob(const manifest::Value& object, const JobSet& set, int role, int index, int attempt);

// Its headless Service and its volume claims.
std::vector<manifest::Value> companions(const manifest::Value& object, const JobSet& set);

// The part of a Job's pod template that may change while the Job is suspended.
manifest::Value schedulingFields(const manifest::Value& job);
// This merge patch gives a Job which has those fields the ones of `wanted`, a childJob.
manifest::Value templatePatch(const manifest::Value& fields, const manifest::Value& wanted);

// Whether the scheduler must find this childJob a domain to itself.
bool needsOwnDomain(const manifest::Value& job);
bool mountsVolume(const manifest::Value& podSpec, std::string_view name);

// An exclusive Job keeps out the pods of every other Job whose template gives the same text, as JobSet's own webhook
// keeps out those of the same priority.
std::string exclusionClassOf(const manifest::Value& podTemplate);

}  // namespace muster::dialect::jobset
