// What a race checker remembers of each byte: its last write and two of its reads.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <span>
#include <vector>

namespace attnlab::emulator {

enum class Manner : uint8_t {
  plain,
  /// Atomic, volatile or relaxed: two such accesses do not race.
  strong,
  /// By the whole warp, as `ldmatrix` is: ordered before the later accesses of all its lanes.
  collective,
  /// A `cp.async` that has been issued and not waited for.
  in_flight,
  /// By a bulk copy or a `wgmma`: ordered only before warps that have learnt of its Completion.
  asynchronous,
};

/// Identifies the end of some asynchronous accesses. A warp learns of it by waiting for it, or by
/// synchronising with a warp that has.
using Completion = uint32_t;

/// One access, in one word, since the checks spend their time on loading and storing these.
class Event {
 public:
  static constexpr uint32_t time_limit = 1 << 28, thread_limit = 1 << 12;

  Event() = default;
  Event(uint32_t time, uint32_t pc, int thread, Manner manner, bool writes)
      : bits_(time | uint64_t(manner) << 28 | uint64_t{writes} << 31 | uint64_t{pc} << 32 |
              uint64_t(thread) << 52) {}

  /// 0 for no access. An asynchronous one has its Completion here.
  uint32_t time() const { return bits_ % time_limit; }
  Manner manner() const { return Manner(bits_ >> 28 & 7); }
  bool writes() const { return (bits_ >> 31 & 1) != 0; }
  uint32_t pc() const { return bits_ >> 32 & 0xFFFFF; }
  /// Within the cluster.
  int thread() const { return int(bits_ >> 52); }
  uint32_t warp() const { return bits_ >> 57; }

  Event later_lane(int lanes) const {
    return std::bit_cast<Event>(bits_ + (uint64_t(lanes) << 52));
  }
  bool operator==(const Event&) const = default;

 private:
  uint64_t bits_ = 0;
};

/// A line of 16 bytes has one cell until a smaller access splits it into cells of that size.
class Shadow {
 public:
  static constexpr int line_level = 4;
  static constexpr uint32_t line_bytes = 1 << line_level;

  struct Cell {
    Event write, read, other_read;
  };

  explicit Shadow(uint64_t bytes)
      : line_levels_((bytes + line_bytes - 1) / line_bytes, line_level) {
    cells_[line_level].resize(line_levels_.size());
  }

  /// Those under an aligned access of at most 16 bytes.
  std::span<Cell> cells(uint32_t offset, uint32_t size) {
    const uint32_t line = offset >> line_level;
    if (size < 1U << line_levels_[line]) split(line, std::countr_zero(size));
    const int level = line_levels_[line];
    return {&cells_[level][offset >> level], size >> level};
  }

  /// The cells of one size. It is valid until a line is split.
  struct Level {
    const uint8_t* line_levels;
    Cell* cells;
    int level;

    /// Whether an access of that size has exactly one cell.
    bool has(uint32_t offset) const { return line_levels[offset >> line_level] == level; }
    Cell& operator[](uint32_t offset) const { return cells[offset >> level]; }
  };
  Level level_for(uint32_t size) {
    const int level = std::countr_zero(size);
    return {line_levels_.data(), cells_[level].data(), level};
  }

  /// A plain write of a whole line that races with nothing leaves no other access to remember.
  void join_if_whole(uint32_t offset, uint32_t size, Event write) {
    const uint32_t line = offset >> line_level;
    if (size != line_bytes || line_levels_[line] == line_level || write.manner() == Manner::strong)
      return;
    line_levels_[line] = line_level;
    cells_[line_level][line] = {.write = write};
  }

 private:
  [[gnu::noinline]] void split(uint32_t line, int level) {
    const int old_level = line_levels_[line];
    const uint32_t count = 1U << (line_level - level);
    cells_[level].resize(line_levels_.size() * count);
    for (uint32_t index = line * count; index < (line + 1) * count; ++index)
      cells_[level][index] = cells_[old_level][index >> (old_level - level)];
    line_levels_[line] = level;
  }

  std::vector<uint8_t> line_levels_;
  /// At each level, one cell per 2^level bytes.
  std::array<std::vector<Cell>, line_level + 1> cells_;
};

}  // namespace attnlab::emulator
