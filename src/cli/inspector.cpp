#include "launch/inspect/inspector.h"

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "cli/cluster_target.h"
#include "launch/cloud/objects.h"

namespace muster::cli {
namespace {

struct InspectorFlags {
  TargetFlags target;
  std::string space;
  std::string workload;
  std::string file;
  bool print = false;
};

int writeInspection(const InspectorFlags& flags) {
  launch::Session session(flags.target.resolved());
  const launch::Inspection inspection = launch::inspectCluster(session, flags.space, flags.workload);
  if (session.dryRun() && session.reader() == nullptr) return 0;
  std::string time = formatTimestamp(wallClock());
  std::erase(time, ':');
  const std::string file = flags.file.empty() ? fmt::format("muster-inspector-{}.txt", time) : flags.file;
  // It describes the cluster in detail. Its mode is also a part of how images know to leave it out.
  writeFile(file, inspection.text, 0600);
  fmt::print("{}", flags.print ? inspection.text : file + "\n");
  if (flags.print) launch::tell("This is also in " + file);
  if (inspection.gaps > 0)
    fail("{} of {} could not be gathered; {} says why", inspection.gaps, counted(inspection.sections, "section"), file);
  return 0;
}

void addInspectorCommand(Command root) {
  auto flags = std::make_shared<InspectorFlags>();
  Command command = root.subcommand("inspector", "Gather a cluster's state into one file, for whoever debugs it");
  command.option("--workload", flags->workload, "Add this workload in detail").valueName("NAME");
  command.option("-n,--namespace", flags->space, "Of the workloads, instead of the context's").valueName("NAME");
  command.toggle("--print-to-terminal", flags->print, "Print it too");
  command.option("--output-file", flags->file, "Instead of muster-inspector-TIME.txt").valueName("FILE");
  flags->target.addTo(command);
  command.run([flags] { return writeInspection(*flags); });
}

const Registration kInspectorCommand(85, addInspectorCommand);

}  // namespace
}  // namespace muster::cli
