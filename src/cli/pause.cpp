#include "base/error.h"
#include "cli/cluster_flags.h"
#include "serve/stored_brakes.h"

namespace muster::cli {
namespace {

using control::Pause;

struct PauseFlags {
  ClusterFlags cluster;
  bool evictionsOnly = false;
  bool dryRun = false;
  Duration wait = 5 * kSecond;
};

std::string_view describePause(Pause pause) {
  if (pause == Pause::All) return "paused: muster starts and evicts nothing until `muster resume`";
  if (pause == Pause::None) return "resumed: muster starts and evicts work";
  return "evictions paused: muster starts what fits, and evicts nothing until `muster resume`";
}

bool awaitObedience(kube::Client& client, const serve::PauseOrder& order, Duration patience) {
  constexpr Duration kPollInterval = 25;
  for (const Time deadline = steadyClock() + patience; steadyClock() < deadline;) {
    client.loop().runFor(kPollInterval);
    const kube::Response response = client.call({.path = serve::brakesPath(), .timeout = patience});
    if (!response.ok()) continue;
    const manifest::Value map = response.value();
    if (serve::obeyedIn(map) == order) return true;
    if (serve::orderIn(map).pause != order.pause) fail("someone else has paused or resumed muster meanwhile");
  }
  return false;
}

int givePauseOrder(const PauseFlags& flags, Pause pause) {
  if (flags.wait < 0) refuse("--wait must not be negative");
  kube::EventLoop loop;
  kube::Client client(loop, flags.cluster.load());
  client.checkConnection();
  const serve::PauseOrder order{pause, formatMicroTimestamp(wallClock())};
  kube::Request request = serve::storeOrder(order);
  if (flags.dryRun) request.path = kube::withQuery(request.path, "dryRun", "All");
  client.call(std::move(request)).check();
  if (!flags.dryRun && flags.wait == 0) {
    fmt::print("stored, and not confirmed: muster obeys the order once its leader has read it\n");
    return 0;
  }
  if (!flags.dryRun && !awaitObedience(client, order, flags.wait)) {
    fail(
        "no muster serve has confirmed the order within {}, so it may not be in force yet. It is stored, and the next "
        "to lead obeys it",
        formatDuration(flags.wait));
  }
  fmt::print("{}{}\n", describePause(pause), flags.dryRun ? " (dry run)" : "");
  return 0;
}

std::shared_ptr<PauseFlags> addPauseFlags(Command command) {
  auto flags = std::make_shared<PauseFlags>();
  flags->cluster.addTo(command);
  command.duration("--wait", flags->wait, "Wait this long for muster serve to confirm; 0 only stores the order");
  command.toggle("--dry-run", flags->dryRun, "Check that the cluster would take it, and change nothing");
  return flags;
}

void addPause(Command root) {
  Command command = root.subcommand("pause", "Stop starting and evicting work, until resume; what runs keeps running");
  const auto flags = addPauseFlags(command);
  command.toggle("--evictions", flags->evictionsOnly, "Stop only evictions, and go on starting what fits");
  command.run([flags] { return givePauseOrder(*flags, flags->evictionsOnly ? Pause::Evictions : Pause::All); });
}

void addResume(Command root) {
  Command command = root.subcommand("resume", "End a pause");
  command.run([flags = addPauseFlags(command)] { return givePauseOrder(*flags, Pause::None); });
}

const Registration kPause(47, addPause);
const Registration kResume(48, addResume);

}  // namespace
}  // namespace muster::cli
