#include "launch/storage/filestore.h"

#include "base/error.h"
#include "base/quantity.h"
#include "base/strings.h"
#include "manifest/json.h"

namespace muster::launch {
namespace {

using manifest::Value;

const Value& firstOf(const Value& list) {
  static const Value none;
  return list.items().empty() ? none : list.items()[0];
}

Filestore decodeFilestore(const Value& described, const std::string& project) {
  const std::vector<std::string_view> path = split(described["name"].text(), '/');
  if (path.size() != 6) refuse("an instance is named \"{}\"", described["name"].text());
  const Value& share = firstOf(described["fileShares"]);
  const Value& network = firstOf(described["networks"]);
  // Google's JSON writes 64-bit numbers as strings.
  const Value& size = share["capacityGb"];
  return {.project = project,
          .location = std::string(path[3]),
          .name = std::string(path[5]),
          .tier = std::string(described["tier"].text()),
          .network = std::string(split(network["network"].text(), '/').back()),
          .share = std::string(share["name"].text()),
          .gibibytes = size.isText() ? parseQuantity(size.text()).value_or(0) : size.integer(),
          .address = std::string(firstOf(network["ipAddresses"]).text())};
}

Arguments instanceCommand(const char* verb, const Filestore& instance) {
  return {"gcloud",
          "filestore",
          "instances",
          verb,
          instance.name,
          "--project=" + instance.project,
          "--location=" + instance.location};
}

}  // namespace

std::string Filestore::path() const {
  return fmt::format("projects/{}/locations/{}/instances/{}", project, location, name);
}

bool Filestore::holds(std::string_view volumeHandle) const {
  return volumeHandle.starts_with(path() + "/") ||
         volumeHandle.starts_with(fmt::format("modeInstance/{}/{}/", location, name));
}

std::optional<Filestore> findFilestore(Session& session, const std::string& name) {
  const std::string listed =
      session.ask({"gcloud", "filestore", "instances", "list", "--project=" + session.project(), "--format=json"});
  std::vector<Filestore> instances;
  try {
    const Value all = listed.empty() ? Value() : manifest::parseJson(listed);
    for (const Value& described : all.items()) instances.push_back(decodeFilestore(described, session.project()));
  } catch (const InputError& error) {
    fail("cannot read gcloud's list of Filestore instances: {}", error.what());
  }
  std::erase_if(instances, [&](const Filestore& instance) {
    return instance.name != name || (instance.location != session.zone() && instance.location != session.region());
  });
  if (instances.size() > 1)
    fail("both {} and {} have a Filestore instance {}; use gcloud to tell them apart", session.zone(), session.region(),
         name);
  return instances.empty() ? std::nullopt : std::optional(instances[0]);
}

Filestore describeFilestore(Session& session, const Filestore& instance) {
  Arguments command = instanceCommand("describe", instance);
  command.emplace_back("--format=json");
  const std::string described = session.ask(command);
  try {
    return session.dryRun() ? instance : decodeFilestore(manifest::parseJson(described), instance.project);
  } catch (const InputError& error) {
    fail("cannot read gcloud's description of Filestore instance {}: {}", instance.name, error.what());
  }
}

std::string filestoreLocation(Session& session, std::string_view tier) {
  return tier == "REGIONAL" || tier == "ENTERPRISE" ? session.region() : session.zone();
}

std::string filestoreInHandle(std::string_view volumeHandle) {
  const std::vector<std::string_view> parts = split(volumeHandle, '/');
  if (parts.size() == 8 && parts[4] == "instances") return std::string(parts[5]);
  return parts.size() == 4 && parts[0] == "modeInstance" ? std::string(parts[2]) : "";
}

Arguments createCommand(const Filestore& instance) {
  Arguments command = instanceCommand("create", instance);
  command.insert(command.end(), {"--tier=" + instance.tier,
                                 fmt::format("--file-share=name={},capacity={}GiB", instance.share, instance.gibibytes),
                                 "--network=name=" + instance.network});
  return command;
}

Arguments deleteCommand(const Filestore& instance) {
  Arguments command = instanceCommand("delete", instance);
  command.emplace_back("--quiet");
  return command;
}

}  // namespace muster::launch
