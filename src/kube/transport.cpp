#include "kube/transport.h"

#include <curl/curl.h>
#include <openssl/ssl.h>
#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/error.h"
#include "manifest/json.h"
#include "manifest/protobuf.h"

namespace muster::kube {

// Kept for reuse, since a libcurl handle is slow to make and to configure.
struct Transport::Exchange {
  Transport& transport;
  std::unique_ptr<CURL, void (*)(CURL*)> handle{curl_easy_init(), curl_easy_cleanup};
  std::array<char, CURL_ERROR_SIZE> error{};
  int credentialsVersion = 0;

  Request request;
  OnDone onDone;
  OnData onData;
  Headers headers;
  std::string received;
  // libcurl sends a request again by itself when a pooled connection dies under it.
  int timesSent = 0;
  EventLoop::Timer failureTimer;

  int status() const {
    long code = 0;
    curl_easy_getinfo(handle.get(), CURLINFO_RESPONSE_CODE, &code);
    return static_cast<int>(code);
  }

  void receive(std::string_view bytes) {
    const bool succeeded = status() / 100 == 2;
    if (succeeded && request.discardReply) return;
    received.append(bytes);
    if (succeeded && onData && std::ranges::find(transport.withData_, this) == transport.withData_.end()) {
      transport.withData_.push_back(this);
    }
  }
};

namespace {

std::string environmentProxy() {
  for (const char* name : {"HTTPS_PROXY", "https_proxy"}) {
    if (const char* value = std::getenv(name); value != nullptr && *value != 0) return value;
  }
  return {};
}

constexpr long kConnectTimeout = 10 * kSecond;
constexpr const char* kWriteWithheld = "not sent: this replica does not hold the lease";
constexpr std::string_view kCheapestEncoding = "application/vnd.kubernetes.protobuf,application/json";

std::shared_ptr<curl_slist> listOf(const std::vector<std::string>& lines) {
  curl_slist* list = nullptr;
  for (const std::string& line : lines) list = curl_slist_append(list, line.c_str());
  return {list, curl_slist_free_all};
}

void setBlob(CURL* handle, CURLoption option, const std::string& bytes, unsigned flags) {
  curl_blob blob{const_cast<char*>(bytes.data()), bytes.size(), flags};
  curl_easy_setopt(handle, option, bytes.empty() ? nullptr : &blob);
}

std::string statusMessageIn(const std::string& body) {
  try {
    const auto status = manifest::isProtobuf(body) ? manifest::decodeProtobuf(body) : manifest::parseJson(body);
    return std::string(status["message"].text());
  } catch (const Error&) {
    return "";
  }
}

std::string describeRefusal(const Config& config, const Response& response) {
  if (response.status == 401) {
    return fmt::format("the API server at {} rejected the credentials {}", config.server,
                       config.file.empty() ? "it was given" : "in " + config.file);
  }
  if (std::string message = statusMessageIn(response.body); !message.empty()) return message;
  const std::string line = response.body.substr(0, std::min<size_t>(response.body.find_first_of("\r\n"), 200));
  const bool readable = !line.empty() && std::ranges::all_of(line, [](char c) { return c >= ' ' && c <= '~'; });
  return fmt::format("the server at {} answered {}{}", config.server, response.status, readable ? ": " + line : "");
}

Outcome outcomeOf(int status, int timesSent) {
  if (status == 0) return timesSent == 0 ? Outcome::Unsent : Outcome::Lost;
  if (status / 100 == 2) return Outcome::Succeeded;
  return status >= 500 || (timesSent > 1 && status == 409) ? Outcome::Lost : Outcome::Refused;
}

}  // namespace

Transport::Transport(EventLoop& loop, Config config) : loop_(loop), config_(std::move(config)), credentials_(config_) {
  static const CURLcode kStarted = curl_global_init(CURL_GLOBAL_DEFAULT);
  if (kStarted != CURLE_OK) fail("cannot start libcurl: {}", curl_easy_strerror(kStarted));
  resolveAddress();
  multi_ = curl_multi_init();
  // By default the pool shrinks with the number of requests in flight, and every burst would pay for new handshakes.
  curl_multi_setopt(multi_, CURLMOPT_MAXCONNECTS, 4096L);
  curl_multi_setopt(multi_, CURLMOPT_SOCKETDATA, this);
  curl_multi_setopt(
      multi_, CURLMOPT_SOCKETFUNCTION, +[](CURL*, curl_socket_t socket, int interest, void* self, void*) {
        static_cast<Transport*>(self)->watchSocket(socket, interest);
        return 0;
      });
  curl_multi_setopt(multi_, CURLMOPT_TIMERDATA, this);
  curl_multi_setopt(
      multi_, CURLMOPT_TIMERFUNCTION, +[](CURLM*, long delay, void* self) {
        static_cast<Transport*>(self)->setTimer(delay);
        return 0;
      });
}

Transport::~Transport() {
  for (const auto& exchange : exchanges_) {
    if (exchange->onDone) release(*exchange);
  }
  exchanges_.clear();
  curl_multi_cleanup(multi_);
  loop_.cancel(timer_);
  loop_.cancel(dispatchTimer_);
}

void Transport::resolveAddress() {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> url(curl_url(), curl_url_cleanup);
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl_url_get(url.get(), which, &text, which == CURLUPART_PORT ? CURLU_DEFAULT_PORT : 0);
    const std::unique_ptr<char, void (*)(void*)> owned(text, curl_free);
    return std::string(text != nullptr ? text : "");
  };
  if (curl_url_set(url.get(), CURLUPART_URL, config_.server.c_str(), 0) != CURLUE_OK ||
      (part(CURLUPART_SCHEME) != "https" && part(CURLUPART_SCHEME) != "http")) {
    refuse("the server \"{}\" is not an https:// or http:// address", config_.server);
  }
  const std::string host = part(CURLUPART_HOST);
  loopback_ = host == "localhost" || host == "[::1]" || host.starts_with("127.");
  if (!config_.tlsServerName.empty()) {
    // libcurl checks the certificate against the URL's host, so the name goes there and the address beside it.
    const std::string address = host + ":" + part(CURLUPART_PORT);
    connectTo_ = listOf({"::" + address});
    hostHeader_ = "Host: " + address;
    if (curl_url_set(url.get(), CURLUPART_HOST, config_.tlsServerName.c_str(), 0) != CURLUE_OK) {
      refuse("tls-server-name \"{}\" is not a host name", config_.tlsServerName);
    }
  }
  baseUrl_ = part(CURLUPART_URL);
  if (baseUrl_.ends_with('/')) baseUrl_.pop_back();
}

