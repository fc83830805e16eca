#include "tests/kernels/kernel_suite.h"

#include <algorithm>

#include "kernels/reference/reference_kernel.h"
#include "kernels/registry.h"

namespace attnlab {
namespace {

std::vector<std::unique_ptr<Kernel>> kernels_with_reference(DeviceKind device) {
  auto kernels = make_kernels(device);
  if (device == DeviceKind::cpu) kernels.push_back(make_reference_kernel());
  return kernels;
}

std::vector<Subject> all_subjects() {
  std::vector<Subject> subjects;
  const auto add = [&](DeviceKind device, const KernelInfo& info) {
    for (const Tuning& tuning : info.tunings) subjects.push_back({device, info.name, tuning});
  };
  for (const auto& kernel : kernels_with_reference(DeviceKind::cpu))
    add(DeviceKind::cpu, kernel->info());
  for (const KernelInfo& info : describe_cuda_kernels()) {
    add(DeviceKind::emulator, info);
    add(DeviceKind::gpu, info);
  }
  return subjects;
}

/// Beyond dtypes and features, only the tensor-core kernels have limits: a few dims, and strides of
/// whole 16 bytes.
bool may_refuse(const KernelInfo& kernel, const Case& item, const RunOptions& options) {
  const Layer& layer = item.layer;
  Problem problem{.layer = layer, .masks = CaseTokens(item).masks(), .options = options.kernel};
  if ((problem.features() & ~kernel.features) != 0) return true;
  if (std::ranges::count(kernel.dtypes, layer.dtype) == 0) return true;
  const PageLayout pages = cache_for(item, options).layout;
  const int64_t strides =
      pages.k.page | pages.k.token | pages.k.head | pages.v.page | pages.v.token | pages.v.head;
  if (kernel.name != "cuda" && kernel.name != "cuda-hopper") return false;
  Shape dims{64, 128, 256};
  if (kernel.name == "cuda" && layer.kv_dtype != DType::fp8) dims.push_back(96);
  return std::ranges::count(dims, layer.head_dim) == 0 ||
         strides * size_of(layer.kv_dtype) % 16 != 0;
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const Subject& subject) {
  std::string name = to_text(subject.device) + "_" + subject.kernel;
  for (const auto& option : subject.tuning) name += "_" + option.second;
  std::ranges::replace_if(
      name, [](char letter) { return std::isalnum(letter) == 0; }, '_');
  return stream << name;
}

void KernelSuite::SetUp() try {
  for (auto& kernel : kernels_with_reference(GetParam().device)) {
    if (kernel->info().name == GetParam().kernel) kernel_ = std::move(kernel);
  }
  // A kernel that refuses even this is not made for this GPU.
  kernel_->plan({.layer = small_layer(), .pages = {.page_size = 16}, .sequences = {{.kv_len = 1}}});
} catch (const Unsupported& error) {
  ASSERT_EQ(GetParam().device, DeviceKind::gpu) << error.what();
  GTEST_SKIP() << error.what();
}

void KernelSuite::TearDown() {
  if (cases_run_ == 0 && !refusal_.empty() && !HasFailure()) GTEST_SKIP() << refusal_;
}

Layer KernelSuite::small_layer(const Spec& spec, DType dtype) {
  return {.q_heads = 6,
          .kv_heads = 2,
          .head_dim = 64,
          .v_dim = 64,
          .dtype = dtype,
          .kv_dtype = dtype,
          .spec = spec};
}

RunOptions KernelSuite::audited() const {
  return {.cache = {.seed = 7, .audit = true},
          .kernel = {.threads = 2, .tuning = GetParam().tuning}};
}

std::optional<Output> KernelSuite::run(const Case& item, const RunOptions& options) try {
  Output output = run_case(kernel(), item, options);
  ++cases_run_;
  return output;
} catch (const Unsupported& error) {
  EXPECT_TRUE(may_refuse(kernel().info(), item, options)) << error.what();
  refusal_ = error.what();
  return std::nullopt;
}

void KernelSuite::expect_right(const Case& item, const RunOptions& options) {
  if (const auto output = run(item, options)) {
    EXPECT_TRUE(within_bound(*output, expect(item)));
  }
}

INSTANTIATE_TEST_SUITE_P(Every, KernelSuite, testing::ValuesIn(all_subjects()),
                         testing::PrintToStringParamName());

}  // namespace attnlab
