#pragma once

#include <string>
#include <string_view>

#include "base/time.h"
#include "manifest/value.h"

namespace muster::kube {

// A kind, and where the API server keeps it.
struct Resource {
  std::string apiVersion;
  std::string kind;
  std::string plural;
  bool namespaced = true;

  // Without a name, the collection; without a namespace too, that of all namespaces. Names are escaped.
  std::string path(std::string_view space = {}, std::string_view name = {}, std::string_view subresource = {}) const;
};

namespace resources {
Resource pods();
Resource nodes();
Resource namespaces();
Resource configMaps();
Resource leases();
Resource jobs();
Resource deployments();
}  // namespace resources

// Appends an escaped query parameter, unless the value is empty.
std::string withQuery(std::string path, std::string_view name, std::string_view value);

// Media types.
inline constexpr std::string_view kJson = "application/json";
inline constexpr std::string_view kProtobuf = "application/vnd.kubernetes.protobuf";
inline constexpr std::string_view kMergePatch = "application/merge-patch+json";
inline constexpr std::string_view kStrategicPatch = "application/strategic-merge-patch+json";
inline constexpr std::string_view kJsonPatch = "application/json-patch+json";
inline constexpr std::string_view kApplyPatch = "application/apply-patch+yaml";

enum class Method { Get, Post, Put, Patch, Delete };

struct Request {
  Method method = Method::Get;
  std::string path;
  std::string body;
  // Both must outlive the request, as the constants above do.
  std::string_view contentType = kJson;
  std::string_view accept = kJson;
  // Drops the body of a successful reply, and asks for the cheapest encoding of it.
  bool discardReply = false;
  // Counts from when it leaves the queue.
  Duration timeout = kMinute;

  static Request get(std::string path);
  static Request post(std::string path, const manifest::Value& object);
  static Request put(std::string path, const manifest::Value& object);
  static Request patch(std::string path, const manifest::Value& patch, std::string_view type = kMergePatch);
  // Options are the fields of DeleteOptions.
  static Request remove(std::string path, const manifest::Value& options = {});
  // Server-side apply, taking over fields that others manage. The path is the object's own.
  static Request apply(std::string path, const manifest::Value& object, std::string_view manager = "muster");
};

enum class Outcome {
  Succeeded,
  // The server said no, and changed nothing.
  Refused,
  // It never reached the server.
  Unsent,
  // It may or may not have taken effect: no reply, a server error, or a conflict with what may be its own first try.
  Lost,
};

struct Response {
  Outcome outcome = Outcome::Unsent;
  // 0 without a reply.
  int status = 0;
  std::string body;
  // Unless it succeeded: why, for the user.
  std::string message;

  bool ok() const { return outcome == Outcome::Succeeded; }
  bool notFound() const { return status == 404; }
  bool conflict() const { return status == 409; }
  // Throws Error with the message unless it succeeded.
  void check() const;
  // Checks, then decodes a JSON body.
  manifest::Value value() const;
};

}  // namespace muster::kube
