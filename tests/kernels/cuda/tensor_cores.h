// The fixture for `cuda` and `cuda-hopper`, on the emulator and on a GPU.
#pragma once

#include "core/support/option.h"
#include "tests/kernels/cuda/subject.h"

namespace attnlab {

struct KernelOnDevice {
  std::string kernel;
  DeviceKind device;
};

inline std::ostream& operator<<(std::ostream& stream, const KernelOnDevice& subject) {
  return stream << to_text(subject.device);
}

inline auto on_both_devices(const std::string& kernel) {
  return testing::Values(KernelOnDevice{kernel, DeviceKind::emulator},
                         KernelOnDevice{kernel, DeviceKind::gpu});
}

class TensorCores : public testing::TestWithParam<KernelOnDevice> {
 protected:
  /// Skips the test where there is no GPU, or none that the kernel is made for.
  void SetUp() override try {
    kernel_ = make_cuda_kernel(GetParam().device, GetParam().kernel);
    kernel_->plan(
        {.layer = one_kv_head(1, 64), .pages = {.page_size = 16}, .sequences = {{.kv_len = 1}}});
  } catch (const Unsupported& error) {
    ASSERT_EQ(GetParam().device, DeviceKind::gpu) << error.what();
    GTEST_SKIP() << error.what();
  }

  Output run(const Case& item, const KernelOptions& options = {}, CacheOptions cache = {}) {
    cache.audit = true;
    return run_case(*kernel_, item, {.cache = cache, .kernel = options, .chunk = 4096},
                    [&](StagedStep& step, const Output&) { variant_ = step.plan().variant(); });
  }

  void expect_right_on_every_path(const Case& item) {
    const Expected expected = expect(item);
    for (const char* path : {"prefill", "decode"}) {
      for (const char* splits : {"1", "3"}) {
        EXPECT_TRUE(
            within_bound(run(item, {.tuning = {{"path", path}, {"splits", splits}}}), expected))
            << variant_ << ", dim " << item.layer.head_dim;
      }
    }
  }

  std::unique_ptr<Kernel> kernel_;
  std::string variant_;
};

}  // namespace attnlab
