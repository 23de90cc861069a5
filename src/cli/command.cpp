#include "cli/command.h"

#include <CLI/CLI.hpp>
#include <map>

#include "base/error.h"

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

int complain(std::string_view message, int exitCode) {
  fmt::print(stderr, "muster: {}\n", message);
  return exitCode;
}

const CLI::App& deepestCommand(const CLI::App& app) {
  const auto chosen = app.get_subcommands();
  return chosen.empty() ? app : deepestCommand(*chosen.front());
}

}  // namespace

Flag Flag::required() { return Flag(option_->required()); }

Flag Flag::oneOf(const std::vector<std::string>& choices) { return Flag(option_->check(CLI::IsMember(choices))); }

Flag Flag::between(double low, double high) {
  return Flag(option_->check([=](const std::string& text) {
    const double value = std::strtod(text.c_str(), nullptr);
    return value >= low && value <= high ? "" : fmt::format("{} is not between {} and {}", text, low, high);
  }));
}

Flag Flag::commaSeparated() { return Flag(option_->delimiter(',')); }

Flag Flag::valueName(const std::string& name) { return Flag(option_->type_name(name)); }

bool Flag::given() const { return option_->count() > 0; }

Command Command::subcommand(const std::string& name, const std::string& summary) {
  app_->require_subcommand(0, 1);
  return Command(app_->add_subcommand(name, summary)->group("Commands"));
}

Flag Command::option(const std::string& names, std::string& target, const std::string& help) {
  return Flag(app_->add_option(names, target, help)->capture_default_str()->take_last());
}

Flag Command::option(const std::string& names, std::vector<std::string>& target, const std::string& help) {
  CLI::Option* option = app_->add_option(names, target, help)->default_str(CLI::detail::join(target));
  // -f takes a shell's glob; any other flag takes one value, and leaves what follows to the positional arguments.
  if (names.starts_with('-') && !names.starts_with("-f,")) option->allow_extra_args(false);
  return Flag(option);
}

Flag Command::option(const std::string& names, int& target, const std::string& help) {
  return Flag(app_->add_option(names, target, help)->capture_default_str()->take_last());
}

Flag Command::option(const std::string& names, double& target, const std::string& help) {
  return Flag(app_->add_option(names, target, help)->capture_default_str()->take_last());
}

Flag Command::duration(const std::string& names, Duration& target, const std::string& help) {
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
  return Flag(app_->add_flag(names, target, help));
}

void Command::run(std::function<int()> action) {
  app_->callback([action = std::move(action)] {
    if (!chosenAction()) chosenAction() = action;
  });
}

Registration::Registration(int rank, void (*add)(Command root)) noexcept { registrations().emplace(rank, add); }

int runCommandLine(int count, char** arguments) {
  CLI::App app("Gets AI jobs onto a Kubernetes cluster's GPUs and TPUs: whole, fairly and fast.", "muster");
  app.set_version_flag("--version", "muster " MUSTER_VERSION);
  app.get_formatter()->column_width(38);
  for (const auto& [rank, add] : registrations()) add(Command(&app));
  try {
    app.parse(count, arguments);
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
