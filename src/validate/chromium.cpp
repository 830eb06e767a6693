#include "validate/chromium.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "base/ascii.h"
#include "base/formatted.h"
#include "base/mapped_file.h"

extern char** environ;

namespace weft::validate {
namespace {

constexpr std::array kPrograms = {"chromium", "chromium-browser", "google-chrome"};
constexpr std::array kFlags = {"--headless",
                               "--no-first-run",
                               "--disable-background-networking",
                               "--disable-component-update",
                               "--enable-unsafe-webgpu",
                               "--enable-gpu",
                               "--enable-unsafe-swiftshader",  // for a machine with no GPU
                               "--remote-debugging-pipe"};     // it leaves when the pipe closes
// Where that flag makes it read and write.
constexpr int kCommandsDescriptor = 3;
constexpr int kRepliesDescriptor = 4;

void check(bool succeeded) {
  if (!succeeded) fail(ErrorKind::io, "cannot start the browser: {}", std::strerror(errno));
}

}  // namespace

Chromium::Chromium(const std::string& program, std::span<const std::string> flags, const std::string& url) {
  try {
    std::string profile = std::filesystem::temp_directory_path() / "weft-browser-XXXXXX";
    check(::mkdtemp(profile.data()) != nullptr);
    profile_ = profile;
    check(::socketpair(AF_UNIX, SOCK_STREAM, 0, channel_.data()) == 0);
    for (int& end : channel_) {
      const int first = std::exchange(end, ::fcntl(end, F_DUPFD_CLOEXEC, kRepliesDescriptor + 1));
      ::close(first);
    }
    // The address is a secret, so it stays off the command line, which other users can read.
    const std::string command = formatted(R"({{"id":1,"method":"Target.createTarget","params":{{"url":"{}"}}}})", url);
    check(::write(channel_[0], command.c_str(), command.size() + 1) > 0);
    start(program, flags);
  } catch (...) {
    close();
    throw;
  }
}

void Chromium::start(const std::string& program, std::span<const std::string> flags) {
  std::vector<std::string> words = {program, "--user-data-dir=" + profile_.string()};
  words.insert(words.end(), kFlags.begin(), kFlags.end());
  if (::geteuid() == 0) words.emplace_back("--no-sandbox");  // Chromium refuses to sandbox root
  words.insert(words.end(), flags.begin(), flags.end());

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, (profile_ / "log").c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  posix_spawn_file_actions_adddup2(&actions, channel_[1], kCommandsDescriptor);
  posix_spawn_file_actions_adddup2(&actions, channel_[1], kRepliesDescriptor);
  int error = ENOENT;
  for (const char* usual : kPrograms) {
    if (program.empty()) words[0] = usual;
    std::vector<char*> arguments;
    for (std::string& word : words) arguments.push_back(word.data());
    arguments.push_back(nullptr);
    if (error == ENOENT) error = ::posix_spawnp(&process_, arguments[0], &actions, nullptr, arguments.data(), environ);
  }
  posix_spawn_file_actions_destroy(&actions);
  if (error == 0) return;
  process_ = 0;
  fail(ErrorKind::io, "cannot start {}: {}; name Chromium with --browser, or use --browser manual",
       program.empty() ? kPrograms[0] : program, std::strerror(error));
}

bool Chromium::has_ended() {
  if (process_ != 0 && ::waitpid(process_, nullptr, WNOHANG) != 0) process_ = 0;
  return process_ == 0;
}

void Chromium::check_running() {
  if (!has_ended()) return;
  const std::string log = read_text(*map_file(profile_ / "log"), "the browser's log").get();
  const std::string_view lines = trim(log);
  // The last line, unless an earlier one is the cause.
  const std::string_view rest = lines.substr(lines.rfind('\n', lines.find("FATAL")) + 1);
  fail(ErrorKind::device, "the browser ended early{}{}", rest.empty() ? "" : ": ", rest.substr(0, rest.find('\n')));
}

void Chromium::close() {
  for (const int end : channel_) ::close(end);
  constexpr int kPatienceMs = 3000, kPollMs = 10;
  for (int waited_ms = 0; !has_ended(); waited_ms += kPollMs) {
    if (waited_ms >= kPatienceMs) ::kill(process_, SIGKILL);
    ::usleep(kPollMs * 1000);
  }
  std::error_code ignored;
  if (!profile_.empty()) std::filesystem::remove_all(profile_, ignored);
}

}  // namespace weft::validate
