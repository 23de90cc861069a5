#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kube/watch.h"

namespace muster::serve {

// Follows the objects that show another program to be at work, such as its Lease or its Deployment. Each such sign has
// a meaning, which the caller defines, and holds until its object goes or its time runs out.
template <typename Meaning>
class SignWatch {
 public:
  struct Sign {
    Meaning meaning;
    // On the wall clock.
    Time until = 0;
  };
  // Empty if the object is no sign. `before` is what it meant last, and null if it is new or the watch has not synced.
  using Read = std::function<std::optional<Sign>(const manifest::Value& object, const Meaning* before)>;
  // Hears of each failure of a first list. A 403 ends the wait for that list, and the sign that this returns for it
  // holds until a list succeeds.
  using OnFailure = std::function<std::optional<Sign>(const kube::Response& response)>;
  // Gets the signs that hold, whenever they may have changed.
  using OnChange = std::function<void(const std::vector<Meaning>& signs)>;

  SignWatch(kube::Client& client, OnFailure onFailure, OnChange onChange)
      : client_(client), onFailure_(std::move(onFailure)), onChange_(std::move(onChange)) {}
  SignWatch(const SignWatch&) = delete;
  SignWatch& operator=(const SignWatch&) = delete;
  ~SignWatch() { client_.loop().cancel(expiry_); }

  void follow(kube::WatchOptions options, Read read) {
    Source& source = *sources_.emplace_back(std::make_unique<Source>());
    kube::WatchHandlers handlers;
    handlers.onListStart = [&source] {
      for (auto& [key, entry] : source.entries) entry.listedAgain = false;
    };
    handlers.onListEnd = [this, &source] {
      std::erase_if(source.entries, [](const auto& entry) { return !entry.second.listedAgain; });
      source.known = true;
      report();
    };
    handlers.onChanged = [this, &source, read = std::move(read)](const manifest::Value& object) {
      const std::string key = keyOf(object);
      const auto found = source.entries.find(key);
      const bool isUpdate = found != source.entries.end() && source.watch->synced();
      set(source, key, read(object, isUpdate ? &found->second.sign.meaning : nullptr));
    };
    handlers.onDeleted = [this, &source](const manifest::Value& object) { set(source, keyOf(object), std::nullopt); };
    handlers.onFailure = [this, &source](const kube::Response& response) {
      // A restarting server refuses everyone, so what it last showed stands.
      if (source.known) return;
      std::optional<Sign> sign = onFailure_(response);
      if (response.status != 403) return;
      source.known = true;
      set(source, "", std::move(sign));
    };
    source.watch = std::make_unique<kube::Watch>(client_, std::move(options), std::move(handlers));
  }

  // Blocks until every first list has come or was forbidden.
  void awaitLists() {
    client_.loop().runUntil([this] { return std::ranges::all_of(sources_, &Source::known); });
  }

 private:
  struct Entry {
    Sign sign;
    bool listedAgain = true;
  };
  struct Source {
    // By "namespace/name".
    std::map<std::string, Entry> entries;
    bool known = false;
    std::unique_ptr<kube::Watch> watch;
  };

  static std::string keyOf(const manifest::Value& object) {
    return std::string(object["metadata"]["namespace"].text()).append("/").append(object["metadata"]["name"].text());
  }

  void set(Source& source, const std::string& key, std::optional<Sign> sign) {
    source.entries.erase(key);
    if (sign) source.entries.emplace(key, Entry{std::move(*sign)});
    report();
  }

  void report() {
    const Time now = wallClock();
    Time firstExpiry = kNever;
    std::vector<Meaning> holding;
    for (const auto& source : sources_) {
      for (const auto& [key, entry] : source->entries) {
        if (entry.sign.until <= now) continue;
        holding.push_back(entry.sign.meaning);
        firstExpiry = std::min(firstExpiry, entry.sign.until);
      }
    }
    client_.loop().cancel(expiry_);
    if (firstExpiry < kNever) expiry_ = client_.loop().after(firstExpiry - now, [this] { report(); });
    onChange_(holding);
  }

  kube::Client& client_;
  OnFailure onFailure_;
  OnChange onChange_;
  std::vector<std::unique_ptr<Source>> sources_;
  kube::EventLoop::Timer expiry_;
};

}  // namespace muster::serve
