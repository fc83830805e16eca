#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace attnlab::emulator {

enum class MemoryKind { device, pinned, managed, registered };

/// The host's view of a range of the device's addresses.
struct Window {
  uint64_t address = 0, size = 0;
  std::byte* bytes = nullptr;

  bool holds(uint64_t first, uint64_t count) const {
    return count <= size && first - address <= size - count;
  }
  std::byte* at(uint64_t first) const { return bytes + (first - address); }
};

/// One allocation. Device memory is poisoned and filled a chunk at a time, when first touched,
/// so that a huge allocation costs only what is used of it.
class Allocation {
 public:
  static constexpr uint64_t chunk_bytes = 1 << 16;

  /// Only device memory has an address of its own; registered memory is the host's, at `address`.
  Allocation(MemoryKind kind, uint64_t address, uint64_t size);
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation();

  MemoryKind kind() const { return kind_; }
  uint64_t address() const { return whole_.address; }
  uint64_t size() const { return whole_.size; }
  bool holds(uint64_t address, uint64_t size) const { return whole_.holds(address, size); }

  /// The chunk that holds `address`, with any pending fill done. No aligned access crosses its end.
  Window window(uint64_t address);
  std::byte* range(uint64_t address, uint64_t size);
  void fill(uint64_t address, uint64_t size, uint8_t value);

 private:
  static constexpr int16_t filled = -1;

  MemoryKind kind_;
  Window whole_;
  std::vector<int16_t> pending_fill_;
};

/// All that kernels may address. Device addresses are the same in every run, lie far apart, and are
/// not valid on the host, which crashes if it follows one.
class GlobalMemory {
 public:
  explicit GlobalMemory(uint64_t capacity) : capacity_(capacity) {}

  /// Throws std::bad_alloc.
  Allocation& allocate(MemoryKind kind, uint64_t size);
  void register_host(uint64_t address, uint64_t size);
  void release(const Allocation& allocation);

  /// The allocation that holds the whole range, or null.
  Allocation* find(uint64_t address, uint64_t size) const;
  /// Says where an address lies that `find` has refused.
  std::string explain(uint64_t address) const;

  static bool is_device_address(uint64_t address) { return slot_of(address) < max_slots; }
  uint64_t free_bytes() const { return capacity_ - used_; }

 private:
  static constexpr int slot_bits = 38;
  static constexpr uint64_t first_slot = uint64_t{1} << (52 - slot_bits);
  static constexpr uint64_t max_slots = 1 << 17;
  static uint64_t slot_of(uint64_t address) { return (address >> slot_bits) - first_slot; }

  uint64_t take_slot();
  Allocation* nearest(uint64_t address) const;

  uint64_t capacity_, used_ = 0;
  std::vector<std::unique_ptr<Allocation>> slots_;
  /// A slot is the 256 GiB of addresses around one device allocation. A freed one is reused only
  /// when no new one is left, so that a stale pointer stays invalid.
  std::deque<uint64_t> freed_slots_;
  std::map<uint64_t, std::unique_ptr<Allocation>> host_visible_;
};

}  // namespace attnlab::emulator
