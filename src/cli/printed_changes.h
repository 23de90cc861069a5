#pragma once

#include <fmt/core.h>

#include <cstdio>

#include "install/changes.h"

namespace muster::cli {

// Each change is a line of the output, after the prefix. Notes go to standard error.
inline install::Changes printedChanges(kube::Client& client, bool dryRun, std::string_view prefix = {}) {
  return {.client = client,
          .dryRun = dryRun,
          .progress =
              [=](const std::string& object, std::string_view outcome) {
                fmt::print("{}{} {}{}\n", prefix, object, outcome, dryRun ? " (dry run)" : "");
                std::fflush(stdout);
              },
          .note = [](const std::string& sentence) { fmt::print(stderr, "note: {}\n", sentence); }};
}

}  // namespace muster::cli
