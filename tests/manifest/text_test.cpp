#include <gtest/gtest.h>

#include "base/error.h"
#include "base/limits.h"
#include "manifest/csv.h"
#include "manifest/json.h"
#include "manifest/reader.h"
#include "manifest/yaml.h"
#include "support/paths.h"

namespace muster::manifest {
namespace {

std::string asJson(std::string_view yaml) { return toJson(parseYaml(yaml)); }

// "Kind/name@line" for each object, or "line: message" for a refusal.
std::string objectsIn(std::string_view text) {
  std::string seen;
  try {
    forEachObject(text, [&](const Value& object) {
      seen += fmt::format("{}/{}@{} ", object["kind"].text(), object["name"].text(), object["name"].line());
    });
  } catch (const InputError& error) {
    return fmt::format("{}: {}", error.line(), error.what());
  }
  return seen;
}

std::string rowsIn(std::string_view text) {
  std::string seen;
  try {
    forEachCsvRow(text, [&](std::span<const std::string> cells, int line) {
      seen += fmt::format("{}:", line);
      for (const std::string& cell : cells) seen += "[" + cell + "]";
    });
  } catch (const InputError& error) {
    return fmt::format("{}: {}", error.line(), error.what());
  }
  return seen;
}

const std::string kHead = "apiVersion: v1\nkind: Pod\n";

// The expected values in the next two tests are those of kubectl 1.34.
TEST(Yaml, ResolvesScalarsAsKubectlDoes) {
  EXPECT_EQ(asJson("[y, N, on, Off, ~, Null, '', 'yes', yEs]"), R"([true,false,true,false,null,null,"","yes","yEs"])");
  EXPECT_EQ(asJson("[010, 0x1F, 0o17, -0b11, 1_000, +1, 089, 1e3, 1., -.5]"), "[8,31,15,-3,1000,1,89,1000,1,-0.5]");
  EXPECT_EQ(asJson("[1:30, 2001-01-01, 1e, _1, 1e999, 500m, -, 1.2.3]"),
            R"(["1:30","2001-01-01","1e","_1","1e999","500m","-","1.2.3"])");
  EXPECT_EQ(asJson(R"([!!str 1, !!int "3", !other 3])"), R"(["1",3,"3"])");
  EXPECT_EQ(asJson("{on: a, 010: b, 1.50: c}"), R"({"true":"a","8":"b","1.5":"c"})");
}

TEST(Yaml, MergesAsKubectlDoes) {
  const Value value = parseYaml(R"(
b: &b {p: 1, q: 2}
c: &c {p: 5, r: 3}
before: {p: 9, <<: *b}
after: {<<: *b, p: 9}
several: {<<: [*b, *c]}
quoted: {"<<": 1}
)");
  EXPECT_EQ(value["before"], parseYaml("{p: 1, q: 2}"));
  EXPECT_EQ(value["after"], parseYaml("{p: 9, q: 2}"));
  EXPECT_EQ(value["several"], parseYaml("{p: 1, q: 2, r: 3}"));
  EXPECT_EQ(value["quoted"]["<<"].integer(), 1);
}

TEST(Yaml, RefusesAKeyWithTwoValues) {
  EXPECT_EQ(asJson("{a: 1, a: 1}"), R"({"a":1})");
  EXPECT_EQ(objectsIn(kHead + "name: a\nname: b\n"), "4: \"name\" is given twice, with another value at line 3");
  EXPECT_TRUE(objectsIn(kHead + "apiVersion: v1\nkind: Node\n").contains("--- missing"));
  std::string wide = kHead;
  for (int key = 0; key < 100; ++key) wide += fmt::format("k{}: 1\n", key);
  EXPECT_TRUE(objectsIn(wide + "k70: 2\n").starts_with("103: \"k70\" is given twice"));
}

TEST(Yaml, NamesTheLineOfAFault) {
  EXPECT_TRUE(objectsIn(kHead + "a: [1, 2\nb: 3\n").starts_with("4: invalid YAML"));
  EXPECT_TRUE(objectsIn(kHead + "a:\n\tb: 1\n").contains("tabs"));
  EXPECT_TRUE(objectsIn(kHead + "a: caf\xE9 au lait\n").starts_with("3: not UTF-8"));
  EXPECT_TRUE(objectsIn(kHead + "a: *missing\n").starts_with("3: the alias *missing"));
  EXPECT_TRUE(objectsIn(kHead + "a: &loop [*loop]\n").starts_with("3: the alias *loop"));
  EXPECT_TRUE(objectsIn(kHead + "a: {{ .Values.name }}\n").contains("template"));
  EXPECT_EQ(objectsIn("---\n\napiVersion: v1\n"), "3: the object has no kind");
  EXPECT_TRUE(objectsIn("just words").starts_with("1: expected a Kubernetes object"));
  EXPECT_THROW(parseYaml("a: 1\n---\nb: 2\n"), InputError);
}

TEST(Yaml, HoldsToTheLimits) {
  const auto nested = [](int depth) {
    return kHead + "a: " + std::string(depth - 1, '[') + std::string(depth - 1, ']');
  };
  EXPECT_EQ(objectsIn(nested(kMaxNesting)), "Pod/@0 ");
  EXPECT_EQ(objectsIn(nested(kMaxNesting + 1)), "3: nested more than 100 deep");
  const std::string deep = std::string(60, '[') + "*a" + std::string(60, ']');
  EXPECT_EQ(objectsIn(kHead + "a: &a " + std::string(60, '[') + std::string(60, ']') + "\nb: " + deep),
            "4: nested more than 100 deep");

  std::string bomb = kHead + "a0: &a0 [lol, lol, lol]\n";
  for (int level = 1; level < 12; ++level) {
    bomb += fmt::format("a{0}: &a{0} [*a{1}, *a{1}, *a{1}, *a{1}, *a{1}, *a{1}]\n", level, level - 1);
    EXPECT_EQ(objectsIn(bomb).contains("aliases expand the document more than 100 times"), level >= 4) << level;
  }

  const std::string item = "- {apiVersion: v1, kind: Pod, text: " + std::string(kMaxObjectBytes * 2 / 3, 'x') + "}\n";
  EXPECT_EQ(objectsIn("kind: List\nitems:\n" + item + item), "Pod/@0 Pod/@0 ");
  EXPECT_EQ(objectsIn(kHead + "parts:\n" + item + item), "1: the object is larger than 3 MiB");
}

TEST(Yaml, AnchorsAroundOneAnotherDoNotMultiplyMemory) {
  const std::string text(kMaxObjectBytes * 2 / 3, 'x');
  EXPECT_EQ(objectsIn(kHead + "a: &a [&b [" + text + "]]"), "Pod/@0 ");
  EXPECT_EQ(objectsIn(kHead + "a: &a [&b [&c [" + text + "]]]"), "3: anchors repeat more than 3 MiB of the document");
}

TEST(Value, EqualityIgnoresTheOrderOfMembers) {
  const Value value = parseYaml("{a: 1, b: {c: 2, d: 3}, e: 4}");
  EXPECT_EQ(value, parseYaml("{a: 1, e: 4.0, b: {d: 3, c: 2}}"));
  for (const char* other :
       {"{a: 0, e: 4, b: {c: 2, d: 3}}", "{a: 1, e: 4, b: {c: 3, d: 2}}", "{a: 1, f: 4, b: {c: 2, d: 3}}",
        "{a: 1, e: null, b: {c: 2, d: 3}}", "{a: 1, b: {c: 2, d: 3}}"}) {
    EXPECT_NE(value, parseYaml(other)) << other;
  }
}

TEST(Yaml, WritesWhatReadsBack) {
  const Value value =
      parseJson(R"({"texts": ["yes", "1e3", "010", "", "null", "a: b", " x", "two\nlines\n", " a\n b", "é\u0001",
    "12:30"], "<<": {"on": 1.5}, "empty": [{}, []], "none": null, "flag": false})");
  EXPECT_EQ(parseYaml(toYaml(value)), value);
  EXPECT_EQ(toYaml(parseJson(R"({"a": [{"b": "c"}], "at": "12:30"})")), "a:\n- b: c\nat: \"12:30\"\n");
}

