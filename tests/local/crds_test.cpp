#include <gtest/gtest.h>

#include <algorithm>

#include "base/assets.h"
#include "base/error.h"
#include "manifest/json.h"
#include "manifest/reader.h"
#include "support/paths.h"

namespace muster::test {
namespace {

using manifest::Value;

// Where ours would drop a field that upstream's schema has, or give it another type or default.
void compareSchemas(const Value& theirs, const Value& ours, const std::string& path) {
  if (ours.isNull()) {
    ADD_FAILURE() << path << " is missing";
    return;
  }
  if (ours["x-kubernetes-int-or-string"].isNull()) {
    EXPECT_EQ(ours["type"].text(), theirs["type"].text()) << path;
  }
  EXPECT_EQ(manifest::toJson(ours["default"]), manifest::toJson(theirs["default"])) << path;
  for (const auto& [name, schema] : theirs["properties"].members()) {
    const Value& named = ours["properties"][name];
    compareSchemas(schema, named.isNull() ? ours["additionalProperties"] : named, fmt::format("{}.{}", path, name));
  }
  for (const char* inner : {"items", "additionalProperties"}) {
    if (theirs[inner].isObject()) compareSchemas(theirs[inner], ours[inner], path + "[]");
  }
}

TEST(Crds, HoldEveryFieldAndSubresourceOfTheUpstreamOnes) {
  if (sharedPath("upstream").empty()) GTEST_SKIP() << "the upstream definitions are absent";
  int compared = 0;
  for (const Asset& file : assets()) {
    if (!file.name.starts_with("crds/")) continue;
    const std::string_view project = file.name.substr(5, file.name.find('.') - 5);
    manifest::forEachObject(file.content, [&](const Value& definition) {
      const Value& ours = definition["spec"];
      const std::string path = sharedPath(
          fmt::format("upstream/{}/crds/{}_{}.yaml", project, ours["group"].text(), ours["names"]["plural"].text()));
      if (path.empty()) return;
      manifest::readObjects(path, [&](const Value& upstream, const std::string&) {
        EXPECT_EQ(ours["scope"], upstream["spec"]["scope"]) << path;
        for (const Value& theirs : upstream["spec"]["versions"].items()) {
          const auto version =
              std::ranges::find(ours["versions"].items(), theirs["name"], [](const Value& v) { return v["name"]; });
          ASSERT_NE(version, ours["versions"].items().end()) << path;
          EXPECT_EQ((*version)["subresources"]["status"].isNull(), theirs["subresources"]["status"].isNull()) << path;
          for (const char* part : {"spec", "status"}) {
            const Value& schema = theirs["schema"]["openAPIV3Schema"]["properties"][part];
            if (!schema.isNull())
              compareSchemas(schema, (*version)["schema"]["openAPIV3Schema"]["properties"][part], path + ":" + part);
          }
          ++compared;
        }
      });
    });
  }
  EXPECT_GE(compared, 9);
}

}  // namespace
}  // namespace muster::test
