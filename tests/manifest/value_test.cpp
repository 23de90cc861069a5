#include "manifest/value.h"

#include <gtest/gtest.h>

#include "manifest/json.h"

namespace muster::manifest {
namespace {

constexpr std::string_view kJob = R"({"metadata":{"name":"a"},"spec":{"ports":[1,2]}})";

TEST(CopiedValue, SharesWhatNeitherHasChanged) {
  const Value original = parseJson(kJob);
  Value copy = original;
  copy.at("metadata").at("name") = "b";
  EXPECT_EQ(&copy["spec"]["ports"], &original["spec"]["ports"]);
  EXPECT_NE(copy, original);
}

TEST(CopiedValue, LeavesTheOriginalAsItWasAfterAnyEdit) {
  const Value original = parseJson(kJob);
  Value copy = original;
  copy.at("spec").at("ports").editItems()[0] = 7;
  copy.at("spec").at("ports").push(3);
  copy.at("metadata").erase("name");
  copy.add("status", true);
  EXPECT_EQ(toJson(copy), R"({"metadata":{},"spec":{"ports":[7,2,3]},"status":true})");
  EXPECT_EQ(toJson(original), kJob);
}

TEST(CopiedValue, DoesNotChangeThroughAReferenceThatWasTakenBeforeTheCopy) {
  Value original = parseJson(kJob);
  Value& name = original.at("metadata").at("name");
  const Value copy = original;
  name = "b";
  EXPECT_EQ(original["metadata"]["name"].text(), "b");
  EXPECT_EQ(toJson(copy), kJob);
}

}  // namespace
}  // namespace muster::manifest
