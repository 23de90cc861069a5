#include <gtest/gtest.h>

#include "manifest/yaml.h"
#include "report/page.h"
#include "report/table.h"

namespace muster::report {
namespace {

TEST(Table, AlignsByWidthOnScreen) {
  Table table({"NAME", "NODE"});
  table.add({"訓練", "n1"});
  table.add({"café-long", ""});
  EXPECT_EQ(table.render(), "NAME        NODE\n訓練        n1\ncafé-long\n");
}

TEST(Table, ShowsControlCharacters) { EXPECT_EQ(printable("a\x1b[2J\n\xFF"), "a\\x1b[2J\\x0a\\xff"); }

TEST(Page, KeepsTextAsText) {
  const manifest::Value data = manifest::parseYaml("{rows: [{name: '</script><b>', count: 2}], none: null}");
  const std::string body = renderTemplate("{{#rows}}{{name}}={{count}}{{/rows}}{{#none}}hidden{{/none}}", data);
  EXPECT_EQ(body, "&lt;/script&gt;&lt;b&gt;=2");
  const std::string page = renderPage({.title = "</script><b>", .body = body, .data = data});
  EXPECT_FALSE(page.contains("</script><b>"));
  EXPECT_TRUE(page.contains("Chart.js"));
  EXPECT_FALSE(page.contains("<script src"));
}

}  // namespace
}  // namespace muster::report
