#pragma once

#include <functional>
#include <memory>
#include <string>

#include "kube/client.h"

namespace muster::kube {

struct WatchOptions {
  Resource resource;
  // Empty for all namespaces.
  std::string space;
  std::string labelSelector;
  std::string fieldSelector;
  // Pods and nodes come as protobuf, with only the fields that manifest/protobuf.h decodes, unless this is set.
  bool wholeObjects = false;
  int pageSize = 500;
  // A connection that stays silent for this long is replaced. The server sends a bookmark about once a minute.
  Duration idleTimeout = 150 * kSecond;
};

// Any of these may be empty. They must not destroy their own Watch: do that from a timer.
struct WatchHandlers {
  // Between these two, every object that exists arrives through onChanged. One that was known before and did not
  // arrive has been deleted. A list that fails half way starts again with onListStart.
  std::function<void()> onListStart;
  std::function<void()> onListEnd;
  // Objects carry their apiVersion and kind.
  std::function<void(manifest::Value object)> onChanged;
  std::function<void(manifest::Value object)> onDeleted;
  // Replaces the two above for callers with a decoder of their own: the bare protobuf message of any built-in kind.
  std::function<void(std::string_view message, bool deleted)> onMessage;
  // Each failed attempt; the watch tries again with a growing pause. Without this, failures are logged.
  std::function<void(const Response&)> onFailure;
};

// Lists a collection page by page, then follows its changes for as long as this object lives. It resumes after a lost
// connection, and lists again when the server no longer has the history. The client must outlive it.
class Watch {
 public:
  Watch(Client& client, WatchOptions options, WatchHandlers handlers);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

  // Whether the first list is complete.
  bool synced() const;
  // The last resourceVersion that it has seen; empty while it lists.
  const std::string& version() const;
  // Whether every change made before that time, on the steady clock, has been delivered. If not, it sets about making
  // sure, which may list again: ask until it says yes.
  bool catchUp(Time since);

 private:
  class Machine;
  std::unique_ptr<Machine> machine_;
};

}  // namespace muster::kube
