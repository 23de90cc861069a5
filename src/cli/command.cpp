#include "cli/command.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <list>
#include <map>
#include <memory>
#include <vector>

#include "base/error.h"
#include "cli/command_tree.h"

namespace muster::cli {
namespace {

auto& registrations() {
  static std::multimap<int, void (*)(Command)> byRank;
  return byRank;
}

std::function<int()>& chosenAction() {
  static std::function<int()> action;
  return action;
}

std::vector<std::string>& commandLine() {
  static std::vector<std::string> words;
  return words;
}

int complain(std::string_view message, int exitCode) {
  fmt::print(stderr, "muster: {}\n", message);
  return exitCode;
}

const CLI::App& deepestCommand(const CLI::App& app) {
  const auto chosen = app.get_subcommands();
  return chosen.empty() ? app : deepestCommand(*chosen.front());
}

// CLI11 takes "[a,b]" for a list. An argument like that gets this ending, which no real one has, until it is stored.
constexpr char kVerbatimMark = '\0';

CLI::Option* verbatim(CLI::Option* option) {
  return option->transform([](std::string text) {
    if (text.ends_with(kVerbatimMark)) text.pop_back();
    return text;
  });
}

// Last first, as CLI11 wants them.
std::vector<std::string> preparedArguments(std::vector<std::string> prepared) {
  bool flagsEnded = false;
  for (std::string& argument : prepared) {
    flagsEnded |= argument == "--";
    // xpk's one long flag with a single dash.
    if (!flagsEnded && (argument == "-tgps" || argument.starts_with("-tgps="))) {
      argument.replace(0, 5, "--termination-grace-period-seconds");
    }
    if (argument.starts_with('[') && argument.ends_with(']')) argument += kVerbatimMark;
  }
  std::ranges::reverse(prepared);
  return prepared;
}

// Declaring every flag would take most of a short command's time, so only commands among these words get theirs.
const std::vector<std::string>*& typedWords() {
  static const std::vector<std::string>* words = nullptr;
  return words;
}

// Without words, every command in full.
std::unique_ptr<CLI::App> declareCommands(const std::vector<std::string>* words) {
  auto app = std::make_unique<CLI::App>(
      "Gets AI jobs onto a Kubernetes cluster's GPUs and TPUs: whole, fairly and fast.", "muster");
  app->set_version_flag("--version", "muster " MUSTER_VERSION);
  app->get_formatter()->column_width(38);
  typedWords() = words;
  for (const auto& [rank, add] : registrations()) add(Command(app.get()));
  typedWords() = nullptr;
  return app;
}

CommandInfo describeCommand(const CLI::App& app) {
  CommandInfo command{app.get_name(), app.get_description()};
  for (const CLI::Option* option : app.get_options()) {
    if (option == app.get_help_ptr()) continue;
    FlagInfo flag{.help = option->get_description(), .required = option->get_required()};
    for (const std::string& name : option->get_snames()) flag.names.push_back("-" + name);
    for (const std::string& name : option->get_lnames()) flag.names.push_back("--" + name);
    if (option->get_items_expected_max() > 0) {
      flag.value = option->get_positional() ? option->get_name(true) : option->get_type_name();
      flag.fallback = option->get_default_str();
    }
    // A choice is described as TEXT:{a,b}.
    if (const size_t open = flag.value.find(":{"); open != std::string::npos) {
      flag.choices = CLI::detail::split(flag.value.substr(open + 2, flag.value.size() - open - 3), ',');
      flag.value.resize(open);
    }
    command.flags.push_back(std::move(flag));
  }
  for (const CLI::App* child : app.get_subcommands({})) command.commands.push_back(describeCommand(*child));
  return command;
}

}  // namespace

CommandInfo commandTree() { return describeCommand(*declareCommands(nullptr)); }

Flag Flag::required() {
  if (option_ == nullptr) return *this;
  return Flag(option_->required());
}

Flag Flag::oneOf(const std::vector<std::string>& choices) {
  if (option_ == nullptr) return *this;
  return Flag(option_->check(CLI::IsMember(choices)));
}

Flag Flag::between(double low, double high) {
  if (option_ == nullptr) return *this;
  return Flag(option_->check([=](const std::string& text) {
    const double value = std::strtod(text.c_str(), nullptr);
    return value >= low && value <= high ? "" : fmt::format("{} is not between {} and {}", text, low, high);
  }));
}

Flag Flag::commaSeparated() {
  if (option_ == nullptr) return *this;
  return Flag(option_->delimiter(','));
}

Flag Flag::severalValues() {
  if (option_ == nullptr) return *this;
  return Flag(option_->allow_extra_args());
}

Flag Flag::valueName(const std::string& name) {
  if (option_ == nullptr) return *this;
  return Flag(option_->type_name(name));
}

bool Flag::given() const { return option_ != nullptr && option_->count() > 0; }

Command Command::subcommand(const std::string& name, const std::string& summary) {
  if (app_ == nullptr) return *this;
  app_->require_subcommand(0, 1);
  CLI::App* added = app_->add_subcommand(name, summary)->group("Commands");
  return Command(typedWords() == nullptr || std::ranges::count(*typedWords(), name) > 0 ? added : nullptr);
}

Flag Command::option(const std::string& names, std::string& target, const std::string& help) {
  if (app_ == nullptr) return Flag(nullptr);
  return Flag(verbatim(app_->add_option(names, target, help))->capture_default_str()->take_last());
}

Flag Command::option(const std::string& names, std::vector<std::string>& target, const std::string& help) {
  if (app_ == nullptr) return Flag(nullptr);
  CLI::Option* option = verbatim(app_->add_option(names, target, help))->default_str(CLI::detail::join(target));
  // -f takes a shell's glob; any other flag takes one value, and leaves what follows to the positional arguments.
  if (names.starts_with('-') && !names.starts_with("-f,")) option->allow_extra_args(false);
  return Flag(option);
}

Flag Command::option(const std::string& names, int& target, const std::string& help) {
  if (app_ == nullptr) return Flag(nullptr);
  return Flag(app_->add_option(names, target, help)->capture_default_str()->take_last());
}

Flag Command::option(const std::string& names, double& target, const std::string& help) {
  if (app_ == nullptr) return Flag(nullptr);
  return Flag(app_->add_option(names, target, help)->capture_default_str()->take_last());
}

Flag Command::duration(const std::string& names, Duration& target, const std::string& help) {
  if (app_ == nullptr) return Flag(nullptr);
  const auto store = [&target, names](const std::string& text) {
    target = parseDuration(text).value_or(-1);
    if (target < 0)
      throw CLI::ValidationError(names, fmt::format("\"{}\" is not a duration such as 90s or 1h30m", text));
  };
  CLI::Option* option = app_->add_option_function<std::string>(names, store, help)->type_name("DURATION");
  if (target > 0 && target < kNever) option->default_str(formatDuration(target));
  return Flag(option->take_last());
}

Flag Command::toggle(const std::string& names, bool& target, const std::string& help) {
  if (app_ == nullptr) return Flag(nullptr);
  return Flag(app_->add_flag(names, target, help));
}

void Command::noteIdle(const std::vector<std::string>& flags, std::string_view why) const {
  for (const std::string& flag : flags) {
    if (Flag(app_->get_option_no_throw(flag)).given()) fmt::print(stderr, "note: {} has no effect {}\n", flag, why);
  }
}

void Command::run(std::function<int()> action) {
  if (app_ == nullptr) return;
  app_->callback([action = std::move(action)] {
    if (!chosenAction()) chosenAction() = action;
  });
}

Registration::Registration(int rank, void (*add)(Command root)) noexcept { registrations().emplace(rank, add); }

std::vector<std::string> typedFlags(std::string_view command) {
  const auto name = std::ranges::find(commandLine(), command);
  return {name == commandLine().end() ? name : name + 1, commandLine().end()};
}

void parseAgain(std::vector<std::string> words, const std::function<void(Command)>& declare) {
  // Each Flag asks its parser whether it was given, for as long as the command runs.
  static std::list<CLI::App> parsers;
  CLI::App& app = parsers.emplace_back();
  declare(Command(&app));
  app.parse(preparedArguments(std::move(words)));
}

int runCommandLine(int count, char** arguments) {
  commandLine().assign(arguments + 1, arguments + count);
  std::vector<std::string> words = preparedArguments(commandLine());
  const std::unique_ptr<CLI::App> root = declareCommands(&words);
  CLI::App& app = *root;
  try {
    app.parse(std::move(words));
    if (!chosenAction()) {
      fmt::print(stderr, "{}", deepestCommand(app).help());
      return 2;
    }
    const int exitCode = chosenAction()();
    return fflush(stdout) == 0 ? exitCode : complain("cannot write to standard output", 1);
  } catch (const CLI::Success& helpOrVersion) {
    return app.exit(helpOrVersion);
  } catch (const CLI::ParseError& error) {
    return complain(fmt::format("{} (see --help)", error.what()), 2);
  } catch (const InputError& error) {
    return complain(error.what(), 2);
  } catch (const std::exception& error) {
    return complain(error.what(), 1);
  }
}

}  // namespace muster::cli
