#include "cli/workload_ranks.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "base/error.h"
#include "base/files.h"
#include "base/own_program.h"
#include "base/process.h"
#include "base/shell.h"
#include "base/strings.h"
#include "cli/cluster_target.h"
#include "launch/ranks/fan_out.h"
#include "launch/ranks/follow.h"
#include "launch/ranks/ssh_config.h"
#include "manifest/json.h"
#include "report/table.h"

namespace muster::cli {
namespace {

using manifest::Value;

struct RankArguments {
  TargetFlags target;
  std::string space;
  std::string name;
  std::string output = "table";
  std::vector<std::string> ranks;
  bool all = false;
  std::string container;
  Duration timeout = 0;
  bool noPrefix = false;
  // On one rank, `muster logs` and `muster exec` behave as kubectl does.
  bool bareIfAlone = false;
  std::vector<std::string> command;
  bool input = false;
  bool terminal = false;
  int parallel = 0;
  bool follow = false;
  launch::LogOptions logs;
  std::string user;
  std::string sshFolder;
  bool remove = false;
  std::string publicKeyFile;
};

// A job, and the way to its cluster.
class RankSession {
 public:
  explicit RankSession(const RankArguments& arguments)
      : session_(arguments.target.resolvedForReading()),
        job_(launch::findRankedJob(
            client(), arguments.space.empty() ? client().config().defaultNamespace : arguments.space, arguments.name)) {
  }

  kube::Client& client() { return session_.client(); }
  const launch::RankedJob& job() const { return job_; }

  std::vector<std::string> kubectl(const std::vector<std::string>& flags = {}) {
    launch::requireProgram("kubectl");
    std::vector<std::string> words = session_.kubectlFlags();
    words.insert(words.begin(), "kubectl");
    words.insert(words.end(), flags.begin(), flags.end());
    return words;
  }

  void requirePods() const {
    if (job_.all().empty()) fail("{} has no pods yet", job_.name);
  }

  const Value& runningPod(int rank) const {
    const std::string problem = launch::whyNotRunning(job_.pods[rank]);
    if (!problem.empty()) fail("rank {} of {}: {}", rank, job_.name, problem);
    return job_.pods[rank];
  }

  // `muster workload VERB`, pinned to this cluster whatever the current context or folder becomes.
  std::vector<std::string> pinnedCommand(const std::string& verb) {
    std::vector<std::string> words{ownExecutable(), "workload", verb, job_.kind + "/" + job_.name,
                                   "--namespace=" + job_.space};
    const kube::Config& config = client().config();
    if (config.file.empty()) return words;
    words.push_back("--context=" + config.context);
    const char* listed = std::getenv("KUBECONFIG");
    std::vector<std::string_view> files = split(listed != nullptr ? listed : "", ':');
    std::erase(files, std::string_view());
    if (files.size() > 1 && std::ranges::count(files, config.file) > 0) {
      const auto absolute = [](std::string_view file) { return std::filesystem::absolute(file).string(); };
      words.insert(words.begin(), {"env", "KUBECONFIG=" + joined(files, ":", absolute)});
    } else {
      words.push_back("--kubeconfig=" + std::filesystem::absolute(config.file).string());
    }
    return words;
  }

