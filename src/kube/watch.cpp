#include "kube/watch.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "kube/page.h"
#include "kube/transport.h"
#include "kube/watch_stream.h"

namespace muster::kube {

using manifest::Value;

//   list a page ──last page──▶ follow ──connection ends or goes silent──▶ follow, from the last version seen
//        ▲                        │
//        └── history is gone, or ─┘        Any other failure repeats its step after a pause.
//            a change was unreadable
class Watch::Machine {
 public:
  Machine(Client& client, WatchOptions options, WatchHandlers handlers)
      : loop_(client.loop()),
        transport_(client.transport()),
        options_(std::move(options)),
        handlers_(std::move(handlers)) {
    const Resource& resource = options_.resource;
    const bool decodable = resource.apiVersion == "v1" && (resource.kind == "Pod" || resource.kind == "Node");
    protobuf_ = handlers_.onMessage || (decodable && !options_.wholeObjects);
    path_ = withQuery(withQuery(resource.path(options_.space), "labelSelector", options_.labelSelector),
                      "fieldSelector", options_.fieldSelector);
    step();
  }
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;
  ~Machine() {
    transport_.cancel(exchange_);
    loop_.cancel(timer_);
    loop_.cancel(repairTimer_);
  }

  bool synced() const { return synced_; }
  const std::string& version() const { return version_; }

  bool catchUp(Time since) {
    if (currentAsOf_ >= since) return true;
    // A list or a goal that is under way may do. If it began too early, the next call starts another.
    if (version_.empty() || goal_ || wantsGoal_) return false;
    wantsGoal_ = true;
    transport_.cancel(std::exchange(exchange_, nullptr));
    stepAfter(0);
    return false;
  }

 private:
  static constexpr Duration kFirstPause = 200;
  static constexpr Duration kLongestPause = 10 * kSecond;
  // The server sends a bookmark two seconds before a watch ends, unless that is already past.
  static constexpr size_t kSecondsToGoal = 3;
  static constexpr int64_t kMostToListAgain = 20'000;

  void step() { version_.empty() || wantsGoal_ ? listPage() : follow(); }

  void advanceTo(std::string_view version) {
    version_ = version;
    if (!goal_ || missedChange_ || versionNumber(version_) < *goal_) return;
    goal_.reset();
    currentAsOf_ = listBegan_;
  }

  // A silent watch proves nothing. A list gives the store's present version, and the watch is up to date once it has
  // reached that. That takes seconds, so all but a large collection is quicker to list to its end.
  void takeGoal(const std::string& body) {
    PageEnd end;
    try {
      end = handlers_.onMessage ? splitPage(body, [](std::string_view) {}) : readPage(body, [](const Value&) {});
    } catch (const Error& error) {
      return recover({.response = {.outcome = Outcome::Lost, .message = error.what()}});
    }
    wantsGoal_ = false;
    if (end.remaining <= kMostToListAgain || missedChange_) {
      version_.clear();
      return takePage(body);
    }
    goal_ = versionNumber(end.resourceVersion);
    advanceTo(std::string(version_));
    stepAfter(0);
  }

  void stepAfter(Duration pause) {
    loop_.cancel(timer_);
    timer_ = loop_.after(pause, [this] { step(); });
  }

  void backOff() { stepAfter(std::exchange(pause_, std::min(pause_ * 2, kLongestPause))); }

  void listPage() {
    if (nextPage_.empty()) listBegan_ = steadyClock();
    std::string path = withQuery(withQuery(path_, "limit", std::to_string(options_.pageSize)), "continue", nextPage_);
    exchange_ = transport_.start({.path = std::move(path), .accept = protobuf_ ? kProtobuf : kJson},
                                 [this](const Transport::Result& result) {
                                   exchange_ = nullptr;
                                   if (!result.response.ok()) return recover(result);
                                   wantsGoal_ ? takeGoal(result.response.body) : takePage(result.response.body);
                                 });
  }

  void takePage(const std::string& body) {
    // Should a handler throw, the list starts again.
    const bool first = std::exchange(nextPage_, "").empty();
    stepAfter(pause_);
    missedChange_ = false;
    loop_.cancel(repairTimer_);
    if (first && handlers_.onListStart) handlers_.onListStart();
    PageEnd end;
    bool inHandler = false;
    const auto handle = [&](const auto& callHandler) {
      inHandler = true;
      callHandler();
      inHandler = false;
    };
    try {
      end = handlers_.onMessage
                ? splitPage(body, [&](std::string_view item) { handle([&] { handlers_.onMessage(item, false); }); })
                : readPage(body, [&](Value item) { handle([&] { deliver(std::move(item), false); }); });
      if (end.resourceVersion.empty()) fail("the server sent a list without a resourceVersion");
    } catch (const Error& error) {
      if (inHandler) throw;
      return recover({.response = {.outcome = Outcome::Lost, .message = error.what()}});
    }
    nextPage_ = end.next;
    stepAfter(0);
    if (!nextPage_.empty()) return;
    version_ = end.resourceVersion;
    synced_ = true;
    currentAsOf_ = listBegan_;
    if (handlers_.onListEnd) handlers_.onListEnd();
  }

