#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/assets.h"
#include "base/strings.h"
#include "cli/command.h"
#include "cli/command_tree.h"

// The commands about muster itself. `completion` and `reference` are made from the flags of all the others.
namespace muster::cli {
namespace {

// What may follow these words. With nothing to offer, the shell completes file names.
std::vector<std::string> wordsAfter(const CommandInfo& root, const std::vector<std::string>& typed, bool wantsFlag) {
  const CommandInfo* command = &root;
  const FlagInfo* awaitingValue = nullptr;
  for (const std::string& word : typed) {
    // bash splits --flag=value in three.
    if (word == "=" || std::exchange(awaitingValue, nullptr) != nullptr) continue;
    if (word == "--") return {};
    for (const FlagInfo& flag : command->flags) {
      if (!flag.value.empty() && std::ranges::count(flag.names, word) > 0) awaitingValue = &flag;
    }
    const auto child = std::ranges::find(command->commands, word, &CommandInfo::name);
    if (child != command->commands.end()) command = &*child;
  }
  if (awaitingValue != nullptr) return awaitingValue->choices;
  std::vector<std::string> words;
  if (wantsFlag) {
    words.emplace_back("--help");
    for (const FlagInfo& flag : command->flags) words.insert(words.end(), flag.names.begin(), flag.names.end());
  } else {
    for (const CommandInfo& child : command->commands) words.push_back(child.name);
  }
  return words;
}

int printCompletions(std::vector<std::string> words) {
  const std::string begun = words.empty() ? "" : words.back();
  if (!words.empty()) words.pop_back();
  for (const std::string& word : wordsAfter(commandTree(), words, begun.starts_with('-'))) {
    if (word.starts_with(begun)) fmt::print("{}\n", word);
  }
  return 0;
}

std::string markdownCell(std::string_view text, std::string_view special = "|<*") {
  std::string cell;
  for (const char c : text) {
    if (special.contains(c)) cell += '\\';
    cell += c == '\n' ? ' ' : c;
  }
  return cell;
}

std::string markdownCode(std::string_view text) { return text.empty() ? "" : "`" + markdownCell(text, "|") + "`"; }

void printReference(const CommandInfo& command, const std::string& line, int depth) {
  fmt::print("\n{} {}\n\n{}.\n", std::string(depth, '#'), line, markdownCell(command.summary));
  if (!command.flags.empty()) fmt::print("\n| Flag or argument | Default | Meaning |\n| --- | --- | --- |\n");
  for (const FlagInfo& flag : command.flags) {
    std::string usage = joined(flag.names, ", ");
    if (!usage.empty() && !flag.value.empty()) usage += ' ';
    usage += flag.choices.empty() ? flag.value : joined(flag.choices, "|");
    fmt::print("| {} | {} | {} |\n", markdownCode(usage), flag.required ? "required" : markdownCode(flag.fallback),
               markdownCell(flag.help));
  }
  for (const CommandInfo& child : command.commands) printReference(child, line + " " + child.name, depth + 1);
}

void addCommandTools(Command root) {
  root.subcommand("version", "Print muster's version").run([] {
    fmt::print("muster {}\n", MUSTER_VERSION);
    return 0;
  });

  Command completion = root.subcommand("completion", "Print a shell's script for completing commands and flags");
  for (const std::string shell : {"bash", "zsh", "fish"}) {
    completion.subcommand(shell, "The script for " + shell).run([shell] {
      fmt::print("{}", asset("completions/muster." + shell));
      return 0;
    });
  }
  const auto words = std::make_shared<std::vector<std::string>>();
  Command offer = completion.subcommand("offer", "List the ways to finish a command line, for those scripts");
  offer.option("WORDS", *words, "After --, the words that follow muster; the last may be empty");
  offer.run([words] { return printCompletions(*words); });

  root.subcommand("reference", "Print every command and flag as Markdown").run([] {
    fmt::print(
        "# Commands\n\n`muster reference` prints this page from the flags, and `./dev reference` rewrites it. "
        "Exit 0 is success, 1 a failure,\nand 2 bad usage or input. A flag without a value also takes `=false`.\n");
    for (const CommandInfo& command : commandTree().commands) printReference(command, "muster " + command.name, 2);
    return 0;
  });
}

const Registration kCommandTools(100, addCommandTools);

}  // namespace
}  // namespace muster::cli
