#include "dialect/objects/stored_object.h"

#include <gtest/gtest.h>

#include "manifest/json.h"

namespace muster::dialect {
namespace {

TEST(StoredObject, ReadsTheSameWhetherOrNotItHasBeenPacked) {
  StoredObject::Recent recent(1);
  const auto store = [&](const std::string& name) {
    manifest::Value job = manifest::parseJson(R"({"spec": {"parallelism": 2}})");
    job.at("metadata").at("name") = name;
    return StoredObject({findKind("batch/v1", "Job"), "team", name}, job, 0, recent);
  };
  const StoredObject first = store("first");
  const manifest::Value unpacked = first.value();
  EXPECT_EQ(&first.value()["spec"], &unpacked["spec"]);

  const StoredObject second = store("second");
  EXPECT_NE(&first.value()["spec"], &unpacked["spec"]);
  EXPECT_EQ(first.value(), unpacked);
  EXPECT_EQ(second.value()["metadata"]["name"].text(), "second");
}

}  // namespace
}  // namespace muster::dialect
