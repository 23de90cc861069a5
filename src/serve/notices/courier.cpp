#include "serve/notices/courier.h"

#include <curl/curl.h>
#include <fmt/core.h>

#include <chrono>
#include <memory>

namespace muster::serve {
namespace {

size_t dropReply(char* /*bytes*/, size_t size, size_t count, void* /*unused*/) { return size * count; }

int abortIfSet(void* flag, curl_off_t /*toRead*/, curl_off_t /*read*/, curl_off_t /*toSend*/, curl_off_t /*sent*/) {
  return *static_cast<std::atomic<bool>*>(flag) ? 1 : 0;
}

}  // namespace

Courier::Courier(const Limits& limits) : limits_(limits) {}

Courier::~Courier() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

bool Courier::send(Parcel parcel) {
  const std::lock_guard lock(mutex_);
  if (waiting_.size() >= limits_.mostWaiting) return false;
  waiting_.push_back(std::move(parcel));
  ++unfinished_;
  changed_.notify_all();
  return true;
}

void Courier::run() {
  while (true) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return stopping_ || !waiting_.empty(); });
    if (stopping_) return;
    const Parcel parcel = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    deliver(parcel);
    --unfinished_;
  }
}

void Courier::deliver(const Parcel& parcel) {
  Duration pause = limits_.firstPause;
  for (int tried = 1;; ++tried, pause *= 4) {
    const Answer answer = post(parcel);
    if (answer.problem.empty() || stopping_) return;
    if (!answer.worthRetrying || tried == limits_.tries) return parcel.onFailure(answer.problem);
    std::unique_lock lock(mutex_);
    if (changed_.wait_for(lock, std::chrono::milliseconds(pause), [this] { return stopping_.load(); })) return;
  }
}

Courier::Answer Courier::post(const Parcel& parcel) {
  const std::unique_ptr<CURL, void (*)(CURL*)> owned(curl_easy_init(), curl_easy_cleanup);
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(
      curl_slist_append(nullptr, "Content-Type: application/json"), curl_slist_free_all);
  CURL* handle = owned.get();
  curl_easy_setopt(handle, CURLOPT_URL, parcel.url.c_str());
  curl_easy_setopt(handle, CURLOPT_POSTFIELDS, parcel.body.c_str());
  curl_easy_setopt(handle, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(handle, CURLOPT_USERAGENT, "muster");
  curl_easy_setopt(handle, CURLOPT_TIMEOUT_MS, static_cast<long>(limits_.timeout));
  curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, dropReply);
  curl_easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, abortIfSet);
  curl_easy_setopt(handle, CURLOPT_XFERINFODATA, &stopping_);
  curl_easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);
  if (const CURLcode code = curl_easy_perform(handle); code != CURLE_OK) return {curl_easy_strerror(code), true};
  long status = 0;
  curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &status);
  if (status / 100 == 2) return {};
  return {fmt::format("it answered {}{}", status, status / 100 == 3 ? ", and muster follows no redirect" : ""),
          status == 408 || status == 429 || status >= 500};
}

}  // namespace muster::serve
