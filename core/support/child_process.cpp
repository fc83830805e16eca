#include "core/support/child_process.h"

#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstring>
#include <ctime>
#include <fstream>
#include <optional>
#include <thread>
#include <utility>

#include "core/support/checkout.h"
#include "core/support/deadline.h"
#include "core/support/error.h"

extern char** environ;  // NOLINT(readability-redundant-declaration): only glibc declares it

namespace attnlab {
namespace {

/// Whether any thread of a process is running, or waiting for a processor.
bool wants_processor(pid_t pid) {
  std::error_code gone;
  for (const auto& task :
       std::filesystem::directory_iterator(fmt::format("/proc/{}/task", pid), gone)) {
    std::string status;
    std::getline(std::ifstream(task.path() / "stat"), status);
    if (status.substr(status.rfind(')') + 1).starts_with(" R")) return true;
  }
  return false;
}

/// The time that a child has had for one request. Waiting for a processor does not count, so a busy
/// machine makes no hang, but sleeping does.
class ChildClock {
 public:
  ChildClock(pid_t pid, double limit) : pid_(pid), limit_(limit) {}

  bool passed() const { return used_ >= limit_; }

  void advance() {
    const double wall = wall_.elapsed();
    const double processor = processor_seconds();
    // The least share is for a system that does not tell a process' time.
    const double busy = std::clamp(processor - processor_before_, wall / 100, wall);
    used_ = checkout_is_building() ? 0 : used_ + (wants_processor(pid_) ? busy : wall);
    wall_ = Deadline(0);
    processor_before_ = processor;
  }

 private:
  double processor_seconds() const {
    clockid_t clock{};
    timespec time{};
    if (clock_getcpuclockid(pid_, &clock) == 0) clock_gettime(clock, &time);
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
  }

  pid_t pid_;
  double limit_;
  double used_ = 0;
  Deadline wall_{0};
  double processor_before_ = processor_seconds();
};

/// One end of the conversation. An operation fails once the other end is closed or the clock, if
/// there is one, has passed.
class Channel {
 public:
  Channel(int input, int output, ChildClock* clock = nullptr)
      : input_(input), output_(output), clock_(clock) {}

  bool send(std::string_view message) const {
    return write_all(fmt::format("{}\n", message.size())) && write_all(message);
  }

  std::optional<std::string> receive() const {
    constexpr size_t max_bytes = size_t{1} << 34;
    size_t length = 0;
    for (char digit = '0'; digit != '\n';) {
      length = 10 * length + (digit - '0');
      if (digit < '0' || digit > '9' || length > max_bytes || !read_all(&digit, 1)) return {};
    }
    std::string message(length, '\0');
    return read_all(message.data(), length) ? std::optional(std::move(message)) : std::nullopt;
  }

 private:
  template <class Transfer>
  bool pump(pollfd wanted, size_t bytes, const Transfer& transfer) const {
    constexpr int milliseconds_between_looks = 50;
    for (size_t done = 0; done < bytes;) {
      if (poll(&wanted, 1, clock_ != nullptr ? milliseconds_between_looks : -1) <= 0) {
        if (clock_ == nullptr) continue;
        clock_->advance();
        if (clock_->passed()) return false;
        continue;
      }
      const ssize_t moved = transfer(done);
      if (moved == 0 || (moved < 0 && errno != EINTR && errno != EAGAIN)) return false;
      done += std::max<ssize_t>(moved, 0);
    }
    return true;
  }

  bool read_all(char* to, size_t bytes) const {
    return pump({input_, POLLIN, 0}, bytes,
                [&](size_t done) { return read(input_, to + done, bytes - done); });
  }

  bool write_all(std::string_view bytes) const {
    return pump({output_, POLLOUT, 0}, bytes.size(), [&](size_t done) {
      const std::string_view rest = bytes.substr(done);
      // The parent holds one socket, and must neither block on it nor die of SIGPIPE.
      return input_ == output_
                 ? ::send(output_, rest.data(), rest.size(), MSG_NOSIGNAL | MSG_DONTWAIT)
                 : write(output_, rest.data(), rest.size());
    });
  }

  int input_, output_;
  ChildClock* clock_;
};

}  // namespace

Path this_program() { return std::filesystem::read_symlink("/proc/self/exe"); }

ChildProcess::ChildProcess(const Path& program, const std::vector<std::string>& arguments) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw Unsupported("cannot start {}: {}", program.string(), std::strerror(errno));
  }
  std::vector<char*> words{const_cast<char*>(program.c_str())};
  for (const std::string& argument : arguments)
    words.push_back(const_cast<char*>(argument.c_str()));
  words.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  const int error = posix_spawn(&pid_, program.c_str(), &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (error != 0) {
    close(ends[0]);
    throw BadInput("cannot start {}: {}", program.string(), std::strerror(error));
  }
  socket_ = ends[0];
}

ChildProcess::~ChildProcess() {
  if (pid_ != 0) reap();
  close(socket_);
}

std::string ChildProcess::ask(std::string_view request, double seconds) {
  if (pid_ == 0) throw ChildDied("it has already ended");
  ChildClock clock(pid_, seconds);
  const Channel channel(socket_, socket_, &clock);
  if (channel.send(request)) {
    if (std::optional<std::string> reply = channel.receive()) return std::move(*reply);
  }
  const bool hung = clock.passed();
  const std::string ending = reap();
  if (hung) throw ChildHung("it hung: no answer within {:.3g} s", seconds);
  throw ChildDied("{}", ending);
}

// SIGKILL does not change the status of a process that has already crashed or exited.
std::string ChildProcess::reap() {
  kill(pid_, SIGKILL);
  int status = 0;
  waitpid(std::exchange(pid_, 0), &status, 0);
  if (WIFEXITED(status)) return fmt::format("it exited with status {}", WEXITSTATUS(status));
  return fmt::format("it crashed: {}", strsignal(WTERMSIG(status)));
}

void serve_parent(const std::function<std::string(const std::string&)>& answer) {
  const int input = dup(STDIN_FILENO);
  const Channel channel(input, dup(STDOUT_FILENO));
  dup2(STDERR_FILENO, STDOUT_FILENO);
  // Work that hangs must not outlive a parent that was killed.
  std::thread([parent = getppid()] {
    while (getppid() == parent) std::this_thread::sleep_for(std::chrono::seconds(1));
    _exit(1);
  }).detach();
  while (const std::optional<std::string> request = channel.receive()) {
    const std::string reply = answer(*request);
    std::fflush(stdout);
    if (!channel.send(reply)) return;
  }
}

}  // namespace attnlab
