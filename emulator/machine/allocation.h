// One range of the device's addresses, and the host's memory behind it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <string>
#include <vector>

namespace attnlab::emulator {

enum class MemoryKind { device, pinned, managed, registered, view };

/// The host's view of a range of the device's addresses.
struct Window {
  uint64_t address = 0, size = 0;
  std::byte* bytes = nullptr;

  bool holds(uint64_t first, uint64_t count) const {
    return count <= size && first - address <= size - count;
  }
  std::byte* at(uint64_t first) const { return bytes + (first - address); }
  /// The two must overlap.
  Window within(const Window& other) const {
    const uint64_t first = std::max(address, other.address);
    return {first, std::min(address + size, other.address + other.size) - first, at(first)};
  }
};

/// The elements of an array that lie in host memory, perhaps with gaps between them.
struct HostView {
  struct Axis {
    uint64_t extent, stride;  ///< the stride in bytes
  };

  std::byte* start;
  uint64_t element_bytes;
  std::vector<Axis> axes;
  /// What reports call it, such as "argument k".
  std::string name;
  /// What its address on the device leaves over a multiple of 256. The host's must leave the same
  /// over a multiple of 16.
  uint32_t misalignment = 0;
};

/// One allocation. Device memory is poisoned and filled a chunk at a time, when first touched,
/// so that a huge allocation costs only what is used of it. Chunks are aligned on the host.
class Allocation {
 public:
  static constexpr uint64_t chunk_bytes = 1 << 16;

  /// Only device memory has an address of its own; registered memory is the host's, at `address`.
  Allocation(MemoryKind kind, uint64_t address, uint64_t size);
  /// The view's elements, and nothing between them, at `address`.
  Allocation(uint64_t address, HostView view);
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation();

  MemoryKind kind() const { return kind_; }
  uint64_t address() const { return whole_.address; }
  uint64_t size() const { return whole_.size; }
  /// The valid bytes around an address, up to the next gaps; none if it is not valid.
  Window run_around(uint64_t address) const;
  /// Such as "offset 8 of an allocation of 4 bytes".
  std::string explain(uint64_t address) const;

  /// The chunk that holds `address`, with any pending fill done. No aligned access crosses its end.
  /// Threads may call this at the same time.
  Window chunk(uint64_t address);
  std::byte* range(uint64_t address, uint64_t size);
  void fill(uint64_t address, uint64_t size, uint8_t value);

 private:
  static constexpr int16_t filled = -1;

  uint64_t chunk_index(uint64_t address) const;
  Window chunk_bounds(uint64_t address) const;

  MemoryKind kind_;
  Window whole_;
  std::vector<int16_t> pending_fill_;
  std::mutex filling_;
  /// Of a view: its axes that leave gaps, the outermost first, and the bytes between two gaps.
  std::vector<HostView::Axis> outer_axes_;
  uint64_t run_bytes_ = whole_.size;
  HostView view_{};
};

}  // namespace attnlab::emulator
