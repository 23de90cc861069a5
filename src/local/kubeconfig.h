#pragma once

#include <string>

#include "base/certificates.h"
#include "manifest/value.h"

// The kubeconfigs of a local cluster's users and programs.
namespace muster::local {

manifest::Value userWith(const std::string& token);
manifest::Value userWith(const Certificate& client);
// Its one context is named muster. Only the owner can read the file.
void writeKubeconfig(const std::string& path, const std::string& server, const std::string& authority,
                     const manifest::Value& user);

}  // namespace muster::local