Transport::Exchange& Transport::idleExchange() {
  if (idle_.empty()) {
    configure(*exchanges_.emplace_back(std::make_unique<Exchange>(*this)));
    return *exchanges_.back();
  }
  Exchange& exchange = *idle_.back();
  idle_.pop_back();
  return exchange;
}

void Transport::configure(Exchange& exchange) {
  CURL* handle = exchange.handle.get();
  curl_easy_setopt(handle, CURLOPT_PRIVATE, &exchange);
  curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, exchange.error.data());
  curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(handle, CURLOPT_HTTP_VERSION, static_cast<long>(CURL_HTTP_VERSION_1_1));
  curl_easy_setopt(handle, CURLOPT_PATH_AS_IS, 1L);
  curl_easy_setopt(handle, CURLOPT_USERAGENT, "muster");
  curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT_MS, kConnectTimeout);
  curl_easy_setopt(handle, CURLOPT_TCP_KEEPALIVE, 1L);
  // The API server closes a connection after 90 s of silence.
  curl_easy_setopt(handle, CURLOPT_MAXAGE_CONN, 80L);
  curl_easy_setopt(handle, CURLOPT_UPLOAD_BUFFERSIZE, 16384L);
  curl_easy_setopt(handle, CURLOPT_CONNECT_TO, connectTo_.get());
  // As in kubectl, the environment's proxy is not for loopback.
  const bool stated = loopback_ || !config_.proxyUrl.empty();
  if (stated) curl_easy_setopt(handle, CURLOPT_NOPROXY, "");
  std::string proxy = stated ? config_.proxyUrl : environmentProxy();
  // kubectl leaves names to a SOCKS proxy, which may be the only one to know them. To libcurl, that is socks5h.
  if (proxy.starts_with("socks5://")) proxy.insert(std::string_view("socks5").size(), "h");
  if (stated || !proxy.empty()) curl_easy_setopt(handle, CURLOPT_PROXY, proxy.c_str());

  // Left in place, the system's certificates would be trusted too, and parsed again for every connection.
  curl_easy_setopt(handle, CURLOPT_CAPATH, nullptr);
  if (!config_.certificateAuthority.empty()) curl_easy_setopt(handle, CURLOPT_CAINFO, nullptr);
  // libcurl looks where Debian keeps them, and the tarball runs elsewhere too. kubectl reads the same variable.
  const char* bundle = std::getenv("SSL_CERT_FILE");
  if (config_.certificateAuthority.empty() && bundle != nullptr && *bundle != '\0') {
    curl_easy_setopt(handle, CURLOPT_CAINFO, bundle);
  }
  setBlob(handle, CURLOPT_CAINFO_BLOB, config_.certificateAuthority, CURL_BLOB_NOCOPY);
  curl_easy_setopt(handle, CURLOPT_SSL_VERIFYPEER, config_.skipTlsVerify ? 0L : 1L);
  curl_easy_setopt(handle, CURLOPT_SSL_VERIFYHOST, config_.skipTlsVerify ? 0L : 2L);
  curl_easy_setopt(
      handle, CURLOPT_SSL_CTX_FUNCTION, +[](CURL*, void* context, void*) {
        SSL_CTX_set_mode(static_cast<SSL_CTX*>(context), SSL_MODE_RELEASE_BUFFERS);
        return CURLE_OK;
      });

  curl_easy_setopt(handle, CURLOPT_WRITEDATA, &exchange);
  curl_easy_setopt(
      handle, CURLOPT_WRITEFUNCTION, +[](char* bytes, size_t, size_t size, void* self) {
        static_cast<Exchange*>(self)->receive({bytes, size});
        return size;
      });
  curl_easy_setopt(handle, CURLOPT_PREREQDATA, &exchange);
  curl_easy_setopt(
      handle, CURLOPT_PREREQFUNCTION, +[](void* self, char*, char*, int, int) {
        auto& sending = *static_cast<Exchange*>(self);
        // Connecting may have taken long, or the process may have been paused.
        if (!sending.transport.permits(sending.request)) return CURL_PREREQFUNC_ABORT;
        ++sending.timesSent;
        return CURL_PREREQFUNC_OK;
      });
}

