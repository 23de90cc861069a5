#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace muster::launch {

// On a Job that runs an array. It holds what --array was given.
inline constexpr std::string_view kArrayAnnotation = "muster.dev/array";
inline constexpr int kMostArrayTasks = 10'000;

struct TaskArray {
  // By completion index.
  std::vector<int> indexes;
  // The same for bash to expand: "{0..199..1} 300".
  std::string braces;
  // This is 0 where no limit is stated.
  int atOnce = 0;
};

// As Slurm spells it: "0-199%16", "1,3,5" or "0-15:4". Throws InputError.
TaskArray parseArray(std::string_view text);

}  // namespace muster::launch
