#pragma once

#include "manifest/value.h"

namespace muster::report {

// Fills a Mustache template. {{name}} is escaped for HTML; null, false and an empty list skip a section.
std::string renderTemplate(std::string_view mustache, const manifest::Value& data);

// A page that loads nothing from the network. assets/report/page.css has the classes that a body can use.
struct Page {
  std::string title;
  // HTML, from renderTemplate.
  std::string body;
  // The script finds it in the constant `data`.
  manifest::Value data;
  // Runs last, and can use Chart.js and the helpers in assets/report/page.js.
  std::string_view script;
};

std::string renderPage(const Page& page);

}  // namespace muster::report