Transport::Headers Transport::headersFor(const Request& request, const std::string& token) {
  if (std::exchange(headersVersion_, credentials_.version()) != credentials_.version()) headers_.clear();
  const std::string_view accept = request.discardReply ? kCheapestEncoding : request.accept;
  const std::string_view contentType = request.method == Method::Get ? "" : request.contentType;
  Headers& headers = headers_[fmt::format("{} {}", accept, contentType)];
  if (headers) return headers;
  std::vector<std::string> lines = config_.impersonation;
  lines.insert(lines.end(),
               {fmt::format("Accept: {}", accept), fmt::format("Content-Type: {}", contentType), "Expect:"});
  if (!hostHeader_.empty()) lines.push_back(hostHeader_);
  // As in kubectl, a token never travels in the clear.
  if (!token.empty() && baseUrl_.starts_with("https:")) lines.push_back("Authorization: Bearer " + token);
  return headers = listOf(lines);
}

void Transport::prepare(Exchange& exchange) {
  static constexpr std::array kMethods{"GET", "POST", "PUT", "PATCH", "DELETE"};
  CURL* handle = exchange.handle.get();
  const Request& request = exchange.request;
  if (!permits(request)) throw Error(kWriteWithheld);
  const Credentials::Secrets& secrets = credentials_.current();
  if (std::exchange(exchange.credentialsVersion, credentials_.version()) != credentials_.version()) {
    setBlob(handle, CURLOPT_SSLCERT_BLOB, secrets.certificate, CURL_BLOB_COPY);
    setBlob(handle, CURLOPT_SSLKEY_BLOB, secrets.key, CURL_BLOB_COPY);
  }
  exchange.headers = headersFor(request, secrets.token);
  curl_easy_setopt(handle, CURLOPT_HTTPHEADER, exchange.headers.get());
  curl_easy_setopt(handle, CURLOPT_URL, (baseUrl_ + request.path).c_str());
  curl_easy_setopt(handle, CURLOPT_TIMEOUT_MS, static_cast<long>(request.timeout < kNever ? request.timeout : 0));
  // Hundreds of writes are in flight at once, and their replies are short.
  curl_easy_setopt(handle, CURLOPT_BUFFERSIZE, request.method == Method::Get ? 16384L : 2048L);
  curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, kMethods[static_cast<size_t>(request.method)]);
  curl_easy_setopt(handle, CURLOPT_POSTFIELDSIZE, static_cast<long>(request.body.size()));
  curl_easy_setopt(handle, CURLOPT_POSTFIELDS, request.body.c_str());
  if (request.method == Method::Get) curl_easy_setopt(handle, CURLOPT_HTTPGET, 1L);
}

