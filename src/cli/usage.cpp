#include "report/usage.h"

#include "base/error.h"
#include "base/files.h"
#include "cli/command.h"
#include "manifest/json.h"
#include "manifest/reader.h"
#include "report/table.h"
#include "sim/attempt_log.h"

namespace muster::cli {
namespace {

struct UsageFlags {
  std::vector<std::string> files;
  std::string by = "queue";
  std::string output = "table";
};

int totalUsage(const UsageFlags& flags) {
  sim::AttemptLog log;
  for (const std::string& file : flags.files) {
    const std::string text = readFile(file);
    const std::string name = manifest::displayName(file);
    try {
      log.read(text, name);
    } catch (const InputError& error) {
      throw error.inFile(name);
    }
  }
  for (const std::string& warning : log.warnings()) fmt::print(stderr, "{}\n", report::printable(warning));
  const report::Usage usage(log.take(), flags.by);
  fmt::print("{}", flags.output == "json"  ? manifest::toPrettyJson(usage.value())
                   : flags.output == "csv" ? usage.csv()
                                           : usage.table());
  return 0;
}

void addUsage(Command root) {
  auto flags = std::make_shared<UsageFlags>();
  Command command = root.subcommand("usage", "Total the accelerator hours in the logs of muster serve");
  command.option("-f,--filename", flags->files, "Logs as kubectl logs prints them, or - for standard input")
      .required()
      .severalValues()
      .valueName("LOG");
  command.option("--by", flags->by, "What to give a row").oneOf({"queue", "namespace", "job"}).valueName("WHAT");
  command.option("-o,--output", flags->output, "The form of the result")
      .oneOf({"table", "csv", "json"})
      .valueName("FORMAT");
  command.run([flags] { return totalUsage(*flags); });
}

const Registration kUsage(42, addUsage);

}  // namespace
}  // namespace muster::cli
