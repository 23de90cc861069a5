#pragma once

#include "manifest/value.h"
#include "sim/result.h"

// Two runs of `muster simulate`, side by side.
namespace muster::report {

struct ComparedRun {
  // These are the flags that the other run does not have.
  std::string flags;
  sim::Summary summary;
};

// Each row has a figure's name, its value in each run, and the change.
std::vector<std::vector<std::string>> comparedFigures(const sim::Summary& first, const sim::Summary& second);
std::string comparisonTables(const ComparedRun& first, const ComparedRun& second);
manifest::Value comparisonValue(const ComparedRun& first, const ComparedRun& second, bool withJobs);

// This sets a what-if against the same cluster left alone.
std::string effectOfChange(const sim::Summary& without, const sim::Summary& with);

}  // namespace muster::report
