#include "tests/kernels/kernel_suite.h"

#include <algorithm>

#include "core/attention/terms.h"
#include "kernels/registry.h"

namespace attnlab {
namespace {

/// What a newcomer's first kernel might take: one dtype, one dim, no feature and no merge. It keeps
/// the suite from assuming more of a kernel than the manual asks.
class NarrowKernel final : public Kernel {
 public:
  NarrowKernel()
      : Kernel({.name = "narrow", .dtypes = {DType::f32}, .has_merge = false}, cpu_device()) {}

  void merge(const Merge& /*merge*/) const override { throw Unsupported("narrow has no merge"); }

 private:
  std::unique_ptr<Plan> make_plan(const Problem& problem) const override {
    if (problem.layer.head_dim != 128) throw Unsupported("narrow takes only dim 128");
    return make_reference_kernel()->plan(problem);
  }
};

std::vector<std::unique_ptr<Kernel>> kernels_with_reference(DeviceKind device) {
  auto kernels = make_kernels(device);
  if (device != DeviceKind::cpu) return kernels;
  kernels.push_back(make_reference_kernel());
  kernels.push_back(std::make_unique<NarrowKernel>());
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

/// A kernel's plan may refuse anything. Those named here are held to what their manuals promise, so
/// that one cannot lose cases unnoticed.
bool is_promised(const KernelInfo& kernel, const Case& item, const RunOptions& options) {
  const Layer& layer = item.layer;
  const Features needed = features_of(layer, item.extents());
  if (kernel.name == "reference" || kernel.name == "cpu" || kernel.name == "cuda-simple")
    return true;
  if (kernel.name != "cuda" && kernel.name != "cuda-hopper") return false;
  if ((needed & ~kernel.features) != 0) return false;
  if (std::ranges::count(kernel.dtypes, layer.dtype) == 0) return false;
  const PageLayout pages = cache_for(item, options).layout;
  const int64_t strides =
      pages.k.page | pages.k.token | pages.k.head | pages.v.page | pages.v.token | pages.v.head;
  Shape dims{64, 128, 256};
  if (kernel.name == "cuda") dims.insert(dims.end(), {96, 512});
  const bool has_dims = layer.head_dim == layer.v_dim ? std::ranges::count(dims, layer.head_dim) > 0
                                                      : layer.head_dim == 192 && layer.v_dim == 128;
  if (layer.kv_dtype == layer.dtype) return has_dims && strides % 8 == 0;
  return has_dims && size_of(layer.kv_dtype.dtype) == 1;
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
  std::string reason;
  for (const int64_t dim : {64, 128, 32, 16, 96, 256, 80, 8}) {
    dim_ = dim;
    try {
      kernel_->plan(
          {.layer = small_layer(), .pages = {.page_size = 16}, .sequences = {{.kv_len = 1}}});
      return;
    } catch (const Unsupported& error) {
      reason = error.what();
    }
  }
  // A kernel that refuses all of these is not made for this GPU.
  throw Unsupported("{}", reason);
} catch (const Unsupported& error) {
  ASSERT_EQ(GetParam().device, DeviceKind::gpu) << error.what();
  GTEST_SKIP() << error.what();
}

void KernelSuite::TearDown() {
  if (cases_run_ == 0 && !refusal_.empty() && !HasFailure()) GTEST_SKIP() << refusal_;
}

Layer KernelSuite::small_layer(const Spec& spec, std::optional<DType> dtype) const {
  const DType chosen = dtype.value_or(std::ranges::max(kernel().info().dtypes));
  return {.q_heads = 6,
          .kv_heads = 2,
          .head_dim = dim_,
          .v_dim = dim_,
          .dtype = chosen,
          .kv_dtype = chosen,
          .spec = spec};
}

RunOptions KernelSuite::audited() const {
  return {.cache = {.seed = 7, .audit = true},
          .kernel = {.threads = 2, .tuning = GetParam().tuning}};
}

std::optional<Output> KernelSuite::run(const Case& item, const RunOptions& options) try {
  Output output = as_declared(run_case(kernel(), item, options));
  ++cases_run_;
  return output;
} catch (const Unsupported& error) {
  note_refusal(error, item, options);
  return std::nullopt;
}

void KernelSuite::note_refusal(const Unsupported& refusal, const Case& item,
                               const RunOptions& options) {
  EXPECT_FALSE(is_promised(kernel().info(), item, options)) << refusal.what();
  refusal_ = refusal.what();
}

Output KernelSuite::as_declared(Output output) const {
  if ((kernel().info().features & ATTNLAB_LSE) == 0) output.lse = {};
  return output;
}

void KernelSuite::expect_right(const Case& item, const RunOptions& options) {
  if (const auto output = run(item, options)) {
    EXPECT_TRUE(within_bound(*output, expect(item)));
  }
}

INSTANTIATE_TEST_SUITE_P(Every, KernelSuite, testing::ValuesIn(all_subjects()),
                         testing::PrintToStringParamName());

}  // namespace attnlab
