// Most launches have no byte of global memory that one access writes and another touches. Their
// clusters can run in any order, on any thread, and cannot race. So a launch is first run on that
// guess, and undone if the guess fails.
#pragma once

#include <array>
#include <exception>
#include <mutex>
#include <set>
#include <unordered_map>

#include "emulator/machine/allocation.h"

namespace attnlab::emulator {

/// Ends a run on that guess.
struct OrderMatters : std::exception {};

/// The bytes of one chunk of the host's memory that one thread has read and written.
class Footprint {
 public:
  /// An access must lie within an aligned line of 16 bytes. Each throws OrderMatters.
  void read(const std::byte* place, uint32_t size) {
    Line& line = line_at(place);
    if ((line.written & bits_of(place, size)) != 0) throw OrderMatters();
    line.read |= bits_of(place, size);
  }
  void write(const std::byte* place, uint32_t size) {
    Line& line = line_at(place);
    if (((line.read | line.written) & bits_of(place, size)) != 0) throw OrderMatters();
    line.written |= bits_of(place, size);
  }
  /// Adds another thread's. Throws OrderMatters.
  void add(const Footprint& other);

 private:
  struct Line {
    uint16_t read = 0, written = 0;
  };

  Line& line_at(const std::byte* place) {
    return lines_[uintptr_t(place) % Allocation::chunk_bytes / 16];
  }
  static uint32_t bits_of(const std::byte* place, uint32_t size) {
    return ((1U << size) - 1) << uintptr_t(place) % 16;
  }

  std::array<Line, Allocation::chunk_bytes / 16> lines_;
};

/// By the number of the chunk.
using Footprints = std::unordered_map<uintptr_t, Footprint>;

/// What the chunks held before a launch wrote to them. Threads share it.
class UndoLog {
 public:
  /// Call before the first write to a chunk.
  void save(Window chunk);
  void restore();
  /// What the saved chunks hold now, by their place on the host.
  using Contents = std::vector<std::pair<std::byte*, std::vector<std::byte>>>;
  Contents contents() const;

 private:
  std::mutex mutex_;
  std::set<uint64_t> addresses_;
  Contents saved_;
};

}  // namespace attnlab::emulator
