#include "base/error.h"
#include "base/text.h"
#include "cli/cluster_target.h"
#include "launch/cloud/drivers.h"
#include "launch/cloud/objects.h"
#include "launch/detach/detach.h"
#include "launch/storage/attach.h"
#include "manifest/json.h"

namespace muster::cli {
namespace {

struct StorageFlags {
  TargetFlags target;
  launch::StorageRequest request;
  std::string readOnly;
  std::string autoMount;
  std::string output = "table";
};

// Anything else is refused: `--readonly yes` must not give a writable mount.
bool truthOf(std::string_view flag, const std::string& text) {
  const std::string word = lowerCase(text);
  if (word != "true" && word != "false") refuse("{} takes true or false, not \"{}\"", flag, text);
  return word == "true";
}

void noteIdleStorageFlags(const Command& attach, const launch::Storage& storage) {
  if (storage.type != "lustre") attach.noteIdle({"--enable-legacy-lustre-port"}, "except on Lustre");
  if (!storage.manifest.empty()) {
    attach.noteIdle({"--size", "--instance", "--vol", "--access-mode", "--prefetch-metadata"}, "with --manifest");
  } else if (storage.type == "gcsfuse") {
    attach.noteIdle({"--instance", "--vol"}, "on a bucket");
  } else {
    attach.noteIdle({"--size", "--bucket", "--prefetch-metadata"}, "except on a bucket");
  }
}

void addStorageMaker(Command command, bool creates) {
  auto flags = std::make_shared<StorageFlags>();
  launch::StorageRequest& request = flags->request;
  std::vector<std::string> types;
  for (const launch::CsiDriver& driver : launch::csiDrivers()) {
    if (!creates || driver.type == "gcpfilestore") types.emplace_back(driver.type);
  }
  if (creates) flags->autoMount = "true";
  command.option("NAME", request.storage.name, "What workloads will call it").required().valueName("");
  command.option("--type", request.storage.type, "The kind of storage").required().oneOf(types).valueName("TYPE");
  command.option("--mount-point", request.storage.mountPoint, "Where containers see it").required().valueName("PATH");
  command.option("--readonly", flags->readOnly, "Whether they may only read").required().valueName("true|false");
  Flag autoMount =
      command.option("--auto-mount", flags->autoMount, "Whether every new workload mounts it").valueName("true|false");
  command.option("--manifest", request.storage.manifest, "Your own PersistentVolume and claim").valueName("FILE");
  const Flag options =
      command.option("--mount-options", request.mountOptions, "With commas; implicit-dirs for a bucket")
          .valueName("LIST");
  Flag size = command.option("--size", request.size, creates ? "In GiB" : "Of a bucket's volume, in GiB")
                  .between(1, 1e9)
                  .valueName("N");
  command.option("--instance", request.instance, "The Filestore instance, if it is not NAME").valueName("NAME");
  Flag share = command.option("--vol", request.share, "Its file share").valueName("NAME");
  command.option("--access-mode", request.accessMode, "Of the volume")
      .oneOf({"ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany"})
      .valueName("MODE");
  if (creates) {
    size.required();
    share.required();
    command.option("--tier", request.tier, "Filestore's tier")
        .oneOf({"BASIC_HDD", "BASIC_SSD", "ZONAL", "REGIONAL", "ENTERPRISE"})
        .valueName("TIER");
  } else {
    autoMount.required();
    command.option("--bucket", request.bucket, "The bucket, if it is not NAME").valueName("NAME");
    command.toggle("--prefetch-metadata,!--no-prefetch-metadata", request.prefetchMetadata,
                   "List the bucket when it is mounted; on by default");
    command.toggle("--enable-legacy-lustre-port", request.legacyLustrePort,
                   "For a Lustre instance that needs port 6988");
  }
  command.option("-n,--namespace", request.storage.space, "Of the workloads that will mount it").valueName("NAME");
  flags->target.addForce(command);
  flags->target.addTo(command);
  command.run([flags, options, creates, command] {
    launch::StorageRequest& chosen = flags->request;
    chosen.storage.readOnly = truthOf("--readonly", flags->readOnly);
    chosen.storage.autoMount = truthOf("--auto-mount", flags->autoMount);
    chosen.mountOptionsGiven = options.given();
    if (!creates) noteIdleStorageFlags(command, chosen.storage);
    launch::Session session(flags->target.resolved());
    (creates ? launch::createStorage : launch::attachStorage)(session, chosen);
    if (!session.dryRun()) fmt::print("storage {} attached\n", chosen.storage.name);
    return 0;
  });
}

void addStorageRemover(Command command, void (*remove)(launch::Session&, const std::string&), const char* done) {
  auto flags = std::make_shared<StorageFlags>();
  command.option("NAME", flags->request.storage.name, "The storage").required().valueName("");
  flags->target.addForce(command, "-f,--force,--quiet");
  flags->target.addTo(command);
  command.run([=] {
    launch::Session session(flags->target.resolved());
    remove(session, flags->request.storage.name);
    if (!session.dryRun()) fmt::print("storage {} {}\n", flags->request.storage.name, done);
    return 0;
  });
}

void addStorageList(Command command) {
  auto flags = std::make_shared<StorageFlags>();
  command.option("-o,--output", flags->output, "The form of the result").oneOf({"table", "json"}).valueName("FORMAT");
  flags->target.addTo(command);
  command.run([flags] {
    launch::Session session(flags->target.resolved());
    if (kube::Client* client = launch::readerOf(session, "storages")) {
      const std::vector<launch::Storage> storages = launch::listStorages(*client);
      fmt::print("{}", flags->output == "json" ? manifest::toPrettyJson(launch::storagesValue(storages))
                                               : launch::storageTable(storages));
    }
    return 0;
  });
}

void addStorageCommands(Command root) {
  Command storage = root.subcommand("storage", "Give workloads buckets, file shares and disks");
  addStorageMaker(storage.subcommand("attach", "Make existing storage available to workloads"), false);
  addStorageMaker(storage.subcommand("create", "Create a Filestore instance, and attach it"), true);
  addStorageList(storage.subcommand("list", "Show what is attached"));
  addStorageRemover(storage.subcommand("detach", "Take storage out of the cluster, and keep its data"),
                    launch::detachStorage, "detached");
  addStorageRemover(storage.subcommand("delete", "Destroy a Filestore instance and its data"), launch::deleteStorage,
                    "deleted");
}

const Registration kStorageCommands(82, addStorageCommands);

}  // namespace
}  // namespace muster::cli
