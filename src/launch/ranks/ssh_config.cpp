#include "launch/ranks/ssh_config.h"

#include <fcntl.h>
#include <re2/re2.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <set>
#include <sstream>

#include "base/assets.h"
#include "base/error.h"
#include "base/files.h"
#include "base/process.h"
#include "base/spawn.h"
#include "base/text.h"

namespace muster::launch {
namespace {

bool isControlByte(unsigned char byte) { return byte < 0x20 || byte == 0x7f; }

// ssh checks the line's quotes by its own rules, expands % and hands the rest to the user's shell. A backslash before
// each special character is the one spelling that all of them read alike.
std::string proxyWord(const std::string& word) {
  if (word.empty() || std::ranges::any_of(word, isControlByte)) {
    refuse("an SSH config cannot carry an empty word, a line break or a control character: check the paths and names");
  }
  std::string escaped;
  for (const char c : word) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < 0x80 && std::isalnum(byte) == 0 && !std::string_view("/._-=:,@+").contains(c)) escaped += '\\';
    if (c == '%') escaped += '%';
    escaped += c;
  }
  return escaped;
}

std::string textIfAny(const std::string& path) { return access(path.c_str(), F_OK) == 0 ? readFile(path) : ""; }

void checkFileName(const std::string& job) {
  if (!RE2::FullMatch(job, R"([[:alnum:]][-\w.]*)")) refuse("\"{}\" cannot be a job's name", job);
}

}  // namespace

SshFolder::SshFolder(const std::string& path) : path_(std::filesystem::absolute(path).lexically_normal()) {
  if (path_.ends_with('/')) path_.pop_back();
  // Include and IdentityFile expand these, each ssh in its own way.
  if (path_.find_first_of("\"\\%$*?[") != std::string::npos || std::ranges::any_of(path_, isControlByte)) {
    refuse(
        "an SSH config cannot name a folder with any of \"\\%$*?[ or a control character in its path: give --ssh-dir");
  }
}

void SshFolder::install(const std::string& job, const std::string& entries) const {
  checkFileName(job);
  for (const std::string& folder : {path_, path_ + "/muster"}) {
    if (mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) fail("cannot make {}: {}", folder, std::strerror(errno));
  }
  const OwnedDescriptor lock(open((path_ + "/muster").c_str(), O_RDONLY | O_CLOEXEC));
  if (flock(lock.get(), LOCK_EX) != 0) fail("cannot lock {}/muster: {}", path_, std::strerror(errno));
  if (access(keyPath().c_str(), F_OK) != 0) {
    const RunResult made = runProgram({"ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "muster", "-f", keyPath()});
    if (made.exitCode != 0) fail("ssh-keygen could not make {}: {}", keyPath(), made.errors);
  }
  writeFile(pathFor(job), entries, 0600);

  // Below a Host line, an Include would apply to that host alone.
  const std::string include = fmt::format("Include \"{}\"", pathFor("*"));
  const std::string config = textIfAny(configPath());
  if (config.starts_with(include) || config.contains("\n" + include)) return;
  // A config is often a link into a folder of dotfiles.
  const std::string target = std::filesystem::weakly_canonical(configPath());
  struct stat existing{};
  const unsigned mode = stat(target.c_str(), &existing) == 0 ? existing.st_mode & 0777 : 0600;
  try {
    writeFile(target, include + "\n\n" + config, mode);
  } catch (const Error& error) {
    fail("{}. Put this line at its top yourself:\n  {}", error.what(), include);
  }
}

bool SshFolder::remove(const std::string& job) const {
  checkFileName(job);
  return std::filesystem::remove(pathFor(job));
}

std::string SshFolder::clash(const RankedJob& job) const {
  std::set<std::string> hosts;
  std::istringstream lines(textIfAny(configPath()));
  for (std::string line; std::getline(lines, line);) {
    std::ranges::replace_if(line, [](char c) { return c == '=' || c == '"'; }, ' ');
    std::istringstream words(line);
    std::string word;
    if (!(words >> word) || lowerCase(word) != "host") continue;
    while (words >> word) hosts.insert(word);
  }
  for (int rank = 0; rank < aliasCount(job); ++rank) {
    if (hosts.contains(aliasOf(job, rank))) return aliasOf(job, rank);
  }
  return "";
}

int aliasCount(const RankedJob& job) { return job.numbered > 0 ? job.numbered : static_cast<int>(job.pods.size()); }

std::string aliasOf(const RankedJob& job, int rank) {
  return rank == 0 ? job.name : fmt::format("{}-worker{}", job.name, rank);
}

std::string sshEntries(const RankedJob& job, const std::string& user, const std::string& keyPath,
                       const std::vector<std::string>& proxy) {
  if (!RE2::FullMatch(user, R"(\w[-\w.]*)"))
    refuse("the user's name must be letters, digits, dashes, dots and underscores");
  std::string command;
  for (const std::string& word : proxy) command += proxyWord(word) + " ";
  std::string text = "# Written by `muster workload ssh-config`, which replaces this file whole.\n";
  for (int rank = 0; rank < aliasCount(job); ++rank) {
    // The API server's certificate vouches for the pod, whose host key is new each time.
    text += fmt::format(R"(
Host {}
  User {}
  IdentityFile "{}"
  IdentitiesOnly yes
  ForwardAgent no
  StrictHostKeyChecking no
  UserKnownHostsFile /dev/null
  GlobalKnownHostsFile /dev/null
  LogLevel ERROR
  ProxyCommand {}--rank={}
)",
                        aliasOf(job, rank), user, keyPath, command, rank);
  }
  return text;
}

std::vector<std::string> sshServerCommand(const std::string& publicKey) {
  return {"sh", "-c", std::string(asset("launch/ssh-server.sh")), "muster-ssh", publicKey};
}

}  // namespace muster::launch
