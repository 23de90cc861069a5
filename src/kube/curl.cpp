#include "kube/curl.h"

#include <dlfcn.h>

#include "base/error.h"

namespace muster::kube {
namespace {

Curl loadCurl() {
  void* library = dlopen("libcurl.so.4", RTLD_LAZY);
  if (library == nullptr) fail("cannot load libcurl: {}", dlerror());
  const auto find = [library]<typename Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    if (function == nullptr) fail("libcurl is too old: it has no {}", name);
  };
  Curl loaded{};
  find(loaded.easyCleanup, "curl_easy_cleanup");
  find(loaded.easyGetinfo, "curl_easy_getinfo");
  find(loaded.easyInit, "curl_easy_init");
  find(loaded.easySetopt, "curl_easy_setopt");
  find(loaded.easyStrerror, "curl_easy_strerror");
  find(loaded.easyUnescape, "curl_easy_unescape");
  find(loaded.free, "curl_free");
  find(loaded.globalInit, "curl_global_init");
  find(loaded.multiAddHandle, "curl_multi_add_handle");
  find(loaded.multiCleanup, "curl_multi_cleanup");
  find(loaded.multiInfoRead, "curl_multi_info_read");
  find(loaded.multiInit, "curl_multi_init");
  find(loaded.multiRemoveHandle, "curl_multi_remove_handle");
  find(loaded.multiSetopt, "curl_multi_setopt");
  find(loaded.multiSocketAction, "curl_multi_socket_action");
  find(loaded.slistAppend, "curl_slist_append");
  find(loaded.slistFreeAll, "curl_slist_free_all");
  find(loaded.url, "curl_url");
  find(loaded.urlCleanup, "curl_url_cleanup");
  find(loaded.urlGet, "curl_url_get");
  find(loaded.urlSet, "curl_url_set");
  const CURLcode started = loaded.globalInit(CURL_GLOBAL_DEFAULT);
  if (started != CURLE_OK) fail("cannot start libcurl: {}", loaded.easyStrerror(started));
  return loaded;
}

}  // namespace

const Curl& curl() {
  static const Curl kLoaded = loadCurl();
  return kLoaded;
}

}  // namespace muster::kube