TEST(Objects, ListsComeItemByItem) {
  EXPECT_EQ(objectsIn(R"(---
# nothing
---
apiVersion: v1
items:
- {apiVersion: v1, kind: Pod, name: a}
- {apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: Node, name: b}]}
kind: List
---
{apiVersion: v1, items: [{name: c}], kind: PodList}
---
{apiVersion: v1, kind: List, items: null}
)"),
            "Pod/a@6 Node/b@7 Pod/c@10 ");
  int seen = 0;
  EXPECT_THROW(forEachYamlObject("items:\n- {kind: Pod}\n- {kind: Pod}\n- [", [&](const Value&) { ++seen; }),
               InputError);
  EXPECT_EQ(seen, 2);
}

TEST(Objects, JsonFilesHaveLines) {
  EXPECT_EQ(
      objectsIn("\xEF\xBB\xBF{\"apiVersion\": \"v1\",\r\n\t\"kind\": \"Pod\",\r\n\t\"name\": \"\\ud83d\\ude00\"}\r\n"
                "{\"apiVersion\": \"v1\", \"kind\": \"NodeList\", \"items\": [\n{\"name\": \"n\"},]}"),
      "Pod/😀@3 Node/n@5 ");
  EXPECT_TRUE(objectsIn("{\"a\": 1,\n\"b\" 2}").starts_with("2: invalid JSON"));
  EXPECT_EQ(objectsIn("{\"a\": [1,\n2"), "2: invalid JSON: it ends in the middle of a value");
  EXPECT_EQ(objectsIn("{\"a\":" + std::string(5000, '[')), "1: nested more than 100 deep");
}

