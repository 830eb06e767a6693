#include "validate/page.h"

#include <httplib.h>

#include <chrono>
#include <condition_variable>
#include <limits>
#include <mutex>
#include <random>
#include <thread>

#include "base/formatted.h"

namespace weft::validate {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr const char* kLoopback = "127.0.0.1";
// The page says every few seconds that it lives, but only once a minute from a hidden tab.
constexpr auto kLongestSilence = 150s;
constexpr auto kLongestWaitToOpen = 10min;
// Browsers give up on a request that is left waiting for minutes.
constexpr auto kLongestPoll = 10s;

std::string secret() {
  std::random_device random;
  return formatted("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

const char* content_type(std::string_view name) {
  if (name.ends_with(".html")) return "text/html; charset=utf-8";
  if (name.ends_with(".js") || name.ends_with(".mjs")) return "text/javascript";
  return name.ends_with(".wasm") ? "application/wasm" : "application/octet-stream";
}

}  // namespace

struct Page::State {
  struct Reply {
    std::string kind;  // "result", "unsupported" or "error"
    std::string body;
  };

  void send_command(httplib::Response& response) {
    std::unique_lock lock(mutex);
    changed.wait_for(lock, kLongestPoll, [&] { return command || closing; });
    response.status = command ? 200 : closing ? 410 : 204;
    if (command) response.set_content(*std::exchange(command, {}), "application/json");
  }

  void send_file(std::string_view path, httplib::Response& response) {
    const std::scoped_lock lock(mutex);
    const size_t name_start = path.find('/') + 1;
    const std::string name(path.empty() ? "index.html" : path.substr(name_start));
    const auto folder = folders.find(std::string(path.substr(0, name_start)));
    if (folder == folders.end() || !folder->second.contains(name)) {
      response.status = 404;
      return;
    }
    const auto file = folder->second.at(name);
    response.set_content_provider(file->size(), content_type(name), [file](size_t offset, size_t size, auto& sink) {
      return sink.write(reinterpret_cast<const char*>(file->mapped().subspan(offset, size).data()), size);
    });
  }

  void receive(const std::string& kind, const httplib::ContentReader& read) {
    std::string body;
    const bool whole = read([&](const char* bytes, size_t size) { return body.append(bytes, size), true; });
    const std::scoped_lock lock(mutex);
    deadline = Clock::now() + kLongestSilence;
    if (kind == "alive" || (reply && reply->kind == "error")) return;
    reply = whole ? Reply{kind, std::move(body)} : Reply{"error", "the connection to the page was cut"};
    changed.notify_all();
  }

  httplib::Server server;
  std::thread listener;
  std::string url;

  std::mutex mutex;  // guards the rest
  std::condition_variable changed;
  std::map<std::string, Files> folders;
  std::optional<std::string> command;
  std::optional<Reply> reply;
  Clock::time_point deadline = Clock::now() + kLongestWaitToOpen;
  bool closing = false;
};

Page::Page() : state_(std::make_unique<State>()) {
  State& state = *state_;
  httplib::Server& server = state.server;
  const std::string root = "/" + secret() + "/";
  server.set_pre_routing_handler([root](const httplib::Request& request, httplib::Response& response) {
    if (request.path.starts_with(root)) return httplib::Server::HandlerResponse::Unhandled;
    response.status = 404;
    return httplib::Server::HandlerResponse::Handled;
  });
  server.Get(root + "command", [&](const auto& /*request*/, auto& response) { state.send_command(response); });
  server.Get(root + "(.*)",
             [&](const auto& request, auto& response) { state.send_file(request.matches.str(1), response); });
  server.Post(root + "(alive|result|unsupported|error)",
              [&](const httplib::Request& request, httplib::Response& /*response*/,
                  const httplib::ContentReader& read) { state.receive(request.matches.str(1), read); });
  server.set_default_headers({{"Cache-Control", "no-store"}, {"Referrer-Policy", "no-referrer"}});
  server.set_payload_max_length(std::numeric_limits<size_t>::max());
  server.set_read_timeout(kLongestSilence).set_write_timeout(kLongestSilence).set_tcp_nodelay(true);
  // By default another program may share the port, and would then be sent the secret.
  server.set_socket_options([](socket_t /*socket*/) {});
  const int port = server.bind_to_any_port(kLoopback);
  if (port < 0) fail(ErrorKind::io, "cannot listen on {}", kLoopback);
  state.url = formatted("http://{}:{}{}", kLoopback, port, root);
  state.listener = std::thread([&server] { server.listen_after_bind(); });
  server.wait_until_ready();
}

Page::~Page() {
  {
    const std::scoped_lock lock(state_->mutex);
    state_->closing = true;
  }
  state_->changed.notify_all();
  state_->server.stop();
  state_->listener.join();
}

const std::string& Page::url() const { return state_->url; }

void Page::serve(const std::string& folder, Files files) {
  const std::scoped_lock lock(state_->mutex);
  state_->folders[folder] = std::move(files);
}

std::string Page::call(std::string command, const std::function<void()>& tick) {
  State& state = *state_;
  std::unique_lock lock(state.mutex);
  state.command = std::move(command);
  state.changed.notify_all();
  while (!state.changed.wait_for(lock, 100ms, [&] { return state.reply.has_value(); })) {
    tick();
    if (Clock::now() > state.deadline) fail(ErrorKind::device, "the browser's page does not answer");
  }
  State::Reply reply = *std::exchange(state.reply, {});
  if (reply.kind == "result") return std::move(reply.body);
  fail(reply.kind == "unsupported" ? ErrorKind::unsupported : ErrorKind::device, "in the browser: {}", reply.body);
}

}  // namespace weft::validate
