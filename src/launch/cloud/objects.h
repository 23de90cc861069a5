#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kube/client.h"
#include "launch/cloud/session.h"

// Reading the objects that the launcher's commands are about.
namespace muster::launch {

kube::Resource jobSets();
// In the newest version that the cluster serves, under muster or Kueue. Empty without the CRD.
std::optional<kube::Resource> kueueResource(kube::Client& client, std::string_view kind);

// None where the kind is not served.
std::vector<manifest::Value> listServed(kube::Client& client, const std::string& path);
std::vector<manifest::Value> listKueue(kube::Client& client, std::string_view kind, std::string_view space = {});
// Empty if the user may not list it.
std::optional<std::vector<manifest::Value>> listIfAllowed(kube::Client& client, const std::string& path);
std::optional<std::vector<std::string>> namesIfAllowed(kube::Client& client, const std::string& path);

std::string objectName(const manifest::Value& object);
// The condition of that type if it is True, else null.
const manifest::Value& trueCondition(const manifest::Value& object, std::string_view type);

// The one given, else the context's, else default.
std::string namespaceOf(Session& session, const std::string& given);
// The client. A dry run that cannot read the cluster prints `kubectl get KINDS` instead, and gets null.
kube::Client* readerOf(Session& session, const std::string& kinds);
// A line on standard error, safe for a terminal.
void tell(std::string_view line);

}  // namespace muster::launch
