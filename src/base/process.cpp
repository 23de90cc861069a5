#include "base/process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <sstream>
#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "base/spawn.h"

namespace muster {
namespace {

// False if the deadline came before both pipes closed.
bool readUntilClosed(const Pipe& output, const Pipe& errors, Time deadline, RunResult& result) {
  std::array<pollfd, 2> open{{{output.reader.get(), POLLIN, 0}, {errors.reader.get(), POLLIN, 0}}};
  std::array<char, 1 << 16> chunk{};
  while (open[0].fd >= 0 || open[1].fd >= 0) {
    const Duration left = deadline - steadyClock();
    if (left <= 0) return false;
    if (poll(open.data(), open.size(), static_cast<int>(std::min(left, kHour))) <= 0) continue;
    for (pollfd& stream : open) {
      if (stream.revents == 0) continue;
      const ssize_t size = read(stream.fd, chunk.data(), chunk.size());
      if (size > 0) {
        (&stream == open.data() ? result.output : result.errors).append(chunk.data(), size);
      } else {
        stream.fd = -1;
      }
    }
  }
  return true;
}

// Empty once the process is gone.
std::string readProcessFile(int pid, std::string_view name) {
  try {
    return readFile(fmt::format("/proc/{}/{}", pid, name));
  } catch (const InputError&) {
    return "";
  }
}

struct ProcessStat {
  bool ended = false;
  double cpuSeconds = 0;
  std::string birth;
};

std::optional<ProcessStat> statOf(int pid) {
  const std::string text = readProcessFile(pid, "stat");
  // Numbered as in proc(5). The second field, the name, may hold anything.
  std::vector<std::string> fields(3);
  std::istringstream rest(text.substr(text.rfind(')') + 1));
  for (std::string field; rest >> field;) fields.push_back(field);
  if (fields.size() <= 22) return std::nullopt;
  static const std::string kBoot = readFile("/proc/sys/kernel/random/boot_id").substr(0, 36);
  const double ticks = std::stod(fields[14]) + std::stod(fields[15]);
  // The first thread turns into a zombie while the others may still hold the process's ports.
  const bool ended = (fields[3] == "Z" || fields[3] == "X") && std::stoi(fields[20]) <= 1;
  return ProcessStat{ended, ticks / static_cast<double>(sysconf(_SC_CLK_TCK)), kBoot + "/" + fields[22]};
}

}  // namespace

std::string findProgram(const std::string& name) {
  const auto runnable = [](const std::string& path) {
    struct stat status{};
    return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && access(path.c_str(), X_OK) == 0;
  };
  if (name.contains('/')) return runnable(name) ? name : "";
  const char* path = std::getenv("PATH");
  std::istringstream folders(path != nullptr ? path : "");
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::string candidate = fmt::format("{}/{}", folder, name);
    if (!folder.empty() && runnable(candidate)) return candidate;
  }
  return "";
}

RunResult runProgram(const std::vector<std::string>& arguments, const RunOptions& options) {
  // Input in a file, unlike in a pipe, can neither block nor raise SIGPIPE.
  const OwnedDescriptor input(memfd_create("input", MFD_CLOEXEC));
  if (pwrite(input.get(), options.input.data(), options.input.size(), 0) != std::ssize(options.input)) {
    fail("cannot pass input to {}: {}", arguments.at(0), std::strerror(errno));
  }
  Pipe output = makePipe();
  Pipe errors = makePipe();
  const std::array streams{options.interactive ? STDIN_FILENO : input.get(), output.writer.get(),
                           options.interactive || options.showsErrors ? STDERR_FILENO : errors.writer.get()};
  const int pid = spawn(arguments, {.streams = streams, .environment = options.environment});
  output.writer.reset();
  errors.writer.reset();

  RunResult result;
  const Time deadline = steadyClock() + options.timeout;
  int status = 0;
  bool finished = readUntilClosed(output, errors, deadline, result);
  while (finished && waitpid(pid, &status, WNOHANG) == 0) {
    finished = steadyClock() < deadline;
    poll(nullptr, 0, 1);
  }
  if (!finished) {
    kill(pid, SIGKILL);
    waitpid(pid, nullptr, 0);
    fail("{} did not finish within {}", arguments[0], formatDuration(options.timeout));
  }
  result.exitCode = exitCodeOf(status);
  return result;
}

Process Process::start(const std::vector<std::string>& arguments, const std::string& logPath, Lifetime lifetime) {
  const OwnedDescriptor nothing(open("/dev/null", O_RDONLY | O_CLOEXEC));
  const OwnedDescriptor log(open(logPath.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  if (log.get() < 0) fail("cannot write {}: {}", logPath, std::strerror(errno));
  const int pid = spawn(arguments, {.streams = {nothing.get(), log.get(), log.get()},
                                    .ownSession = true,
                                    .endsWithParent = lifetime == Lifetime::EndsWithParent});
  return find(pid).value_or(Process(pid, ""));
}

std::optional<Process> Process::find(int pid) {
  const auto stat = statOf(pid);
  return stat ? std::optional(Process(pid, stat->birth)) : std::nullopt;
}

bool Process::running() const {
  const auto stat = statOf(pid_);
  return stat && stat->birth == birth_ && !stat->ended;
}

std::optional<ProcessUsage> Process::usage() const {
  const auto stat = statOf(pid_);
  const std::string status = readProcessFile(pid_, "status");
  constexpr std::string_view kPeak = "VmHWM:";
  const size_t peak = status.find(kPeak);
  if (!stat || stat->birth != birth_ || peak == std::string::npos) return std::nullopt;
  return ProcessUsage{stat->cpuSeconds, std::stoll(status.substr(peak + kPeak.size())) * 1024};
}

void Process::signal(int number) const {
  if (running()) kill(pid_, number);
}

std::optional<int> Process::wait(Duration timeout) const {
  const Time deadline = steadyClock() + timeout;
  while (running()) {
    if (steadyClock() >= deadline) return std::nullopt;
    poll(nullptr, 0, 10);
  }
  const auto stat = statOf(pid_);
  int status = 0;
  return stat && stat->birth == birth_ && waitpid(pid_, &status, 0) == pid_ ? exitCodeOf(status) : -1;
}

int Process::stop(Duration grace) const {
  signal(grace > 0 ? SIGTERM : SIGKILL);
  if (const auto exitCode = wait(grace)) return *exitCode;
  signal(SIGKILL);
  if (const auto exitCode = wait(kMinute)) return *exitCode;
  fail("process {} does not stop", pid_);
}

}  // namespace muster
