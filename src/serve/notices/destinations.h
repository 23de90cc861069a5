#pragma once

#include <optional>
#include <string>
#include <vector>

namespace muster::serve {

// This is an HTTP or HTTPS URL, as libcurl reads it. Its path and its query may hold a secret.
struct Destination {
  std::string scheme;
  std::string host;
  std::string port;
  std::string path;
  std::string query;

  // The result is absent for any other scheme, for a URL with a user, and for a path that servers read differently.
  static std::optional<Destination> parse(const std::string& url);

  // This is safe to show.
  std::string origin() const { return scheme + "://" + host + ":" + port; }
  // Notices go to this, and never to the text that the user wrote, so what was checked is what is dialled.
  std::string url() const { return origin() + path + (query.empty() ? "" : "?" + query); }
  // This holds for the same origin and a path at or beneath this one. A query, if this has one, must be the same.
  bool covers(const Destination& other) const;
};

// This reads --notify-allow, and throws InputError.
std::vector<Destination> parseAllowed(const std::vector<std::string>& urls);

}  // namespace muster::serve
