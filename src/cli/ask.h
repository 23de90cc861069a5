#pragma once

#include "kube/client.h"

// Questions to the running scheduler. serve/questions/topics.cpp has the answers.
namespace muster::cli {

// An empty namespace stands for all. The result is absent if no scheduler answers this user: it is down, runs no
// webhook, or may not be asked. Throws Error if the scheduler refuses the question.
//
// The topic "offers" gives {"models": [{"label", "model", "resource", "nodes", "mostPerNode"}], "nodeLabels",
// "priorityClasses", "rationedClasses", "workloadPriorityClasses"}. A model's label is empty for nodes that name none.
std::optional<manifest::Value> askScheduler(kube::Client& client, std::string_view namespaceName,
                                            std::string_view topic,
                                            const manifest::Value& parameters = manifest::Value::object());

// This reads a list of texts in an answer.
std::vector<std::string> textsOfAnswer(const manifest::Value& list);

// For a job that has just been made, this gives a sentence such as "It is number 3 in line in queue lab, and should
// start in 1h50m." It waits a moment for the scheduler to look at the job, and is empty if no scheduler answers.
std::string describeProspects(kube::Client& client, std::string_view namespaceName, std::string_view kind,
                              std::string_view name);

}  // namespace muster::cli