  void follow() {
    started_ = lastHeard_ = steadyClock();
    streamFailure_.reset();
    using enum WatchStream::Encoding;
    const WatchStream::Encoding decoded = protobuf_ ? Protobuf : Json;
    stream_.emplace(handlers_.onMessage ? Messages : decoded, options_.resource.kind);
    // Watches that began together should not all end together.
    const size_t seconds = goal_ ? kSecondsToGoal : 300 + std::hash<std::string>{}(path_ + version_) % 300;
    const std::string path = withQuery(withQuery(path_, "watch", "true"), "resourceVersion", version_);
    exchange_ = transport_.start(
        {.path = fmt::format("{}&allowWatchBookmarks=true&timeoutSeconds={}", path, seconds),
         .accept = protobuf_ ? kProtobuf : kJson,
         .timeout = kNever},
        [this](const Transport::Result& result) { onStreamEnd(result); },
        [this](std::string& received) { takeEvents(received); });
    checkForSilence();
  }

  void checkForSilence() {
    const Duration left = lastHeard_ + options_.idleTimeout - steadyClock();
    if (left <= 0) {
      transport_.cancel(std::exchange(exchange_, nullptr));
      return stepAfter(0);
    }
    timer_ = loop_.after(left, [this] { checkForSilence(); });
  }

  void onStreamEnd(const Transport::Result& result) {
    exchange_ = nullptr;
    const bool lasted = steadyClock() - started_ >= kSecond;
    if (lasted && (result.response.ok() || result.response.outcome == Outcome::Lost)) pause_ = kFirstPause;
    // The server did not say how far it has got, so only a list can tell.
    if (std::exchange(goal_, std::nullopt)) version_.clear();
    if (streamFailure_) return recover({.response = *streamFailure_});
    if (!result.response.ok()) return recover(result);
    lasted ? stepAfter(0) : backOff();
  }

  void takeEvents(std::string& received) {
    lastHeard_ = steadyClock();
    std::string_view rest = received;
    try {
      while (!streamFailure_) {
        std::optional<WatchEvent> event = stream_->take(rest);
        if (!event) break;
        takeEvent(std::move(*event));
      }
    } catch (...) {
      received.erase(0, received.size() - rest.size());
      throw;
    }
    received.erase(0, streamFailure_ ? received.size() : received.size() - rest.size());
  }

  void takeEvent(WatchEvent event) {
    using enum WatchEvent::Type;
    if (event.type == Unreadable) return repairAfterMissing(event.problem);
    if (event.type == Failure) {
      // The server ends the stream after this.
      streamFailure_ = {.outcome = Outcome::Refused, .status = event.status, .message = std::move(event.problem)};
      return;
    }
    advanceTo(event.version);
    if (event.type == Bookmark) return;
    if (handlers_.onMessage) return handlers_.onMessage(event.message, event.type == Deleted);
    deliver(std::move(event.object), event.type == Deleted);
  }

  // What could not be read may have been any change, so a list must follow. Until then the other events are delivered.
  void repairAfterMissing(const std::string& problem) {
    if (std::exchange(missedChange_, true)) return;
    log::warn("a change to {} cannot be read, so they will be listed again: {}", options_.resource.plural, problem);
    repairTimer_ = loop_.after(std::max(kFirstPause, nextRepair_ - steadyClock()), [this] {
      nextRepair_ = steadyClock() + kLongestPause;
      transport_.cancel(std::exchange(exchange_, nullptr));
      goal_.reset();
      forgetPlace();
      stepAfter(0);
    });
  }

  void forgetPlace() {
    version_.clear();
    nextPage_.clear();
    wantsGoal_ = false;
  }

  void deliver(Value object, bool deleted) const {
    try {
      if (const auto& handler = deleted ? handlers_.onDeleted : handlers_.onChanged) handler(std::move(object));
    } catch (const InputError& error) {
      log::warn("skipped one of the {}: {}", options_.resource.plural, error.what());
    }
  }

  void recover(const Transport::Result& result) {
    const Response& response = result.response;
    if (result.retryAfter) return stepAfter(std::max(*result.retryAfter, kFirstPause));
    backOff();
    // A server that was restored from a backup has not yet reached our version.
    const bool historyIsGone = response.status == 410 || response.message.contains("Too large resource version");
    if (historyIsGone || response.notFound()) forgetPlace();
    if (historyIsGone) return;
    if (handlers_.onFailure) return handlers_.onFailure(response);
    log::warn("cannot watch {}: {}", options_.resource.plural, response.message);
  }

  EventLoop& loop_;
  Transport& transport_;
  WatchOptions options_;
  WatchHandlers handlers_;
  bool protobuf_;
  std::string path_;

  // Empty while listing.
  std::string version_;
  std::string nextPage_;
  bool synced_ = false;
  // On the steady clock.
  Time listBegan_ = 0;
  Time currentAsOf_ = -1;
  bool wantsGoal_ = false;
  std::optional<uint64_t> goal_;
  Transport::Exchange* exchange_ = nullptr;
  // The next step, or while following, the check for silence.
  EventLoop::Timer timer_;
  Duration pause_ = kFirstPause;
  Time started_ = 0;
  Time lastHeard_ = 0;
  std::optional<WatchStream> stream_;
  std::optional<Response> streamFailure_;
  bool missedChange_ = false;
  EventLoop::Timer repairTimer_;
  Time nextRepair_ = 0;
};

Watch::Watch(Client& client, WatchOptions options, WatchHandlers handlers)
    : machine_(std::make_unique<Machine>(client, std::move(options), std::move(handlers))) {}

Watch::~Watch() = default;

bool Watch::synced() const { return machine_->synced(); }

const std::string& Watch::version() const { return machine_->version(); }

bool Watch::catchUp(Time since) { return machine_->catchUp(since); }

}  // namespace muster::kube