 private:
  launch::Session session_;
  launch::RankedJob job_;
};

// It names no ranks unless --rank does.
launch::FanOut fanOutAsTyped(const RankArguments& arguments, const launch::RankedJob& job) {
  if (arguments.all && !arguments.ranks.empty()) refuse("give --rank or --all, not both");
  const int count = job.pods.empty() ? launch::kMaxRanks : static_cast<int>(job.pods.size());
  return {launch::parseRanks(arguments.ranks, count), arguments.container,
          arguments.timeout > 0 ? arguments.timeout : kNever, !arguments.noPrefix, arguments.bareIfAlone};
}

launch::FanOut fanOutOf(const RankArguments& arguments, const RankSession& session, bool allByDefault) {
  const launch::RankedJob& job = session.job();
  launch::FanOut fanOut = fanOutAsTyped(arguments, job);
  session.requirePods();
  if (!fanOut.ranks.empty()) return fanOut;
  fanOut.ranks = job.all();
  if (!arguments.all && !allByDefault) fanOut.ranks.resize(1);
  // Which task of an array this is, only the prefix says.
  fanOut.bareIfAlone &= !job.sparse;
  return fanOut;
}

int reportRankFailures(const launch::RankFailures& failures) {
  for (const std::string& line : launch::linesOf(launch::describeFailures(failures)))
    fmt::print(stderr, "muster: {}\n", report::printable(line));
  return failures.empty() ? 0 : 1;
}

[[noreturn]] void becomeProgram(std::vector<std::string> words) {
  std::vector<char*> pointers(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) pointers[i] = words[i].data();
  execvp(pointers[0], pointers.data());
  fail("cannot start {}: {}", words[0], std::strerror(errno));
}

int runRankPods(const RankArguments& arguments) {
  const RankSession session(arguments);
  report::Table table({"RANK", "POD", "NODE", "STATE", "RESTARTS"});
  Value result = Value::object({{"pods", Value::array()}, {"missing", Value::array()}});
  for (const int rank : session.job().all()) {
    const Value& pod = session.job().pods[rank];
    const Value& name = pod["metadata"]["name"];
    const Value& node = pod["spec"]["nodeName"];
    table.add({std::to_string(rank), std::string(name.text("-")), std::string(node.text("-")), launch::stateOfPod(pod),
               pod.isNull() ? "-" : std::to_string(launch::restartsOfPod(pod))});
    if (pod.isNull()) {
      result.at("missing").push(rank);
      continue;
    }
    result.at("pods").push(Value::object({{"rank", rank},
                                          {"name", name},
                                          {"node", node.text()},
                                          {"state", launch::stateOfPod(pod)},
                                          {"restarts", launch::restartsOfPod(pod)},
                                          {"ip", pod["status"]["podIP"].text()}}));
  }
  fmt::print("{}", arguments.output == "json" ? manifest::toPrettyJson(result) : table.render());
  return 0;
}

int runRankExec(const RankArguments& arguments) {
  if (arguments.command.empty()) refuse("give a command after --, as in: muster exec NAME --all -- nvidia-smi");
  RankSession session(arguments);
  const launch::FanOut fanOut = fanOutOf(arguments, session, false);
  const bool interactive = arguments.input || arguments.terminal;
  if (interactive && (fanOut.ranks.size() > 1 || arguments.timeout > 0))
    refuse("-i and -t take one rank, and no --timeout");
  std::vector<std::string> kubectl = session.kubectl();
  if (arguments.input) kubectl.emplace_back("--stdin");
  if (arguments.terminal) kubectl.emplace_back("--tty");
  const auto commandFor = [&](int rank) {
    return launch::kubectlExec(kubectl, session.runningPod(rank), arguments.container, arguments.command);
  };
  if (arguments.target.dryRun) {
    for (const int rank : fanOut.ranks) fmt::print("{}\n", shellLine(commandFor(rank)));
    return 0;
  }
  const bool alone = fanOut.bareIfAlone && fanOut.ranks.size() == 1 && arguments.timeout == 0;
  if (interactive || alone) becomeProgram(commandFor(fanOut.ranks.front()));
  return reportRankFailures(launch::execOnRanks(session.job(), fanOut, kubectl, arguments.command, arguments.parallel));
}

int runRankLogs(const RankArguments& arguments) {
  RankSession session(arguments);
  const launch::RankedJob& job = session.job();
  // An earlier run of a container has ended, so there is nothing to follow.
  if (arguments.follow && !arguments.logs.previous) {
    const launch::Followed followed =
        launch::followLogs(session.client(), job.found, fanOutAsTyped(arguments, job), arguments.logs);
    if (followed.ending && followed.ending->how != launch::JobEnding::How::Succeeded)
      launch::reportBadEnd(job.name, followed);
    return reportRankFailures(followed.failures);
  }
  if (std::ranges::all_of(job.pods, &Value::isNull))
    fail("{0} has no pods. `muster logs -f {0}` waits for them, and `muster explain {0}` says why", job.name);
  return reportRankFailures(
      launch::printLogsOfRanks(session.client(), job, fanOutOf(arguments, session, true), arguments.logs));
}

std::string userInContainer(RankSession& session, const RankArguments& arguments) {
  for (const Value& pod : session.job().pods) {
    if (arguments.target.dryRun || !launch::whyNotRunning(pod).empty()) continue;
    const RunResult asked = runProgram(launch::kubectlExec(session.kubectl(), pod, arguments.container, {"id", "-un"}),
                                       {.timeout = kMinute});
    const std::string answer = asked.exitCode == 0 ? asked.output : asked.errors;
    if (asked.exitCode == 0) return answer.substr(0, answer.find('\n'));
    fail("cannot ask {} for its user's name, so give --user: {}", pod["metadata"]["name"].text(),
         report::printable(answer.substr(0, answer.find('\n'))));
  }
  fmt::print(stderr,
             "No running pod was asked for its user's name, so the aliases log in as root. --user changes that.\n");
  return "root";
}

launch::SshFolder sshFolderOf(const RankArguments& arguments) {
  const char* home = std::getenv("HOME");
  if (arguments.sshFolder.empty() && (home == nullptr || *home == '\0')) refuse("HOME is not set: give --ssh-dir");
  return launch::SshFolder(arguments.sshFolder.empty() ? fmt::format("{}/.ssh", home) : arguments.sshFolder);
}

std::string sshEntriesOf(RankSession& session, const RankArguments& arguments, const launch::SshFolder& folder) {
  session.requirePods();
  if (const std::string host = folder.clash(session.job()); !host.empty()) {
    fail("{} has its own Host {}, which an alias would hide: rename that, or give --ssh-dir", folder.configPath(),
         host);
  }
  std::vector<std::string> proxy = session.pinnedCommand("ssh-proxy");
  proxy.push_back("--public-key=" + folder.keyPath() + ".pub");
  if (!arguments.container.empty()) proxy.push_back("--container=" + arguments.container);
  const std::string user = arguments.user.empty() ? userInContainer(session, arguments) : arguments.user;
  return launch::sshEntries(session.job(), user, folder.keyPath(), proxy);
}

std::string sshCommandOf(const RankArguments& arguments, const launch::SshFolder& folder) {
  return arguments.sshFolder.empty() ? "ssh" : "ssh -F " + shellQuoted(folder.configPath());
}

int runRankSshConfig(const RankArguments& arguments) {
  const launch::SshFolder folder = sshFolderOf(arguments);
  if (arguments.remove) {
    const std::string name = arguments.name.substr(arguments.name.find('/') + 1);
    const char* done = arguments.target.dryRun ? "Would remove" : folder.remove(name) ? "Removed" : "There is no";
    fmt::print("{} {}\n", done, folder.pathFor(name));
    return 0;
  }
  RankSession session(arguments);
  const launch::RankedJob& job = session.job();
  const std::string entries = sshEntriesOf(session, arguments, folder);
  if (arguments.target.dryRun) {
    fmt::print("{}", entries);
    return 0;
  }
  folder.install(job.name, entries);
  const std::string ssh = sshCommandOf(arguments, folder);
  fmt::print("Wrote {}\nRank 0: {} {}\n", folder.pathFor(job.name), ssh, job.name);
  if (const int last = launch::aliasCount(job) - 1; last > 0)
    fmt::print("Rank {}: {} {}\n", last, ssh, launch::aliasOf(job, last));
  return 0;
}

int runRankSshProxy(const RankArguments& arguments) {
  const std::string key = readFile(arguments.publicKeyFile);
  if (!key.starts_with("ssh-")) refuse("{} is not a public key", arguments.publicKeyFile);
  RankSession session(arguments);
  const int rank = fanOutOf(arguments, session, false).ranks.front();
  if (rank >= launch::aliasCount(session.job())) fail("rank {} of {}: no pod", rank, session.job().name);
  becomeProgram(launch::kubectlExec(session.kubectl({"--stdin"}), session.runningPod(rank), arguments.container,
                                    launch::sshServerCommand(key.substr(0, key.find('\n')))));
}

std::shared_ptr<RankArguments> addRankBasics(Command& command, int (*run)(const RankArguments&)) {
  auto arguments = std::make_shared<RankArguments>();
  command.option("NAME", arguments->name, "A job or a SkyPilot cluster; KIND/NAME if two share the name").required();
  arguments->target.addTo(command);
  command.option("-n,--namespace", arguments->space, "Instead of the context's").valueName("NAME");
  if (run != runRankPods) {
    command.option("-c,--container", arguments->container, "Instead of the pod's default").valueName("NAME");
  }
  command.run([arguments, run] { return run(*arguments); });
  return arguments;
}

void addRankChoice(Command& command, RankArguments& arguments, const std::string& otherwise) {
  command.option("--rank", arguments.ranks, "3, 0-7 or 1,4-6; otherwise " + otherwise).valueName("RANKS");
  command.toggle("--all", arguments.all, "Every rank");
  command.duration("--timeout", arguments.timeout, "Give up on a rank after this long, and name it");
  command.toggle("--no-prefix", arguments.noPrefix, "Leave the output as it comes");
}

void addExecAndLogsTo(Command parent, bool bareIfAlone) {
  Command exec = parent.subcommand("exec", "Run a command on some ranks, or all, at once");
  const auto executing = addRankBasics(exec, runRankExec);
  executing->bareIfAlone = bareIfAlone;
  addRankChoice(exec, *executing, "rank 0");
  exec.option("--parallel", executing->parallel, "At most this many ranks at a time; 0 is all")
      .valueName("N")
      .between(0, 1e6);
  exec.toggle("-i,--stdin", executing->input, "Pass standard input to one rank");
  exec.toggle("-t,--tty", executing->terminal, "Give it a terminal");
  exec.option("COMMAND", executing->command, "After --, the program and its arguments");

  Command logs = parent.subcommand("logs", "Print the logs of a job's ranks");
  const auto logging = addRankBasics(logs, runRankLogs);
  logging->bareIfAlone = bareIfAlone;
  addRankChoice(logs, *logging, "all");
  logs.toggle("-f,--follow", logging->follow, "Wait for the job to start, and follow it to its end");
  logs.toggle("-p,--previous", logging->logs.previous, "Of each container before its last restart");
  logs.toggle("--timestamps", logging->logs.timestamps, "Start each line with its time");
  logs.option("--tail", logging->logs.tail, "Only this many of the last lines; -1 is all").valueName("N");
}

}  // namespace

void addLogsAndExec(Command root) { addExecAndLogsTo(root, true); }

std::string writeSshAliases(const TargetFlags& target, const launch::FoundJob& job, const std::string& sshFolder) {
  // No pod runs yet that could be asked for its user.
  const RankArguments arguments{
      .target = target, .space = job.space(), .name = job.reference(), .user = "root", .sshFolder = sshFolder};
  const launch::SshFolder folder = sshFolderOf(arguments);
  RankSession session(arguments);
  folder.install(job.name(), sshEntriesOf(session, arguments, folder));
  const std::string head =
      fmt::format("While it runs, `{} {}` reaches it", sshCommandOf(arguments, folder), job.name());
  return launch::aliasCount(session.job()) == 1 ? head + "."
                                                : fmt::format("{}s head, and {}-workerN its node N.", head, job.name());
}

void addRankCommands(Command workload) {
  Command pods = workload.subcommand("pods", "List a job's pods by rank");
  pods.option("-o,--output", addRankBasics(pods, runRankPods)->output, "The format").oneOf({"table", "json"});

  addExecAndLogsTo(workload, false);

  Command config = workload.subcommand("ssh-config", "Write the SSH aliases NAME, NAME-worker1, ...");
  const auto configuring = addRankBasics(config, runRankSshConfig);
  config.option("--user", configuring->user, "Instead of the user that the container runs as").valueName("NAME");
  config.option("--ssh-dir", configuring->sshFolder, "Instead of ~/.ssh").valueName("FOLDER");
  config.toggle("--remove", configuring->remove, "Remove the job's aliases");

  Command proxy = workload.subcommand("ssh-proxy", "What those aliases run, to reach a rank");
  const auto proxying = addRankBasics(proxy, runRankSshProxy);
  proxy.option("--rank", proxying->ranks, "The rank").valueName("N").required();
  proxy.option("--public-key", proxying->publicKeyFile, "The key to let in").valueName("FILE").required();
}

}  // namespace muster::cli
