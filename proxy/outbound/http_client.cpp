#include "proxy/outbound/http_client.hpp"

#include <curl/curl.h>
#include <openssl/crypto.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "proxy/base/text.hpp"

namespace sallyport::outbound {
namespace {

constexpr int cancellation_poll_ms = 50;

// A list for libcurl whose lines are wiped, since they hold logins.
class Lines {
 public:
  Lines() = default;
  Lines(const Lines&) = delete;
  Lines& operator=(const Lines&) = delete;
  ~Lines() {
    for (curl_slist* line = first_; line != nullptr; line = line->next) {
      OPENSSL_cleanse(line->data, std::strlen(line->data));
    }
    curl_slist_free_all(first_);
  }

  void add(std::string line) {
    curl_slist* longer = curl_slist_append(first_, line.c_str());
    wipe(line);
    if (longer == nullptr) throw std::bad_alloc();
    first_ = longer;
  }
  curl_slist* get() const { return first_; }

 private:
  curl_slist* first_ = nullptr;
};

struct Body {
  std::size_t limit;
  std::string bytes;
  bool too_large = false;
};

std::size_t receive(char* data, std::size_t /*one*/, std::size_t size, void* context) {
  Body& body = *static_cast<Body*>(context);
  body.too_large = size > body.limit - body.bytes.size();
  if (body.too_large) return 0;
  if (size > body.bytes.capacity() - body.bytes.size()) {
    // Growing by hand leaves no copy behind.
    std::string larger;
    larger.reserve(2 * (body.bytes.size() + size));
    larger = body.bytes;
    wipe(body.bytes);
    body.bytes = std::move(larger);
  }
  body.bytes.append(data, size);
  return size;
}

std::string part_of(CURLU* url, CURLUPart part) {
  char* text = nullptr;
  if (curl_url_get(url, part, &text, CURLU_DEFAULT_PORT) != CURLUE_OK) return {};
  const std::unique_ptr<char, decltype(&curl_free)> owner(text, curl_free);
  return text;
}

void set_tls(CURL* call, const Tls& tls) {
  const auto or_null = [](const std::string& text) { return text.empty() ? nullptr : text.c_str(); };
  if (!tls.ca_file.empty() || !tls.ca_folder.empty()) {
    curl_easy_setopt(call, CURLOPT_CAINFO, or_null(tls.ca_file));
    curl_easy_setopt(call, CURLOPT_CAPATH, or_null(tls.ca_folder));
  }
  curl_easy_setopt(call, CURLOPT_SSLCERT, or_null(tls.certificate_file));
  curl_easy_setopt(call, CURLOPT_SSLKEY, or_null(tls.key_file));
  curl_easy_setopt(call, CURLOPT_SSLVERSION, long{CURL_SSLVERSION_TLSv1_2});
}

// curl_easy_perform would notice a cancellation only once a second.
CURLcode perform(CURL* call, const std::atomic<bool>* cancelled) {
  const std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> driver(curl_multi_init(), curl_multi_cleanup);
  if (!driver || curl_multi_add_handle(driver.get(), call) != CURLM_OK) return CURLE_OUT_OF_MEMORY;
  int running = 1;
  while (curl_multi_perform(driver.get(), &running) == CURLM_OK && running != 0 &&
         (cancelled == nullptr || !*cancelled)) {
    curl_multi_poll(driver.get(), nullptr, 0, cancellation_poll_ms, nullptr);
  }
  const CURLMsg* outcome = curl_multi_info_read(driver.get(), &running);
  const CURLcode code = outcome == nullptr ? CURLE_ABORTED_BY_CALLBACK : outcome->data.result;
  curl_multi_remove_handle(driver.get(), call);
  return code;
}

}  // namespace

Result<Response> get(const Request& request) {
  static const CURLcode initialised = curl_global_init(CURL_GLOBAL_DEFAULT);
  if (initialised != CURLE_OK) return Error{curl_easy_strerror(initialised)};

  Lines headers, routes;
  for (const auto& [name, value] : request.headers) {
    if (std::ranges::any_of(value, is_control)) return Error{concat(name, " would hold a control character")};
    headers.add(concat(name, ": ", value));
  }
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> url(curl_url(), curl_url_cleanup);
  if (curl_url_set(url.get(), CURLUPART_URL, request.url.c_str(), CURLU_DISALLOW_USER) != CURLUE_OK) {
    return Error{"its address is not a URL such as https://host:port"};
  }
  if (!request.tls.server_name.empty()) {
    routes.add(concat("::", part_of(url.get(), CURLUPART_HOST), ":", part_of(url.get(), CURLUPART_PORT)));
    if (curl_url_set(url.get(), CURLUPART_HOST, request.tls.server_name.c_str(), 0) != CURLUE_OK) {
      return Error{"its TLS server name is not a host name"};
    }
  }

  Body body{request.max_response_bytes};
  std::string detail(CURL_ERROR_SIZE, '\0');
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> owner(curl_easy_init(), curl_easy_cleanup);
  CURL* call = owner.get();
  if (call == nullptr || curl_easy_setopt(call, CURLOPT_PROTOCOLS_STR, "http,https") != CURLE_OK ||
      curl_easy_setopt(call, CURLOPT_PROXY, "") != CURLE_OK) {
    return Error{"cannot set up libcurl"};
  }
  curl_easy_setopt(call, CURLOPT_CURLU, url.get());
  curl_easy_setopt(call, CURLOPT_CONNECT_TO, routes.get());
  curl_easy_setopt(call, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(call, CURLOPT_USERAGENT, "sallyport");
  curl_easy_setopt(call, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(call, CURLOPT_QUICK_EXIT, 1L);  // Or a time-out would still wait for a stuck DNS look-up.
  curl_easy_setopt(call, CURLOPT_TIMEOUT_MS, static_cast<long>(request.timeout.count()));
  curl_easy_setopt(call, CURLOPT_ERRORBUFFER, detail.data());
  curl_easy_setopt(call, CURLOPT_WRITEFUNCTION, receive);
  curl_easy_setopt(call, CURLOPT_WRITEDATA, &body);
  set_tls(call, request.tls);

  const CURLcode code = perform(call, request.cancelled);
  Response response{.body = Secret::take(body.bytes)};
  if (body.too_large) return Error{concat("its reply is larger than ", std::to_string(body.limit), " bytes")};
  if (code != CURLE_OK) return Error{printable(detail[0] != '\0' ? detail.c_str() : curl_easy_strerror(code))};
  curl_easy_getinfo(call, CURLINFO_RESPONSE_CODE, &response.status);
  return response;
}

}  // namespace sallyport::outbound
