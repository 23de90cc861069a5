#include "serve/history/keeper.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"

namespace muster::serve {
namespace {

using manifest::Value;

constexpr Duration kShortestInterval = 2 * kSecond;
constexpr Duration kHeartbeat = kMinute;
// A larger head is written less often, so that it costs etcd and the scheduler's thread no more than this.
constexpr int64_t kBytesPerSecond = 20'000;
constexpr int64_t kTimeShare = 100;

int64_t packedBytesIn(const Value& map) {
  int64_t encoded = 0;
  for (const auto& [key, part] : map["binaryData"].members()) encoded += std::ssize(part.text());
  return encoded * 3 / 4;
}

}  // namespace

HistoryKeeper::HistoryKeeper(kube::Client& client, control::Controller& controller, std::function<bool()> leading)
    : client_(client), controller_(controller), leading_(std::move(leading)) {}

HistoryKeeper::~HistoryKeeper() { client_.loop().cancel(timer_); }

void HistoryKeeper::lead(std::function<void(Time)> onRead) {
  onRead_ = std::move(onRead);
  read();
}

void HistoryKeeper::after(Duration delay, void (HistoryKeeper::*step)()) {
  client_.loop().cancel(timer_);
  if (!stopping_) timer_ = client_.loop().after(delay, [this, step] { (this->*step)(); });
}

void HistoryKeeper::warnOnce(const std::string& problem) {
  if (std::exchange(problem_, problem) != problem) log::warn("the history is not being written: {}", problem);
}

void HistoryKeeper::read() {
  client_.send(
      {.path = historyPath(kHistoryHead), .timeout = 15 * kSecond},
      [this](const kube::Response& response) { open(response); }, kube::Priority::High);
}

// A head that cannot be read is never overwritten, since it may be a later version's.
void HistoryKeeper::open(const kube::Response& response) {
  try {
    ledger_.emplace(response.notFound() ? Value() : response.value(), watchingSince_, wallClock());
  } catch (const Error& error) {
    warnOnce(fmt::format("cannot read ConfigMap kube-system/{}: {}", kHistoryHead, error.what()));
  }
  const Time lastWritten = ledger_ && ledger_->countedUntil() > 0 ? ledger_->countedUntil() : kNever;
  if (onRead_) std::exchange(onRead_, nullptr)(lastWritten);
  if (!ledger_) return after(5 * kSecond, &HistoryKeeper::read);
  tick();
}

void HistoryKeeper::tick() {
  if (!leading_()) return after(100, &HistoryKeeper::tick);
  const Time began = steadyClock();
  const Time now = std::max(wallClock(), ledger_->countedUntil());
  const bool changed = ledger_->advance(controller_.takeProgress(now), now);
  if (!changed && unwritten_.empty() && began < heartbeatAt_ && !stopping_)
    return after(kShortestInterval, &HistoryKeeper::tick);
  // The head that could not be written is out of date. Its pages are not, unless a newer one has their name.
  if (!unwritten_.empty()) unwritten_.pop_back();
  for (Value& object : ledger_->layOut()) {
    std::erase_if(unwritten_, [&](const Value& older) { return older["metadata"] == object["metadata"]; });
    unwritten_.push_back(std::move(object));
  }
  const Duration forSize = packedBytesIn(unwritten_.back()) * kSecond / kBytesPerSecond;
  interval_ = std::clamp(std::max(forSize, (steadyClock() - began) * kTimeShare), kShortestInterval, kHeartbeat);
  heartbeatAt_ = began + kHeartbeat;
  busy_ = true;
  writeNext();
}

// Each write holds all that its object should, so one whose reply is lost is simply made again.
void HistoryKeeper::writeNext(kube::Method method) {
  const Value& object = unwritten_.front();
  kube::Request request = method == kube::Method::Put
                              ? kube::Request::put(historyPath(object["metadata"]["name"].text()), object)
                              : kube::Request::post(historyPath({}), object);
  request.discardReply = true;
  request.timeout = 15 * kSecond;
  const auto onResponse = [this, method](const kube::Response& response) {
    if (response.notFound() && method == kube::Method::Put) return writeNext(kube::Method::Post);
    if (!response.ok()) {
      warnOnce(response.message);
      return finishWriting();
    }
    unwritten_.pop_front();
    if (!unwritten_.empty()) return writeNext();
    if (!std::exchange(problem_, {}).empty()) log::info("the history is being written again");
    finishWriting();
  };
  client_.send(std::move(request), onResponse, kube::Priority::High);
}

void HistoryKeeper::finishWriting() {
  busy_ = false;
  if (std::exchange(owesLastWrite_, false)) return tick();
  after(interval_, &HistoryKeeper::tick);
}

void HistoryKeeper::stop() {
  stopping_ = true;
  client_.loop().cancel(timer_);
  owesLastWrite_ = busy_;
  if (ledger_ && !busy_) tick();
}

}  // namespace muster::serve
