// Shared libraries behind the plugin interface: users' plugins and the two CUDA modules.
#pragma once

#include <attnlab/plugin.h>
#include <vector>
#include "core/formats/file.h"
#include "core/run/device.h"
#include "core/run/kernel.h"
#include "core/support/dtype.h"
#include "core/support/error.h"
#include "kernels/device_abi.h"

namespace attnlab {

/// Copies of a library's structs in today's layout. Fields that came after its header are zero.
struct Module {
  attnlab_plugin plugin{};
  std::vector<attnlab_kernel> kernels;
  bool emulated = false;  ///< it is linked to the emulator in place of the CUDA runtime
};

/// A module stays loaded for good. Throws BadInput if the file is no plugin that this release
/// reads.
Module load_module(const Path& path);

/// For the dtypes that kernels compute on, and those that a cache's strides count.
inline attnlab_dtype to_abi(DType dtype) {
  static_assert(1 << static_cast<int>(DType::fp8) == ATTNLAB_FP8);
  if (dtype == DType::fp8_e5m2) return ATTNLAB_FP8_E5M2;
  return dtype == DType::u8 ? ATTNLAB_BYTES
                            : static_cast<attnlab_dtype>(1 << static_cast<int>(dtype));
}

/// Throws Unsupported or KernelFailure, as the status says, with the message.
void require_ok(attnlab_status status, const attnlab_message& message);

/// Calls a module's function, whose last parameter is its message. What a module in C++ throws
/// counts as ATTNLAB_FAILED, unless it ran out of memory.
template <class Function, class... Args>
void call_module(Function function, Args... args) {
  attnlab_message message;
  message.text[0] = '\0';
  attnlab_status status = ATTNLAB_FAILED;
  try {
    status = function(args..., &message);
  } catch (const std::bad_array_new_length&) {
    throw KernelFailure("it asked for an array of a negative or impossible length");
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    throw KernelFailure("{}", error.what());
  }
  require_ok(status, message);
}

/// The text in a fixed array that a module has filled, even if it left out the terminator.
template <size_t Size>
std::string text_in(const char (&array)[Size]) {
  const std::string_view whole(array, Size);
  return std::string(whole.substr(0, whole.find('\0')));
}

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
  std::optional<CodeCoverage> coverage() override;
  void use_one_processor(bool one) override;

  /// Captures what `queue` queues as a CUDA graph, and returns a function that launches it.
  std::function<void()> capture(const std::function<void()>& queue) const;

  double measure_flops(DType dtype) const;
  double measure_bandwidth() const;

 private:
  /// The functions that only hardware has.
  const attnlab_device& hardware() const;

  const attnlab_device& device_;
  DeviceInfo info_;
  void* stream_ = nullptr;
};

KernelInfo describe_kernel(const attnlab_kernel& kernel, Origin origin);

/// A kernel of the plugin interface as a Kernel.
std::unique_ptr<Kernel> make_module_kernel(const attnlab_kernel& kernel, Device& device,
                                           Origin origin);

}  // namespace attnlab
