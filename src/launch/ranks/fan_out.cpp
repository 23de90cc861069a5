#include "launch/ranks/fan_out.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <list>

#include "base/error.h"
#include "base/spawn.h"
#include "kube/transport.h"

namespace muster::launch {
namespace {

using manifest::Value;

// One rank's kubectl.
class RankCommand {
 public:
  RankCommand(kube::EventLoop& loop, const FanOut& fanOut, int rank, const std::vector<std::string>& arguments)
      : loop_(loop),
        fanOut_(fanOut),
        rank_(rank),
        printers_{{{stdout, fanOut.prefixOf(rank)}, {stderr, fanOut.prefixOf(rank)}}},
        deadline_(steadyClock() + fanOut.timeout) {
    const OwnedDescriptor nothing(open("/dev/null", O_RDONLY | O_CLOEXEC));
    pid_ = spawn(arguments, {.streams = {nothing.get(), pipes_[0].writer.get(), pipes_[1].writer.get()}});
    for (const size_t stream : {0, 1}) {
      pipes_[stream].writer.reset();
      loop_.watchDescriptor(pipes_[stream].reader.get(), EPOLLIN,
                            [this, stream](uint32_t /*events*/) { relay(stream); });
    }
  }

  // Whether it is over.
  bool settle(RankFailures& failures) {
    int status = 0;
    if (pipes_[0].reader.get() < 0 && pipes_[1].reader.get() < 0 && waitpid(pid_, &status, WNOHANG) == pid_) {
      if (status != 0) failures[rank_] = fmt::format("exit code {}", exitCodeOf(status));
      return true;
    }
    if (steadyClock() < deadline_) return false;
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
    for (const size_t stream : {0, 1}) end(stream);
    failures[rank_] = stillRunning(fanOut_);
    return true;
  }

 private:
  void relay(size_t stream) {
    std::array<char, 1 << 16> chunk{};
    const ssize_t size = read(pipes_[stream].reader.get(), chunk.data(), chunk.size());
    if (size <= 0) return end(stream);
    printers_[stream].take({chunk.data(), static_cast<size_t>(size)});
  }

  void end(size_t stream) {
    if (pipes_[stream].reader.get() < 0) return;
    printers_[stream].finish();
    loop_.forgetDescriptor(pipes_[stream].reader.get());
    pipes_[stream].reader.reset();
  }

  kube::EventLoop& loop_;
  const FanOut& fanOut_;
  int rank_;
  std::array<RankPrinter, 2> printers_;
  std::array<Pipe, 2> pipes_{makePipe(), makePipe()};
  Time deadline_;
  int pid_ = 0;
};

class RankLogs {
 public:
  RankLogs(const kube::Config& config, const FanOut& fanOut, const LogOptions& options)
      : client_(loop_, config), fanOut_(fanOut), options_(options) {}

  RankFailures print(const RankedJob& job) {
    for (const int rank : fanOut_.ranks) {
      open_.emplace(rank, RankPrinter(stdout, fanOut_.prefixOf(rank)));
      start(rank, job.pods[rank]);
    }
    loop_.runUntil([this] { return open_.empty(); }, fanOut_.timeout);
    while (!open_.empty()) end(open_.begin()->first, stillRunning(fanOut_));
    return failures_;
  }

 private:
  void start(int rank, const Value& pod) {
    const bool pending = pod["status"]["phase"].text("Pending") == "Pending";
    // An init container has a log while its pod is pending.
    bool asksForInit = false;
    for (const Value& init : pod["status"]["initContainerStatuses"].items()) {
      asksForInit |= init["name"] == fanOut_.container && init["state"]["waiting"].isNull();
    }
    if (pod.isNull() || (pending && !asksForInit)) return end(rank, whyNotRunning(pod));
    const std::string path =
        kube::resources::pods().path(pod["metadata"]["namespace"].text(), pod["metadata"]["name"].text());
    std::string url = kube::withQuery(path + "/log", "container", containerOfPod(pod, fanOut_.container));
    url += fmt::format("&previous={}&timestamps={}", options_.previous, options_.timestamps);
    if (options_.tail >= 0) url += fmt::format("&tailLines={}", options_.tail);
    client_.transport().start(
        {.path = url, .accept = "application/json, */*", .timeout = kNever},
        [this, rank, pod](const kube::Transport::Result& result) {
          if (!result.retryAfter) return end(rank, result.response.ok() ? "" : result.response.message);
          loop_.after(*result.retryAfter, [this, rank, pod] { start(rank, pod); });
        },
        [this, rank](std::string& received) { open_.at(rank).take(std::exchange(received, {})); });
  }

