#pragma once

#include <curl/curl.h>

namespace muster::kube {

// libcurl and the thirty libraries that it needs take longer to load than most commands take to run. So it is not
// linked, but loaded by the first command that connects.
struct Curl {
  decltype(&curl_easy_cleanup) easyCleanup;
  decltype(&curl_easy_getinfo) easyGetinfo;
  decltype(&curl_easy_init) easyInit;
  decltype(&curl_easy_setopt) easySetopt;
  decltype(&curl_easy_strerror) easyStrerror;
  decltype(&curl_easy_unescape) easyUnescape;
  decltype(&curl_free) free;
  decltype(&curl_global_init) globalInit;
  decltype(&curl_multi_add_handle) multiAddHandle;
  decltype(&curl_multi_cleanup) multiCleanup;
  decltype(&curl_multi_info_read) multiInfoRead;
  decltype(&curl_multi_init) multiInit;
  decltype(&curl_multi_remove_handle) multiRemoveHandle;
  decltype(&curl_multi_setopt) multiSetopt;
  decltype(&curl_multi_socket_action) multiSocketAction;
  decltype(&curl_slist_append) slistAppend;
  decltype(&curl_slist_free_all) slistFreeAll;
  decltype(&curl_url) url;
  decltype(&curl_url_cleanup) urlCleanup;
  decltype(&curl_url_get) urlGet;
  decltype(&curl_url_set) urlSet;
};

// Loaded and initialised. Throws Error.
const Curl& curl();

}  // namespace muster::kube
