#include "core/formats/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

#include "core/support/text.h"

namespace attnlab {
namespace {

BadInput cannot(std::string_view verb, const Path& path) {
  return BadInput("cannot {} {}: {}", verb, path.string(), std::strerror(errno));
}

/// Gives the descriptor that holds the lock. A file system without locks is no reason to refuse.
int open_locked(const Path& path) {
  const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor < 0) throw cannot("write", path);
  if (flock(descriptor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return descriptor;
  close(descriptor);
  throw BadInput("cannot write {}: another run of attnlab is writing to it", path.string());
}

void write_in_place(const Path& path, const Path& name,
                    const std::function<void(std::ostream&)>& write) {
  std::ofstream stream(path, std::ios::binary);
  write(stream);
  finish_writing(stream, name);
}

}  // namespace

bool looks_like_file(const Path& name, const Path& folder) {
  std::error_code ignored;
  return name.has_parent_path() || name.extension() == ".json" || name.extension() == ".toml" ||
         std::filesystem::exists(folder / name, ignored);
}

std::ifstream open_input(const Path& path, int64_t max_bytes) {
  std::error_code error;
  const std::uintmax_t bytes = std::filesystem::file_size(path, error);
  if (error) throw BadInput("cannot read {}: {}", path.string(), error.message());
  if (bytes > static_cast<std::uintmax_t>(max_bytes)) {
    throw BadInput("{} is too large: {}, and the limit is {}", path.string(),
                   format_bytes(static_cast<int64_t>(bytes)), format_bytes(max_bytes));
  }
  std::ifstream stream(path, std::ios::binary);
  if (!stream) throw cannot("read", path);
  return stream;
}

std::string read_file(const Path& path, int64_t max_bytes) {
  std::error_code ignored;
  std::ifstream stream = std::filesystem::is_fifo(path, ignored)
                             ? std::ifstream(path, std::ios::binary)
                             : open_input(path, max_bytes);
  if (!stream) throw cannot("read", path);
  std::string text;
  for (std::array<char, 1 << 16> block{}; stream;) {
    text.append(block.data(), stream.read(block.data(), block.size()).gcount());
    if (std::ssize(text) > max_bytes)
      throw BadInput("{} is too large: the limit is {}", path.string(), format_bytes(max_bytes));
  }
  if (stream.bad()) throw cannot("read", path);
  return text;
}

void require_writable(const Path& path) {
  if (path.empty()) throw BadInput("the output's name is empty");
  if (std::filesystem::is_directory(path))
    throw BadInput("cannot write {}: it is a folder", path.string());
  const Path existing =
      std::filesystem::exists(path) ? path : std::filesystem::absolute(path).parent_path();
  if (access(existing.c_str(), W_OK) != 0) throw cannot("write", path);
}

void require_distinct(const Path& input, const Path& output) {
  std::error_code ignored;
  if (std::filesystem::equivalent(input, output, ignored)) {
    throw BadInput("the output would overwrite the input, {}", input.string());
  }
}

std::ofstream open_output(const Path& path, std::ios::openmode mode) {
  std::ofstream stream(path, std::ios::binary | mode);
  finish_writing(stream, path);
  return stream;
}

void finish_writing(std::ostream& stream, const Path& path) {
  if (!stream.flush()) throw cannot("write", path);
}

void write_file(const Path& path, const std::function<void(std::ostream&)>& write) {
  OutputLock(path).replace(write);
}

void write_file(const Path& path, std::string_view contents) {
  write_file(path, [&](std::ostream& stream) { stream << contents; });
}

OutputLock::OutputLock(const Path& path) : path_(path) {
  std::error_code ignored;
  made_it_ = !std::filesystem::exists(path, ignored);
  // /dev/stdout may lead to a regular file, which the shell still has open.
  const auto is_under = [&](const char* start) { return path.string().starts_with(start); };
  const bool is_stream = is_under("/dev/std") || is_under("/dev/fd/") || is_under("/proc/");
  if (!is_stream && (made_it_ || std::filesystem::is_regular_file(path)))
    descriptor_ = open_locked(path);
}

OutputLock::~OutputLock() {
  if (descriptor_ < 0) return;
  std::error_code ignored;
  if (made_it_ && std::filesystem::is_empty(path_, ignored))
    std::filesystem::remove(std::filesystem::canonical(path_, ignored), ignored);
  close(descriptor_);
}

void OutputLock::replace(const std::function<void(std::ostream&)>& write) {
  const Path file = descriptor_ < 0 ? Path() : std::filesystem::canonical(path_);
  // A new file has nothing to lose, and a folder that is not ours has no room for a draft.
  if (file.empty() || (made_it_ && std::filesystem::is_empty(file)) ||
      access(file.parent_path().c_str(), W_OK) != 0) {
    write_in_place(path_, path_, write);
    made_it_ = false;
    return;
  }
  const Path draft = file.parent_path() / fmt::format(".attnlab-{}.tmp", syscall(SYS_gettid));
  std::filesystem::remove(draft);
  OutputLock next(draft);
  std::error_code cannot_rename;
  try {
    write_in_place(draft, path_, write);
    std::filesystem::permissions(draft, std::filesystem::status(file).permissions());
    std::filesystem::rename(draft, file, cannot_rename);
  } catch (...) {
    std::filesystem::remove(draft);
    throw;
  }
  if (!cannot_rename) return std::swap(descriptor_, next.descriptor_);
  // Such as a file that is mounted into a container.
  std::filesystem::remove(draft);
  write_in_place(path_, path_, write);
}

}  // namespace attnlab
