#pragma once

#include <string>
#include <vector>

#include "launch/ranks/lookup.h"

namespace muster::launch {

// A user's SSH folder, such as ~/.ssh. muster keeps its key and a file for each job in the subfolder muster/.
class SshFolder {
 public:
  // Throws InputError for a path that an SSH config cannot spell.
  explicit SshFolder(const std::string& path);

  std::string configPath() const { return path_ + "/config"; }
  std::string keyPath() const { return path_ + "/muster/id_ed25519"; }
  std::string pathFor(const std::string& job) const { return path_ + "/muster/" + job + ".conf"; }

  // Writes the job's file, and on first use the key and one Include line at the top of the config.
  void install(const std::string& job, const std::string& entries) const;
  // False if the job had no file.
  bool remove(const std::string& job) const;
  // The first of the job's aliases that the user's own config also names, or empty.
  std::string clash(const RankedJob& job) const;

 private:
  std::string path_;
};

// Where some ranks are numbered, the others get no alias, since they move.
int aliasCount(const RankedJob& job);
std::string aliasOf(const RankedJob& job, int rank);
// `proxy` is a command that, given one more argument --rank=N, speaks SSH on its standard streams. Throws InputError
// for text that an SSH config cannot carry.
std::string sshEntries(const RankedJob& job, const std::string& user, const std::string& keyPath,
                       const std::vector<std::string>& proxy);
// To run in a container: an SSH server for one connection, on the standard streams, that lets this key in.
std::vector<std::string> sshServerCommand(const std::string& publicKey);

}  // namespace muster::launch
