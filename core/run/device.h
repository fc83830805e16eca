#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include "core/run/code_coverage.h"
#include "core/run/counters.h"

namespace attnlab {

using std::int64_t;

enum class DeviceKind { cpu, gpu, emulator };
constexpr auto choices(DeviceKind) { return std::array{"cpu", "gpu", "emulator"}; }

struct DeviceInfo {
  DeviceKind kind = DeviceKind::cpu;
  std::string hardware;
  std::string toolchain;  ///< the compiler of the device's kernels
};

/// Device memory, freed with its owner.
using Memory = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;

/// Where kernels run. Copies and fills are complete when they return.
class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceInfo& info() const = 0;
  virtual int64_t free_bytes() const = 0;
  /// Aligned to 256 bytes, with any contents. Throws Unsupported if it does not fit.
  virtual Memory allocate(int64_t bytes) = 0;
  /// Either side may be in host or in device memory.
  virtual void copy(void* to, const void* from, int64_t bytes) = 0;
  virtual void fill(void* to, std::uint8_t value, int64_t bytes) = 0;

  virtual void* stream() const = 0;
  /// Waits for the stream. Throws KernelFailure if a kernel on it faulted.
  virtual void synchronize() = 0;

  /// The seconds that the device spends on what `work` queues. The emulator has no times.
  virtual double time(const std::function<void()>& work) = 0;
  /// Pushes everything out of the last-level cache.
  virtual void evict_caches() = 0;
  /// The counts since the last call; only the emulator has them.
  virtual std::optional<Counters> take_counters() = 0;

  /// Of all launches so far; likewise.
  virtual std::optional<CodeCoverage> coverage() { return std::nullopt; }
  /// Has the emulator report a single multiprocessor, or its usual number again.
  virtual void use_one_processor(bool /*one*/) {}

  /// Null for no values.
  template <class T>
  Memory upload(std::span<const T> values) {
    if (values.empty()) return {};
    Memory memory = allocate(values.size_bytes());
    copy(memory.get(), values.data(), values.size_bytes());
    return memory;
  }
};

/// The machine that this program runs on.
Device& cpu_device();

}  // namespace attnlab
