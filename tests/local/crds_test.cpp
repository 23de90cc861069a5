#include <gtest/gtest.h>

#include <algorithm>

#include "base/error.h"
#include "manifest/json.h"
#include "manifest/reader.h"
#include "serve/webhook/definitions.h"
#include "support/live_cluster.h"

namespace muster::test {
namespace {

using manifest::Value;

// Where ours would drop a field that upstream's schema has, or give it another type or default.
void compareSchemas(const Value& theirs, const Value& ours, const std::string& path) {
  if (ours.isNull()) {
    ADD_FAILURE() << path << " is missing";
    return;
  }
  if (ours["x-kubernetes-preserve-unknown-fields"].boolean()) return;
  if (ours["x-kubernetes-int-or-string"].isNull()) {
    EXPECT_EQ(ours["type"].text(), theirs["type"].text()) << path;
  }
  // One schema serves both of Kueue's versions, so what only v1beta1 has gets no default.
  if (!path.ends_with(".priorityClassSource") && !path.ends_with(".retryDelayMinutes")) {
    EXPECT_EQ(manifest::toJson(ours["default"]), manifest::toJson(theirs["default"])) << path;
  }
  for (const auto& [name, schema] : theirs["properties"].members()) {
    const Value& named = ours["properties"][name];
    compareSchemas(schema, named.isNull() ? ours["additionalProperties"] : named, fmt::format("{}.{}", path, name));
  }
  for (const char* inner : {"items", "additionalProperties"}) {
    if (theirs[inner].isObject()) compareSchemas(theirs[inner], ours[inner], path + "[]");
  }
}

std::vector<Value> allUpstreamDefinitions() {
  std::vector<Value> definitions = upstreamDefinitions();
  for (const char* project : {"kai", "volcano", "coscheduling"}) {
    manifest::readObjects(sharedPath(fmt::format("upstream/{}/crds", project)),
                          [&](Value definition, const std::string&) { definitions.push_back(std::move(definition)); });
  }
  return definitions;
}

void compareVersions(const Value& theirs, const Value& ours, const std::string& path) {
  EXPECT_EQ(ours["storage"], theirs["storage"]) << path;
  EXPECT_EQ(ours["subresources"]["status"].isNull(), theirs["subresources"]["status"].isNull()) << path;
  for (const char* part : {"spec", "status", "value"}) {
    const Value& schema = theirs["schema"]["openAPIV3Schema"]["properties"][part];
    if (!schema.isNull())
      compareSchemas(schema, ours["schema"]["openAPIV3Schema"]["properties"][part], path + ":" + part);
  }
  // Scripts read the tables of these two by position.
  if (!path.contains(".kueue.") && !path.contains(".jobset.")) return;
  const auto heading = [](const Value& column) {
    return std::pair(column["name"].text(), column["priority"].integer());
  };
  EXPECT_TRUE(std::ranges::equal(ours["additionalPrinterColumns"].items(), theirs["additionalPrinterColumns"].items(),
                                 {}, heading, heading))
      << path;
}

TEST(Crds, HoldEveryFieldAndSubresourceOfTheUpstreamOnes) {
  if (sharedPath("upstream").empty()) GTEST_SKIP() << "the upstream definitions are absent";
  const std::vector<Value> own = serve::ownDefinitions();
  const auto nameOf = [](const Value& definition) { return definition["metadata"]["name"].text(); };
  int compared = 0;
  for (const Value& upstream : allUpstreamDefinitions()) {
    const auto found = std::ranges::find(own, nameOf(upstream), nameOf);
    if (found == own.end()) continue;
    const std::string name(nameOf(upstream));
    const Value& ours = (*found)["spec"];
    EXPECT_TRUE(serve::isOwnDefinition(*found) && !serve::isOwnDefinition(upstream)) << name;
    EXPECT_EQ(ours["scope"], upstream["spec"]["scope"]) << name;
    for (const Value& shortName : upstream["spec"]["names"]["shortNames"].items()) {
      EXPECT_EQ(std::ranges::count(ours["names"]["shortNames"].items(), shortName), 1)
          << name << " " << shortName.text();
    }
    for (const Value& theirs : upstream["spec"]["versions"].items()) {
      const auto version =
          std::ranges::find(ours["versions"].items(), theirs["name"], [](const Value& v) { return v["name"]; });
      ASSERT_NE(version, ours["versions"].items().end()) << name;
      compareVersions(theirs, *version, fmt::format("{}/{}", name, theirs["name"].text()));
      ++compared;
    }
  }
  EXPECT_GE(compared, 28);
}

}  // namespace
}  // namespace muster::test
