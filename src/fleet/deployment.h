#pragma once

#include <string>
#include <vector>

#include "fleet/spec.h"
#include "manifest/value.h"

// What it takes to run a fleet's controllers.
namespace muster::fleet {

// An object with nothing but its name and the fleet's label.
manifest::Value fleetObject(std::string_view apiVersion, std::string_view kind, std::string_view fleet,
                            std::string_view name, std::string_view space = {});

// After the program's name. KWOK also needs --config, naming a file with kwokConfig's text.
std::vector<std::string> controllerArguments(const Spec& spec, int group);
std::string kwokConfig(const Settings& settings);

// The service account, its roles, and a Deployment for each group.
std::vector<manifest::Value> controllerObjects(const Spec& spec);

// Throws InputError for a bad node selector or toleration.
void checkPlacement(const Spec& spec);

}  // namespace muster::fleet
