// Each function throws BadInput with the path and the system's reason.
#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <functional>
#include <string>

namespace attnlab {

using Path = std::filesystem::path;

/// Tells a path, even a mistyped one, from the name of something built in.
bool looks_like_file(const Path& name, const Path& folder = {});

/// A regular file of at most `max_bytes`.
std::ifstream open_input(const Path& path, std::int64_t max_bytes);
/// That, or a pipe.
std::string read_file(const Path& path, std::int64_t max_bytes);

/// Finds out early, and without touching it, that a file could not be written.
void require_writable(const Path& path);
/// Refuses an output that would overwrite an input.
void require_distinct(const Path& input, const Path& output);

std::ofstream open_output(const Path& path, std::ios::openmode mode = std::ios::trunc);
/// Flushes, and reports a failed write.
void finish_writing(std::ostream& stream, const Path& path);

/// Replaces a file as a whole, so that the old one stays if the write fails. Refuses a file that
/// has an OutputLock.
void write_file(const Path& path, const std::function<void(std::ostream&)>& write);
void write_file(const Path& path, std::string_view contents);

/// Keeps other runs of attnlab from writing to a file. Makes an empty one if there is none, and
/// removes that again if it stays empty. Pipes and devices need no lock, and get none.
class OutputLock {
 public:
  explicit OutputLock(const Path& path);
  OutputLock(const OutputLock&) = delete;
  OutputLock& operator=(const OutputLock&) = delete;
  ~OutputLock();

  bool is_held() const { return descriptor_ >= 0; }

  /// Like write_file, for the holder of the lock.
  void replace(const std::function<void(std::ostream&)>& write);

 private:
  Path path_;
  int descriptor_ = -1;
  bool made_it_ = false;
};

}  // namespace attnlab
