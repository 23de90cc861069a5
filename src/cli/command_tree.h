#pragma once

#include <string>
#include <vector>

namespace muster::cli {

struct FlagInfo {
  // With their dashes. None for a positional argument.
  std::vector<std::string> names;
  // The word that stands for its value; empty if it takes none.
  std::string value;
  std::vector<std::string> choices;
  std::string fallback;
  std::string help;
  bool required = false;
};

struct CommandInfo {
  std::string name;
  std::string summary;
  std::vector<FlagInfo> flags;
  std::vector<CommandInfo> commands;
};

// Every command and flag, as they were registered. Call it from a command's action.
CommandInfo commandTree();

}  // namespace muster::cli
