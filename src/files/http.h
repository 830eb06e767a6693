#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace weft {

struct HttpSettings {
  std::string token;  // goes only to the scheme, host and port of the URL asked for, wherever it redirects
  std::string certificate_file;
  std::string certificate_folder;
  int query_timeout_seconds = 0;  // how long a server may stay silent
  int download_timeout_seconds = 0;
};

// The callbacks may throw to end the request.
struct HttpRequest {
  std::string url;
  std::function<void(std::string_view piece)> receive;  // the body of a successful reply; unset asks for headers only
  std::function<void()> tick;                           // set for a download, and called even while nothing arrives
  uint64_t first_byte = 0;
};

struct HttpResult {
  std::string failure;     // empty on success
  bool transient = false;  // whether the same request might succeed if made again
};

// Blocking requests that follow redirects and reuse connections. Native only.
class HttpClient {
 public:
  explicit HttpClient(HttpSettings settings);

  HttpResult send(const HttpRequest& request);

  // These describe the latest reply, also while its body arrives.
  int status() const;  // 0 if there was none
  std::string header(const char* name) const;
  // The first value given by that reply or by a redirect that led to it.
  std::string first_header(const char* name) const;

 private:
  HttpSettings settings_;
  std::unique_ptr<void, void (*)(void*)> curl_;
};

// The number that a header's value begins with.
std::optional<uint64_t> leading_number(std::string_view text);

}  // namespace weft