  void end(int rank, const std::string& failure) {
    open_.extract(rank).mapped().finish();
    if (!failure.empty()) failures_[rank] = failure;
  }

  kube::EventLoop loop_;
  kube::Client client_;
  const FanOut& fanOut_;
  const LogOptions& options_;
  std::map<int, RankPrinter> open_;
  RankFailures failures_;
};

}  // namespace

void allowManyDescriptors() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

std::string stillRunning(const FanOut& fanOut) { return "still running after " + formatDuration(fanOut.timeout); }

void RankPrinter::take(std::string_view bytes) {
  // A progress bar may never end its line.
  constexpr size_t kLongestLine = 1 << 20;
  std::string lines;
  for (size_t end = 0; !prefix_.empty() && (end = bytes.find('\n')) != std::string_view::npos;
       bytes.remove_prefix(end + 1)) {
    lines.append(prefix_).append(std::exchange(partial_, {})).append(bytes.substr(0, end + 1));
  }
  (prefix_.empty() ? lines : partial_) += bytes;
  fwrite(lines.data(), 1, lines.size(), file_);
  fflush(file_);
  if (partial_.size() > kLongestLine) finish();
}

void RankPrinter::finish() {
  if (!partial_.empty()) take("\n");
}

std::string FanOut::prefixOf(int rank) const {
  if (!prefixed || (bareIfAlone && ranks.size() == 1)) return "";
  return fmt::format("[{:>{}}] ", rank, std::to_string(ranks.back()).size());
}

std::string describeFailures(const RankFailures& failures) {
  std::map<std::string, std::vector<int>> byCause;
  for (const auto& [rank, cause] : failures) byCause[cause].push_back(rank);
  std::string text;
  for (const auto& [rank, cause] : failures) {
    const std::vector<int>& ranks = byCause[cause];
    if (rank == ranks.front())
      text += fmt::format("{} {}: {}\n", ranks.size() == 1 ? "rank" : "ranks", describeRanks(ranks), cause);
  }
  return text;
}

std::string whyNotRunning(const Value& pod) {
  if (pod.isNull()) return "no pod";
  return pod["status"]["phase"] == "Running" ? "" : "the pod is " + stateOfPod(pod);
}

std::vector<std::string> kubectlExec(std::vector<std::string> kubectl, const Value& pod, const std::string& container,
                                     const std::vector<std::string>& command) {
  kubectl.insert(kubectl.begin() + 1, "exec");
  kubectl.insert(kubectl.end(),
                 {fmt::format("--namespace={}", pod["metadata"]["namespace"].text()),
                  "--container=" + containerOfPod(pod, container), std::string(pod["metadata"]["name"].text()), "--"});
  kubectl.insert(kubectl.end(), command.begin(), command.end());
  return kubectl;
}

RankFailures execOnRanks(const RankedJob& job, const FanOut& fanOut, const std::vector<std::string>& kubectl,
                         const std::vector<std::string>& command, int parallel) {
  allowManyDescriptors();
  kube::EventLoop loop;
  RankFailures failures;
  std::list<RankCommand> running;
  auto next = fanOut.ranks.begin();
  while (next != fanOut.ranks.end() || !running.empty()) {
    for (; next != fanOut.ranks.end() && (parallel == 0 || std::ssize(running) < parallel); ++next) {
      const Value& pod = job.pods[*next];
      if (std::string problem = whyNotRunning(pod); !problem.empty()) {
        failures[*next] = std::move(problem);
      } else {
        running.emplace_back(loop, fanOut, *next, kubectlExec(kubectl, pod, fanOut.container, command));
      }
    }
    loop.runFor(10);
    running.remove_if([&](RankCommand& it) { return it.settle(failures); });
  }
  return failures;
}

RankFailures printLogsOfRanks(kube::Client& client, const RankedJob& job, const FanOut& fanOut,
                              const LogOptions& options) {
  allowManyDescriptors();
  return RankLogs(client.config(), fanOut, options).print(job);
}

}  // namespace muster::launch
