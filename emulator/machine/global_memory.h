#pragma once

#include <deque>
#include <map>
#include <memory>

#include "emulator/machine/allocation.h"

namespace attnlab::emulator {

/// All that kernels may address. Device addresses are the same in every run, lie far apart, and are
/// not valid on the host, which crashes if it follows one.
class GlobalMemory {
 public:
  explicit GlobalMemory(uint64_t capacity) : capacity_(capacity) {}

  /// Throws std::bad_alloc.
  Allocation& allocate(MemoryKind kind, uint64_t size);
  void register_host(uint64_t address, uint64_t size);
  Allocation& map_view(HostView view);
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

  /// Returns an address in it.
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
