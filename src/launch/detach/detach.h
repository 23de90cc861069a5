#pragma once

#include <string>

#include "launch/cloud/session.h"

namespace muster::launch {

// Removes the record, the claim and the volume, and leaves the data. Asks first if unfinished work mounts it.
void detachStorage(Session& session, const std::string& name);
// Detaches all that is on a Filestore instance, and destroys it. The name is a storage's, else the instance's.
void deleteStorage(Session& session, const std::string& name);

}  // namespace muster::launch
