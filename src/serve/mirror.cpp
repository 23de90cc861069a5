#include "serve/mirror.h"

#include <algorithm>

#include "base/log.h"
#include "manifest/json.h"
#include "sim/snapshot_file.h"

namespace muster::serve {

using manifest::Value;

std::unique_ptr<Mirror::Feed> Mirror::follow(const kube::Resource& resource) {
  auto made = std::make_unique<Feed>(Feed{.resource = resource});
  Feed& feed = *made;
  const auto keyOf = [](const Value& object) {
    return fmt::format("{}/{}", object["metadata"]["namespace"].text(), object["metadata"]["name"].text());
  };
  kube::WatchHandlers handlers;
  handlers.onListStart = [&feed] {
    feed.inList = true;
    feed.listing.clear();
  };
  handlers.onListEnd = [this, &feed] {
    feed.objects = std::exchange(feed.listing, {});
    feed.inList = false;
    feed.listed = changed_ = true;
  };
  handlers.onChanged = [this, &feed, keyOf](const Value& object) {
    sim::noteOtherOwners(object, otherOwners_);
    (feed.inList ? feed.listing : feed.objects)[keyOf(object)] = manifest::toJson(sim::schedulingFields(object));
    changed_ = true;
  };
  handlers.onDeleted = [this, &feed, keyOf](const Value& object) {
    feed.objects.erase(keyOf(object));
    changed_ = true;
  };
  handlers.onFailure = [&feed](const kube::Response& response) {
    feed.gone |= response.notFound() || (response.status == 403 && !feed.listed);
    if (std::exchange(feed.failure, response.message) != response.message)
      log::warn("cannot watch {}: {}", feed.resource.plural, response.message);
  };
  feed.watch = std::make_unique<kube::Watch>(client_, kube::WatchOptions{.resource = resource, .wholeObjects = true},
                                             std::move(handlers));
  return made;
}

void Mirror::refreshKinds() {
  // A new kind in a group that was there already does not show in the list of groups.
  constexpr Duration kSurveyInterval = kMinute;
  const kube::Response groups = client_.call(kube::Request::get("/apis"));
  groups.check();
  const auto isStale = [&] {
    return groups.body != groups_ || otherOwners_.size() != ownersSurveyed_ || steadyClock() >= surveyDue_;
  };
  while (isStale()) {
    const sim::OwnerKinds owners = otherOwners_;
    sim::KindSurvey survey = sim::surveyKinds(client_);
    sim::requireRights(survey.forbidden);
    for (const auto& [apiVersion, kind] : owners) survey.addOwner(client_, apiVersion, kind);
    std::vector<std::unique_ptr<Feed>> before = std::exchange(feeds_, {});
    for (const kube::Resource& resource : survey.readable) {
      const auto known = std::ranges::find_if(
          before, [&](const auto& feed) { return feed && !feed->gone && feed->resource.path() == resource.path(); });
      feeds_.push_back(known != before.end() ? std::move(*known) : follow(resource));
    }
    before.clear();
    groups_ = groups.body;
    ownersSurveyed_ = owners.size();
    remarks_ = std::move(survey.remarks);
    changed_ = true;
    client_.loop().runUntil(
        [this] { return std::ranges::all_of(feeds_, [](const auto& feed) { return feed->listed || feed->gone; }); });
    surveyDue_ = steadyClock() + kSurveyInterval;
  }
}

void Mirror::forEach(const std::function<void(Value)>& visit) const {
  for (const auto& feed : feeds_) {
    for (const auto& [key, json] : feed->objects) visit(manifest::parseJson(json));
  }
}

}  // namespace muster::serve