TEST(Objects, FoldersAreReadInOrderAndFaultsNameTheFile) {
  const test::ScratchFolder folder;
  folder.write("b.yml", kHead + "name: b\n");
  folder.write("a.json", R"({"apiVersion": "v1", "kind": "Pod", "name": "a"})");
  folder.write("notes.txt", "[");
  std::string names;
  const auto read = [&] {
    readObjects(folder.path(), [&](const Value& pod, const std::string&) { names += pod["name"].text(); });
  };
  read();
  EXPECT_EQ(names, "ab");
  const std::string bad = folder.write("c.yaml", kHead + "name: 7\n");
  try {
    read();
    ADD_FAILURE() << "accepted";
  } catch (const InputError& error) {
    EXPECT_EQ(error.what(), bad + ":3: expected a string, found the number 7; put it in quotes");
  }
}

TEST(Json, RoundTripsAndPatches) {
  const std::string text = R"({"a":[1,-2.5,true,null,{}],"b":"q\"\\\n\u0001é","big":9007199254740993})";
  EXPECT_EQ(toJson(parseJson(text)), text);
  EXPECT_EQ(toPrettyJson(parseJson(R"({"a":[1],"b":{}})")), "{\n  \"a\": [\n    1\n  ],\n  \"b\": {}\n}\n");
  EXPECT_THROW(parseJson("{\"a\":"), InputError);
  EXPECT_THROW(parseJson(""), InputError);

  Value target = parseJson(R"({"keep":1,"drop":2,"list":[1,2],"deep":{"a":1},"flat":3})");
  applyMergePatch(target, parseJson(R"({"drop":null,"list":[3],"deep":{"b":2},"flat":{"c":null,"d":4}})"));
  EXPECT_EQ(toJson(target), R"({"keep":1,"list":[3],"deep":{"a":1,"b":2},"flat":{"d":4}})");
}

TEST(Csv, CountsNoMoreRowsThanThereAre) {
  EXPECT_EQ(leastCsvRows("name,n\na,1\r\nb,2\nname,n\nc,3", "name"), 3);
  EXPECT_EQ(leastCsvRows("name,n\n\n,,\na,\"two\nlines\"\nb,\"\"\"\"\n", "name"), 2);
}

TEST(Csv, ReadsFilesAsSpreadsheetsSaveThem) {
  for (const char* text :
       {"a,b\n1,2\n", "\uFEFFa,b\r\n1,2", "a;b\r1;2\r", "a\tb\n1\t2\n\t\n", " a , \"b\"\n\"1\",2 \n\n"}) {
    EXPECT_EQ(rowsIn(text), "1:[a][b]2:[1][2]") << text;
  }
  EXPECT_EQ(rowsIn("a,b\n\n\"x\n\ny\",\"\"\"\"\n3,\n"), "1:[a][b]3:[x\n\ny][\"]6:[3][]");
  EXPECT_EQ(rowsIn(toCsvField("a,\"b\"\n") + "," + toCsvField(" c")), "1:[a,\"b\"\n][ c]");
  EXPECT_EQ(rowsIn("a,b\n\"open,2\n3,4\n"), "2: invalid CSV: a quote is never closed");
  EXPECT_TRUE(rowsIn(std::string_view("\xFF\xFE"
                                      "a\0,\0b\0",
                                      8))
                  .contains("UTF-8"));
}

}  // namespace
}  // namespace muster::manifest
