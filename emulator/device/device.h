// The emulated GPU, in no interface's terms: the CUDA runtime is a front on this.
#pragma once

#include <memory>
#include <span>
#include <utility>

#include "emulator/device/loaded_module.h"
#include "emulator/machine/tensor_map.h"

namespace attnlab::emulator {

/// Every call finishes its work before it returns, and throws Refusal for a bad argument. The
/// device stays usable after any error. Only one thread may use it, or its modules, at a time.
class Device {
 public:
  explicit Device(const Configuration& configuration = {}) : configuration_(configuration) {}
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  Card card() const;
  /// Becomes an sm_90 for code that needs one, unless the configuration names an architecture.
  void expect_code_for(int architecture);
  /// Holds for the launches from now on.
  Configuration& configuration() { return configuration_; }

  /// Returns the address of poisoned memory. Throws std::bad_alloc.
  uint64_t allocate(MemoryKind kind, uint64_t size);
  /// Lets kernels reach the caller's own memory at its own address, as `MemoryKind::registered`.
  void map_host(void* start, uint64_t size);
  /// Returns an address of the view's own, from which kernels reach its elements and nothing else.
  uint64_t map_view(HostView view) { return memory_.map_view(std::move(view)).address(); }
  /// Undoes any of these. Managed memory is released as `MemoryKind::device`, as in CUDA.
  void release(MemoryKind kind, uint64_t address);
  /// Nothing for an address that kernels cannot reach.
  std::optional<MemoryKind> kind_at(uint64_t address) const;
  uint64_t free_bytes() const { return memory_.free_bytes(); }
  /// The host's view of a range, which must lie within one allocation.
  std::byte* bytes(uint64_t address, uint64_t size);
  void fill(uint64_t address, uint64_t size, uint8_t value);

  /// The module must not outlive the device. Throws CodeError.
  std::unique_ptr<LoadedModule> load(std::string ptx);
  /// `arguments` are laid out as `kernel.program().parameters` says. Throws CodeError if the kernel
  /// cannot be decoded, and Fault.
  void launch(Kernel& kernel, const LaunchShape& shape, std::span<const std::byte> arguments);
  /// `launch` for a shape that passed `Kernel::check_launch` earlier, as a graph's launches have.
  void replay(Kernel& kernel, const LaunchShape& shape, std::span<const std::byte> arguments);

  /// What the launches since the last call did.
  attnlab_emulator_counters take_counters() { return std::exchange(counters_, {counters_.size}); }

 private:
  Allocation& allocation_under(uint64_t address, uint64_t size);

  Configuration configuration_;
  GlobalMemory memory_{Card::memory_bytes};
  attnlab_emulator_counters counters_{.size = sizeof counters_};
};

}  // namespace attnlab::emulator
