#include "files/hub_client.h"

#include <fcntl.h>
#include <unistd.h>

#include <chrono>
#include <stdexcept>
#include <thread>
#include <utility>

#include "base/ascii.h"
#include "base/error.h"
#include "base/file_descriptor.h"
#include "base/mapped_file.h"
#include "files/digest.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

constexpr int kPartialContent = 206;
constexpr int kRangeNotSatisfiable = 416;

// Spaces out attempts, and gives up after a few failures in a row.
class Backoff {
 public:
  bool wait() {
    if (failures_ == kMaxRetries) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(100 << (2 * failures_++)));
    return true;
  }

 private:
  static constexpr int kMaxRetries = 3;
  int failures_ = 0;
};

// SHA-256 of the contents, or for a 40-digit digest git's SHA-1 of the blob.
bool matches_digest(const fs::path& path, const std::string& digest) {
  const auto file = map_file(path);
  if (digest.size() != 40) return sha256(file->mapped()) == digest;
  const std::string prefix = "blob " + std::to_string(file->size()) + '\0';
  return Digest(Digest::Algorithm::sha1).add(prefix).add(file->mapped()).hex() == digest;
}

// The start of a file, kept on disk between attempts and between runs.
class PartialFile {
 public:
  PartialFile(const fs::path& path, uint64_t total_bytes)
      : file_(path, O_WRONLY | O_CREAT | O_APPEND), total_bytes_(total_bytes) {
    if (size() > total_bytes) clear();
  }

  uint64_t size() const { return file_.size(); }
  void clear() { file_.check(::ftruncate(file_.get(), 0) == 0, "write"); }
  void flush() { file_.check(::fsync(file_.get()) == 0, "write"); }

  // One request for the rest.
  HttpResult extend(HttpClient& http, const std::string& url, const std::function<void()>& tick) {
    bool started = false;
    const auto receive = [&](std::string_view piece) {
      if (!std::exchange(started, true)) start_reply(http);
      if (piece.size() > total_bytes_ - size()) {
        clear();
        throw WrongReply("the server sent more bytes than the file has");
      }
      file_.write(std::as_bytes(std::span(piece)));
    };
    try {
      HttpResult result = http.send({.url = url, .receive = receive, .tick = tick, .first_byte = size()});
      if (size() == total_bytes_) return {};
      if (http.status() == kRangeNotSatisfiable) {
        clear();
        result.transient = true;
      }
      return result.failure.empty() ? HttpResult{"the reply ended too soon", true} : result;
    } catch (const WrongReply& error) {
      return {error.what(), true};
    }
  }

 private:
  struct WrongReply : std::runtime_error {
    using std::runtime_error::runtime_error;
  };

  void start_reply(const HttpClient& http) {
    if (http.status() == kPartialContent) {
      if (http.header("Content-Range").starts_with("bytes " + std::to_string(size()) + "-")) return;
      clear();
      throw WrongReply("the server sent the wrong range");
    }
    // Such as a network's sign-in page, for which the bytes so far should not be given up.
    if (leading_number(http.header("Content-Length")).value_or(total_bytes_) != total_bytes_) {
      throw WrongReply("the server sent something of another size");
    }
    clear();  // the server ignores ranges, and starts again
  }

  FileDescriptor file_;
  uint64_t total_bytes_;
};

}  // namespace

HubClient::HubClient(const HubSettings& settings, HubModel model)
    : endpoint_(settings.endpoint), model_(std::move(model)), http_(settings.http) {}

void HubClient::fail_request(const std::string& what, const HttpResult& result) const {
  const bool denied = http_.status() == 401 || http_.status() == 403;
  fail(ErrorKind::io, "cannot get {} of {} from {}: {}{}", what, model_.repository, endpoint_, result.failure,
       denied ? " (a gated model needs its terms accepted on the hub, and HF_TOKEN)" : "");
}

HubListing HubClient::listing(bool retry) {
  for (Backoff backoff;;) {
    std::string body;
    const auto receive = [&](std::string_view piece) {
      body += piece;
      if (body.size() > kMaxTextBytes) fail(ErrorKind::io, "the list of files of {} is too long", model_.repository);
    };
    const HttpResult result = http_.send({.url = listing_url(endpoint_, model_), .receive = receive});
    if (result.failure.empty()) return parse_hub_listing(body);
    if (http_.header("X-Error-Code") == "RevisionNotFound") {
      fail(ErrorKind::invalid_input, "{} has no revision {}", model_.repository, model_.revision);
    }
    // To a stranger the hub answers 401 whether a repository is private or does not exist.
    if (http_.status() == 401 || http_.status() == 404) {
      fail(ErrorKind::invalid_input,
           "{} is not a local path and was not found on {} ({}; a private model needs a valid HF_TOKEN)",
           model_.repository, endpoint_, result.failure);
    }
    if (!retry || !result.transient || !backoff.wait()) fail_request("the list of files", result);
  }
}

HubFile HubClient::describe(const std::string& commit, HubFile file) {
  if (file.size_bytes && !file.digest.empty()) return file;
  for (Backoff backoff;;) {
    const HttpResult result = http_.send({.url = file_url(endpoint_, model_, commit, file.name)});
    // The hub describes a large file as it redirects to storage, whose own ETag is no digest.
    std::string tag = http_.first_header("X-Linked-Etag");
    file.size_bytes = leading_number(http_.first_header("X-Linked-Size"));
    if (result.failure.empty()) {
      if (tag.empty()) tag = http_.header("ETag");
      if (!file.size_bytes) file.size_bytes = leading_number(http_.header("Content-Length"));
    }
    file.digest = trim(tag, "W/\"");
    if (file.size_bytes && is_digest(file.digest)) return file;
    if (result.failure.empty()) fail_request(file.name, {"the server gave no size and digest to verify it by"});
    if (!result.transient || !backoff.wait()) fail_request(file.name, result);
  }
}

void HubClient::download(const std::string& commit, const HubFile& file, const fs::path& destination,
                         const std::function<void(uint64_t)>& progress) {
  const uint64_t total_bytes = file.size_bytes.value_or(0);
  const std::string url = file_url(endpoint_, model_, commit, file.name);
  const fs::path path = destination.string() + ".incomplete";
  create_directories(path.parent_path());
  PartialFile partial(path, total_bytes);
  const auto tick = [&] {
    if (partial.size() < total_bytes) progress(partial.size());
  };

  // A second pass starts afresh, in case the damage was in bytes kept from before.
  for (int pass = 0; pass < 2; ++pass) {
    uint64_t furthest = partial.size();
    for (Backoff backoff; partial.size() < total_bytes;) {
      const HttpResult result = partial.extend(http_, url, tick);
      if (result.failure.empty()) break;
      if (partial.size() > furthest) {
        furthest = partial.size();
        backoff = {};
      } else if (!result.transient || !backoff.wait()) {
        if (partial.size() == 0) fs::remove(path);
        fail_request(file.name, result);
      }
    }
    partial.flush();
    if (matches_digest(path, file.digest)) {
      fs::rename(path, destination);
      return;
    }
    partial.clear();
  }
  fs::remove(path);
  fail(ErrorKind::io, "{} of {} arrived corrupt twice: it does not match its checksum", file.name, model_.repository);
}

}  // namespace weft
