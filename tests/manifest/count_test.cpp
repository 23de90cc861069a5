#include <gtest/gtest.h>

#include "manifest/reader.h"

namespace muster::manifest {
namespace {

TEST(CountingAhead, FindsDocumentsAndItemsOfLists) {
  EXPECT_EQ(leastObjectsOfKind("apiVersion: v1\nkind: Node\n---\napiVersion: v1\nkind: Node\n", "Node"), 2);
  EXPECT_EQ(leastObjectsOfKind("items:\n- apiVersion: v1\n  kind: Node\n- apiVersion: v1\n  kind: Pod\n", "Node"), 1);
  EXPECT_EQ(leastObjectsOfKind(R"({"kind": "Node"} {"kind":"Node"} {"kind": "NodePool"})", "Node"), 2);
  EXPECT_EQ(leastObjectsOfKind(R"({"items": [{"a": "\"[", "kind": "Node"}, {"kind": "Node"}]})", "Node"), 2);
}

TEST(CountingAhead, LeavesOutReferences) {
  EXPECT_EQ(leastObjectsOfKind("kind: Event\ninvolvedObject:\n  apiVersion: v1\n  kind: Node\n", "Node"), 0);
  EXPECT_EQ(leastObjectsOfKind(R"({"kind": "Pod", "metadata": {"ownerReferences": [{"kind": "Node"}]}})", "Node"), 0);
  EXPECT_EQ(leastObjectsOfKind(R"({"note": "{\"kind\": \"Node\"}", "cut short": "\)", "Node"), 0);
}

}  // namespace
}  // namespace muster::manifest
