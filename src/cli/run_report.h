#pragma once

#include <cstdio>
#include <string>

#include "launch/cloud/session.h"
#include "launch/jobs/find.h"
#include "launch/run/offer.h"

// What `run`, `rerun` and `priority` ask the scheduler, and tell the user.
namespace muster::cli {

// The offer is empty if the scheduler does not answer. Without a namespace, the context's is meant.
launch::ClusterOffer offerOfScheduler(launch::Session& session, const std::string& space);
// Prints the job's name to `file`, and its place in line and expected start to standard error.
void reportSubmission(kube::Client& client, const launch::FoundJob& job, FILE* file);
// Prints the job's logs until it ends, and returns its exit code.
int followToTheEnd(kube::Client& client, const launch::FoundJob& job);

}  // namespace muster::cli
