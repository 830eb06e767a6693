#include "files/hub_settings.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <initializer_list>

#include "base/ascii.h"
#include "base/error.h"
#include "files/local_folder.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

// The first of the variables that is set and not empty.
std::string variable(std::initializer_list<const char*> names, const std::string& fallback = {}) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && !trim(value).empty()) return std::string(trim(value));
  }
  return fallback;
}

bool flag(std::initializer_list<const char*> names) {
  const std::string value = lower_case(variable(names));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

fs::path expand_home(const std::string& path) {
  if (path != "~" && !path.starts_with("~/")) return path;
  const std::string home = variable({"HOME"});
  if (home.empty()) fail(ErrorKind::invalid_input, "HOME is not set; set HF_HOME to say where models are cached");
  return home + path.substr(1);
}

std::string token(const std::string& hub_home) {
  if (flag({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return {};
  std::string token = variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  const std::string stored = variable({"HF_TOKEN_PATH"}, hub_home + "/token");
  if (token.empty() && (!stored.starts_with('~') || !variable({"HOME"}).empty())) {
    const fs::path path = expand_home(stored);
    const std::string text = read_text(LocalFolder(path.parent_path()), path.filename()).get().value_or("");
    token = trim(without_byte_order_mark(text));
  }
  if (!std::ranges::all_of(token, [](char c) { return c > ' ' && c <= '~'; })) {
    fail(ErrorKind::invalid_input, "the hub token in HF_TOKEN or {} has a space or an unprintable character", stored);
  }
  return token;
}

int seconds(const char* name, int fallback) {
  const std::string text = variable({name}, std::to_string(fallback));
  int value = 0;
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), value);
  if (parsed.ptr != text.data() + text.size() || value < 0) {
    fail(ErrorKind::invalid_input, "{} must be a whole number of seconds, not '{}'", name, text);
  }
  return value == 0 ? fallback : value;
}

}  // namespace

HubSettings hub_settings_from_environment() {
  const std::string home = variable({"HF_HOME"}, variable({"XDG_CACHE_HOME"}, "~/.cache") + "/huggingface");
  return {
      .endpoint = variable({"HF_ENDPOINT"}, "https://huggingface.co"),
      .cache = expand_home(variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home + "/hub")),
      .offline = flag({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}),
      .http = {.token = token(home),
               .certificate_file = variable({"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"}),
               .certificate_folder = variable({"SSL_CERT_DIR"}),
               .query_timeout_seconds = seconds("HF_HUB_ETAG_TIMEOUT", 10),
               .download_timeout_seconds = seconds("HF_HUB_DOWNLOAD_TIMEOUT", 30)},
  };
}

}  // namespace weft
