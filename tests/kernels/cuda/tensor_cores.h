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

  /// Returns on how many paths the case ran. Each runs it whole, and split.
  int expect_right_on_every_path(const Case& item, const CacheOptions& cache = {}) {
    validate(item);
    // Tensor cores take a code times its scale only once that is rounded.
    const Expected expected = expect(
        item, {Tolerance::strict, {.tensor_cores = item.layer.kv_dtype.grouping.has_value()}});
    int paths = 0;
    for (const char* path : {"prefill", "medium", "decode"}) try {
        for (const char* splits : {"1", "3"}) {
          EXPECT_TRUE(within_bound(
              run(item, {.tuning = {{"path", path}, {"splits", splits}}}, cache), expected))
              << variant_ << ", dims " << item.layer.head_dim << " and " << item.layer.v_dim
              << " in " << to_text(item.layer.kv_dtype);
        }
        ++paths;
      } catch (const Unsupported& error) {
        EXPECT_THAT(error.what(), testing::HasSubstr("path for this problem"));
      }
    EXPECT_GT(paths, 0);
    return paths;
  }

  std::unique_ptr<Kernel> kernel_;
  std::string variant_;
};

}  // namespace attnlab
