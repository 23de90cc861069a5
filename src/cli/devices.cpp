#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "cli/command.h"
#include "launch/devices/catalogue.h"
#include "manifest/json.h"
#include "report/table.h"

namespace muster::cli {
namespace {

struct DevicesArguments {
  std::string prefix;
  std::string kind;
  std::string output = "table";
};

manifest::Value describeDevice(const launch::Device& device) {
  return manifest::Value::object({{"name", device.name},
                                  {"kind", device.kindName()},
                                  {"topology", device.topology},
                                  {"vmsPerSlice", device.vmsPerSlice},
                                  {"chipsPerVm", device.chipsPerVm},
                                  {"accelerator", device.accelerator},
                                  {"machineType", device.machineType},
                                  {"resourceName", device.resourceName()},
                                  {"canonicalName", device.canonicalName}});
}

int runDevices(const DevicesArguments& arguments) {
  std::vector<launch::Device> devices = launch::allDevices();
  std::erase_if(devices, [&](const launch::Device& device) { return !device.name.starts_with(arguments.prefix); });
  // Refuses, with the nearest names.
  if (devices.empty()) launch::deviceNamed(arguments.prefix);
  std::erase_if(devices, [&](const launch::Device& device) {
    return !arguments.kind.empty() && lowerCase(device.kindName()) != lowerCase(arguments.kind);
  });
  if (arguments.output == "json") {
    manifest::Value list = manifest::Value::array();
    for (const launch::Device& device : devices) list.push(describeDevice(device));
    fmt::print("{}", manifest::toPrettyJson(manifest::Value::object({{"devices", list}})));
    return 0;
  }
  report::Table table({"NAME", "KIND", "TOPOLOGY", "VMS/SLICE", "CHIPS/VM", "MACHINE", "ACCELERATOR"});
  const auto cell = [](const std::string& text) { return text.empty() ? "-" : text; };
  for (const launch::Device& device : devices) {
    table.add({device.name, std::string(device.kindName()), cell(device.topology), std::to_string(device.vmsPerSlice),
               std::to_string(device.chipsPerVm), device.machineType, cell(device.accelerator)});
  }
  fmt::print("{}", table.render());
  return 0;
}

void addDevicesCommand(Command root) {
  Command command = root.subcommand("devices", "List the TPU, GPU and CPU types for clusters and workloads");
  const auto arguments = std::make_shared<DevicesArguments>();
  command.option("PREFIX", arguments->prefix, "Only names that start so, such as v6e");
  command.option("--kind", arguments->kind, "Only this kind").oneOf({"tpu", "gpu", "cpu", "TPU", "GPU", "CPU"});
  command.option("-o,--output", arguments->output, "The format").oneOf({"table", "json"});
  command.run([arguments] { return runDevices(*arguments); });
}

const Registration kDevicesRegistration(83, addDevicesCommand);

}  // namespace
}  // namespace muster::cli