Transport::Exchange* Transport::start(Request request, OnDone onDone, OnData onData) {
  Exchange& exchange = idleExchange();
  exchange.request = std::move(request);
  exchange.onDone = std::move(onDone);
  exchange.onData = std::move(onData);
  exchange.received = std::string();
  exchange.timesSent = 0;
  exchange.error[0] = '\0';
  try {
    prepare(exchange);
    curl_multi_add_handle(multi_, exchange.handle.get());
  } catch (const Error& error) {
    exchange.failureTimer = loop_.after(0, [this, &exchange, message = std::string(error.what())] {
      Result result{std::move(exchange.request), {.message = message}};
      const OnDone done = std::move(exchange.onDone);
      release(exchange);
      done(result);
    });
  }
  return &exchange;
}

void Transport::cancel(Exchange* exchange) {
  if (exchange != nullptr) release(*exchange);
}

void Transport::release(Exchange& exchange) {
  curl_multi_remove_handle(multi_, exchange.handle.get());
  loop_.cancel(exchange.failureTimer);
  std::erase(withData_, &exchange);
  exchange.onDone = nullptr;
  exchange.onData = nullptr;
  idle_.push_back(&exchange);
}

void Transport::watchSocket(int socket, int interest) {
  if (interest == CURL_POLL_REMOVE) return loop_.forgetDescriptor(socket);
  const uint32_t wanted = ((interest & CURL_POLL_IN) != 0 ? uint32_t{EPOLLIN} : 0) |
                          ((interest & CURL_POLL_OUT) != 0 ? uint32_t{EPOLLOUT} : 0);
  loop_.watchDescriptor(socket, wanted, [this, socket](uint32_t events) {
    advance(socket, ((events & (EPOLLIN | EPOLLHUP | EPOLLERR)) != 0 ? CURL_CSELECT_IN : 0) |
                        ((events & EPOLLOUT) != 0 ? CURL_CSELECT_OUT : 0));
  });
}

void Transport::setTimer(long delay) {
  loop_.cancel(timer_);
  if (delay >= 0) timer_ = loop_.after(delay, [this] { advance(CURL_SOCKET_TIMEOUT, 0); });
}

void Transport::advance(int socket, int events) {
  int running = 0;
  curl_multi_socket_action(multi_, socket, events, &running);
  dispatch();
}

// Callers' code runs only here, outside libcurl, so it may throw and may start requests.
void Transport::dispatch() {
  try {
    while (!withData_.empty()) {
      Exchange& exchange = *withData_.back();
      withData_.pop_back();
      exchange.onData(exchange.received);
    }
    int queued = 0;
    while (const CURLMsg* message = curl_multi_info_read(multi_, &queued)) {
      Exchange* exchange = nullptr;
      curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &exchange);
      finish(*exchange, message->data.result);
    }
  } catch (...) {
    loop_.cancel(dispatchTimer_);
    dispatchTimer_ = loop_.after(0, [this] { dispatch(); });
    throw;
  }
}

void Transport::finish(Exchange& exchange, int code) {
  const int status = code == CURLE_OK ? exchange.status() : 0;
  Result result{std::move(exchange.request),
                {outcomeOf(status, exchange.timesSent), status, std::move(exchange.received)}};
  Response& response = result.response;
  if (code == CURLE_ABORTED_BY_CALLBACK) {
    response.message = kWriteWithheld;
  } else if (status == 0) {
    const char* cause = exchange.error[0] != '\0' ? exchange.error.data() : curl_easy_strerror(CURLcode(code));
    if (code == CURLE_COULDNT_CONNECT) cause = "nothing accepts connections there";
    response.message = fmt::format("{} the API server at {}: {}",
                                   exchange.timesSent > 0 ? "no reply from" : "cannot reach", config_.server, cause);
  } else if (!response.ok()) {
    response.message = describeRefusal(config_, response);
  }
  // An eviction that a disruption budget forbids is a 429 too, but it is an answer.
  if (status == 429 && !response.message.contains("disruption budget")) {
    curl_off_t seconds = 0;
    curl_easy_getinfo(exchange.handle.get(), CURLINFO_RETRY_AFTER, &seconds);
    if (seconds > 0) result.retryAfter = std::min<curl_off_t>(seconds, 60) * kSecond;
  }
  if (status == 401 && credentials_.replace(exchange.credentialsVersion)) result.retryAfter = 0;
  const OnDone done = std::move(exchange.onDone);
  release(exchange);
  done(result);
}

}  // namespace muster::kube
