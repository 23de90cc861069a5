#include "cli/workload_ranks.h"

namespace muster::cli {

void addRankCommands(Command /*workload*/) {}

}  // namespace muster::cli
