#include "serve/notices/destinations.h"

#include <curl/curl.h>

#include <algorithm>
#include <memory>

#include "base/error.h"
#include "base/strings.h"
#include "base/text.h"

namespace muster::serve {
namespace {

constexpr size_t kLongestUrl = 2048;

std::string partOf(CURLU* url, CURLUPart part, unsigned flags = 0) {
  char* text = nullptr;
  if (curl_url_get(url, part, &text, flags) != CURLUE_OK) return {};
  return std::unique_ptr<char, void (*)(void*)>(text, curl_free).get();
}

// libcurl has resolved the plain dot segments. A server may find more once it has decoded the path.
bool mayClimb(const std::string& decodedPath) {
  const auto climbs = [](std::string_view segment) { return segment.starts_with(".."); };
  return decodedPath.empty() || decodedPath.contains('\\') || decodedPath.contains('%') ||
         std::ranges::any_of(split(decodedPath, '/'), climbs);
}

}  // namespace

std::optional<Destination> Destination::parse(const std::string& url) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(curl_url(), curl_url_cleanup);
  if (url.size() > kLongestUrl || url.contains('\0')) return std::nullopt;
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), CURLU_DISALLOW_USER) != CURLUE_OK) return std::nullopt;
  Destination destination{partOf(parsed.get(), CURLUPART_SCHEME), lowerCase(partOf(parsed.get(), CURLUPART_HOST)),
                          partOf(parsed.get(), CURLUPART_PORT, CURLU_DEFAULT_PORT),
                          partOf(parsed.get(), CURLUPART_PATH), partOf(parsed.get(), CURLUPART_QUERY)};
  if (destination.scheme != "http" && destination.scheme != "https") return std::nullopt;
  if (mayClimb(partOf(parsed.get(), CURLUPART_PATH, CURLU_URLDECODE))) return std::nullopt;
  return destination;
}

bool Destination::covers(const Destination& other) const {
  const bool beneath = other.path == path || other.path.starts_with(path.ends_with('/') ? path : path + '/');
  return origin() == other.origin() && beneath && (query.empty() || query == other.query);
}

std::vector<Destination> parseAllowed(const std::vector<std::string>& urls) {
  std::vector<Destination> allowed;
  for (const std::string& url : urls) {
    if (trimmed(url).empty()) continue;
    const std::optional<Destination> destination = Destination::parse(std::string(trimmed(url)));
    // The entry may hold a secret, so it is not shown.
    if (!destination || destination->host.contains('*')) {
      refuse("entry {} of --notify-allow is not a plain URL, such as https://hooks.example.com/services/",
             allowed.size() + 1);
    }
    allowed.push_back(*destination);
  }
  return allowed;
}

}  // namespace muster::serve
