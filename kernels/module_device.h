#pragma once

#include "core/run/device.h"
#include "core/support/dtype.h"
#include "kernels/device_abi.h"

namespace attnlab {

/// The GPU or the emulator, as a CUDA module offers it.
class ModuleDevice final : public Device {
 public:
  /// Throws Unsupported where the machine has no such device.
  ModuleDevice(DeviceKind kind, const attnlab_device& device);

  const DeviceInfo& info() const override { return info_; }
  int64_t free_bytes() const override;
  Memory allocate(int64_t bytes) override;
  void copy(void* to, const void* from, int64_t bytes) override;
  void fill(void* to, std::uint8_t value, int64_t bytes) override;
  void* stream() const override { return stream_; }
  void synchronize() override;
  double time(const std::function<void()>& work) override;
  void evict_caches() override;
  std::optional<Counters> take_counters() override;

  double measure_flops(DType dtype) const;
  double measure_bandwidth() const;

 private:
  /// The functions that only hardware has.
  const attnlab_device& hardware() const;

  const attnlab_device& device_;
  DeviceInfo info_;
  void* stream_ = nullptr;
};

}  // namespace attnlab
