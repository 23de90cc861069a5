#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.h"

namespace CLI {
class App;
class Option;
}  // namespace CLI

namespace muster::cli {

class Flag {
 public:
  explicit Flag(CLI::Option* option) : option_(option) {}

  Flag required();
  Flag oneOf(const std::vector<std::string>& choices);
  Flag between(double low, double high);
  // A list that may also be written a,b,c.
  Flag commaSeparated();
  // A list that may also be written a b c, after one flag.
  Flag severalValues();
  // The word that stands for the value in the help: FILE, NAME.
  Flag valueName(const std::string& name);
  // Whether the user gave it. Ask while the command runs.
  bool given() const;

 private:
  CLI::Option* option_;
};

// A command and its flags. This keeps CLI11, which is slow to compile, in one file.
class Command {
 public:
  explicit Command(CLI::App* app) : app_(app) {}

  Command subcommand(const std::string& name, const std::string& summary);
  // Names are "-f,--filename", or "NAME" for a positional argument. The target's present value is the default, and
  // the target must live until the command has run.
  Flag option(const std::string& names, std::string& target, const std::string& help);
  Flag option(const std::string& names, std::vector<std::string>& target, const std::string& help);
  Flag option(const std::string& names, int& target, const std::string& help);
  Flag option(const std::string& names, double& target, const std::string& help);
  Flag duration(const std::string& names, Duration& target, const std::string& help);
  // --name or --name=false.
  Flag toggle(const std::string& names, bool& target, const std::string& help);
  // Prints "note: FLAG has no effect WHY" for each of these that the user gave. Call it while the command runs.
  void noteIdle(const std::vector<std::string>& flags, std::string_view why) const;

  // The action returns the exit code, or throws Error.
  void run(std::function<int()> action);

 private:
  // Null for a command that was not typed, whose flags are then dropped.
  CLI::App* app_;
};

// One at namespace scope in a command's file adds that command. The help lists commands by rank.
struct Registration {
  Registration(int rank, void (*add)(Command root)) noexcept;
};

// Returns what the user typed after the command's name.
std::vector<std::string> typedFlags(std::string_view command);
// Reads such words again, into the flags that `declare` adds.
void parseAgain(std::vector<std::string> words, const std::function<void(Command)>& declare);

int runCommandLine(int count, char** arguments);

}  // namespace muster::cli
