#pragma once

#include <string>
#include <vector>

#include "launch/jobs/find.h"

// The steps that `run` and `rerun` share.
namespace muster::launch {

// Throws Error if a job of any kind has that name.
void requireFreeName(kube::Client& client, const std::string& space, const std::string& name);
// The name itself if no job has it, and otherwise the same with the next free number: train-2.
std::string freeName(kube::Client& client, const std::string& space, const std::string& name);

// The value of muster.dev/after for these jobs. Throws Error for one that can never succeed.
std::string afterAnnotationFor(kube::Client& client, const std::string& space,
                               const std::vector<std::string>& references);

// Cuts an archive into as many Secrets as it needs, under new names.
std::vector<manifest::Value> secretsHolding(const std::string& archive, const std::string& space,
                                            const std::string& job);

// Creates the job and then the Secrets, which it owns, or else leaves nothing behind. Returns the stored job.
FoundJob createJob(kube::Client& client, const FoundJob& job, std::vector<manifest::Value> secrets);
// What a dry run does instead. It returns the job that it was given.
FoundJob printJob(const FoundJob& job, const std::vector<manifest::Value>& secrets);
// Deletes that very object, and all that it owns.
void deleteJob(kube::Client& client, const FoundJob& job);

}  // namespace muster::launch
