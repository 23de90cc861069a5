#include "kube/request_queue.h"

#include <algorithm>
#include <cmath>

namespace muster::kube {
namespace {

constexpr int kMaxRetries = 10;
constexpr int kRepliesPerConnection = 4;
constexpr size_t kBacklog = 8;
constexpr Duration kLongestBatchWindow = 20;

}  // namespace

RequestQueue::RequestQueue(EventLoop& loop, Transport& transport, ClientOptions options)
    : loop_(loop), transport_(transport), options_(options), tokens_(options.burst), tokensCounted_(steadyClock()) {}

RequestQueue::~RequestQueue() {
  if (options_.batchUnderLoad) loop_.setBatchWindow(0);
  loop_.cancel(tokenTimer_);
  for (const Call& call : inFlight_) loop_.cancel(call.retryTimer);
}

void RequestQueue::add(Request request, Client::Callback onResponse, Priority priority) {
  waiting_[static_cast<size_t>(priority)].push_back({std::move(request), std::move(onResponse), priority});
  sendWaiting();
}

size_t RequestQueue::size() const {
  return inFlight_.size() + waiting_[0].size() + waiting_[1].size() + waiting_[2].size();
}

std::deque<RequestQueue::Call>* RequestQueue::nextLine() {
  if (std::ssize(inFlight_) >= options_.parallelism) return nullptr;
  auto* const line = std::ranges::find_if(waiting_, [](const auto& calls) { return !calls.empty(); });
  if (line == waiting_.end()) return nullptr;
  const Priority priority = line->front().priority;
  const int64_t earned = options_.initialParallelism + busyReplies_ / kRepliesPerConnection;
  if (priority != Priority::High && std::ssize(inFlight_) >= earned) return nullptr;
  // Low priority gets half the connections at most, so that urgent work never finds them all taken.
  return priority == Priority::Low && lowInFlight_ * 2 >= options_.parallelism ? nullptr : line;
}

bool RequestQueue::takeToken() {
  if (options_.requestsPerSecond <= 0) return true;
  const Time now = steadyClock();
  const double earned = toSeconds(now - std::exchange(tokensCounted_, now)) * options_.requestsPerSecond;
  tokens_ = std::min<double>(tokens_ + earned, std::max(options_.burst, 1));
  if (tokens_ >= 1) {
    --tokens_;
    return true;
  }
  loop_.cancel(tokenTimer_);
  const double wait = std::ceil((1 - tokens_) / options_.requestsPerSecond * kSecond);
  tokenTimer_ = loop_.after(static_cast<Duration>(wait), [this] { sendWaiting(); });
  return false;
}

void RequestQueue::sendWaiting() {
  for (auto* line = nextLine(); line != nullptr && takeToken(); line = nextLine()) {
    const auto call = inFlight_.insert(inFlight_.end(), std::move(line->front()));
    line->pop_front();
    if (call->priority == Priority::Low) ++lowInFlight_;
    transmit(call);
  }
}

void RequestQueue::transmit(Slot call) {
  call->sent = steadyNanoseconds();
  transport_.start(std::move(call->request), [this, call](Transport::Result& result) { settle(call, result); });
}

// What a write takes beyond the quickest, it spends in the server's queue. More connections only lengthen that.
void RequestQueue::noteWrite(int64_t nanoseconds) {
  quickestWrite_ = std::min(quickestWrite_, nanoseconds);
  const int64_t queuedAtServer = std::ssize(inFlight_) * (nanoseconds - quickestWrite_) / (nanoseconds + 1);
  if (size() > inFlight_.size() && queuedAtServer < options_.initialParallelism) ++busyReplies_;
}

void RequestQueue::settle(Slot call, Transport::Result& result) {
  if (result.retryAfter && call->retries++ < (result.response.status == 401 ? 1 : kMaxRetries)) {
    // It keeps its slot while it waits, which slows the whole client down as the server asked.
    call->request = std::move(result.request);
    call->retryTimer = loop_.after(*result.retryAfter, [this, call] { transmit(call); });
    return;
  }
  const Client::Callback onResponse = std::move(call->onResponse);
  if (call->priority == Priority::Low) --lowInFlight_;
  const int64_t took = steadyNanoseconds() - call->sent;
  if (result.response.ok() && result.request.method != Method::Get) noteWrite(took);
  inFlight_.erase(call);
  sendWaiting();
  if (options_.batchUnderLoad) {
    loop_.setBatchWindow(inFlight_.size() >= kBacklog ? std::min(took / 6 / 1'000'000, kLongestBatchWindow) : 0);
  }
  if (onResponse) onResponse(result.response);
}

}  // namespace muster::kube
