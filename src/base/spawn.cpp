#include "base/spawn.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>
#include <cstring>

#include "base/error.h"
#include "base/process.h"

namespace muster {
namespace {

std::vector<char*> pointersTo(const std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (const std::string& text : texts) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> environmentWith(const std::vector<std::string>& additions) {
  std::vector<std::string> all;
  for (char** entry = environ; *entry != nullptr; ++entry) all.emplace_back(*entry);
  for (const std::string& addition : additions) {
    const std::string prefix = addition.substr(0, addition.find('=') + 1);
    std::erase_if(all, [&](const std::string& entry) { return entry.starts_with(prefix); });
    all.push_back(addition);
  }
  return all;
}

// Runs between fork and exec, so it allocates nothing. Anyone but root needs a user namespace too.
void takeHostname(const std::string& name, const std::string& userMap) {
  const bool isRoot = geteuid() == 0;
  if (unshare(isRoot ? CLONE_NEWUTS : CLONE_NEWUTS | CLONE_NEWUSER) != 0) return;
  if (!isRoot && write(open("/proc/self/uid_map", O_WRONLY | O_CLOEXEC), userMap.data(), userMap.size()) < 0) return;
  [[maybe_unused]] const int failed = sethostname(name.data(), name.size());
}

}  // namespace

Pipe makePipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail("cannot make a pipe: {}", std::strerror(errno));
  return {OwnedDescriptor(ends[0]), OwnedDescriptor(ends[1])};
}

// posix_spawn cannot tie a child's life to its parent's, so this forks.
int spawn(const std::vector<std::string>& arguments, const ChildSetup& setup) {
  const std::string path = findProgram(arguments.at(0));
  if (path.empty()) {
    fail("cannot start {}: {}", arguments[0], arguments[0].contains('/') ? "no such program" : "it is not on PATH");
  }
  const std::vector<std::string> environment = environmentWith(setup.environment);
  const std::vector<char*> argumentPointers = pointersTo(arguments);
  const std::vector<char*> environmentPointers = pointersTo(environment);
  const std::string userMap = fmt::format("{0} {0} 1", geteuid());
  Pipe failure = makePipe();
  const int pid = fork();
  if (pid < 0) fail("cannot start {}: {}", arguments[0], std::strerror(errno));
  if (pid == 0) {
    if (setup.ownSession) setsid();
    if (setup.ownSession && isatty(setup.streams[0]) != 0) ioctl(setup.streams[0], TIOCSCTTY, 0);
    if (!setup.hostname.empty()) takeHostname(setup.hostname, userMap);
    if (setup.endsWithParent) prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (int stream = 0; stream < 3; ++stream) dup2(setup.streams[stream], stream);
    // A child that outlives us must not keep our locks and pipes open.
    constexpr int kFailure = 3;
    dup3(failure.writer.get(), kFailure, O_CLOEXEC);
    closefrom(kFailure + 1);
    execve(path.c_str(), argumentPointers.data(), environmentPointers.data());
    const int cause = errno;
    _exit(write(kFailure, &cause, sizeof cause) > 0 ? 127 : 126);
  }
  failure.writer.reset();
  int cause = 0;
  if (read(failure.reader.get(), &cause, sizeof cause) <= 0) return pid;
  waitpid(pid, nullptr, 0);
  fail("cannot start {}: {}", arguments[0], std::strerror(cause));
}

int exitCodeOf(int status) { return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status); }

}  // namespace muster
