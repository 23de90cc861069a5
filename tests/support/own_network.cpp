#include "support/own_network.h"

#include <sched.h>
#include <unistd.h>

#include <fstream>

#include "base/process.h"

namespace muster::test {

bool enterOwnNetwork() {
  const uid_t user = getuid();
  if (unshare(CLONE_NEWNET) != 0) {
    if (unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0) return false;
    std::ofstream("/proc/self/uid_map") << "0 " << user << " 1";
  }
  return runProgram({"ip", "link", "set", "lo", "up"}).exitCode == 0 &&
         runProgram({"ip", "address", "add", kPodAddress, "dev", "lo"}).exitCode == 0;
}

}  // namespace muster::test
