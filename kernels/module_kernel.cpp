#include "kernels/module.h"

#include "core/cache/storage.h"
#include "core/run/plugin_spec.h"
#include "core/support/error.h"

namespace attnlab {
namespace {

attnlab_problem abi_problem(const Problem& problem, const std::string& tuning,
                            const std::string& kv_format) {
  const Layer& layer = problem.layer;
  const Extent &mask = problem.extents.mask, &bias = problem.extents.bias;
  attnlab_problem abi{.size = sizeof(attnlab_problem),
                      .features = problem.features() & ~format_features,
                      .dtype = to_abi(layer.dtype),
                      .kv_dtype = to_abi(layer.kv_dtype.dtype),
                      .q_heads = static_cast<int32_t>(layer.q_heads),
                      .kv_heads = static_cast<int32_t>(layer.kv_heads),
                      .head_dim = static_cast<int32_t>(layer.head_dim),
                      .v_dim = static_cast<int32_t>(layer.v_dim),
                      .scale = static_cast<float>(layer.scale()),
                      .page_size = problem.pages.page_size,
                      .k_strides = problem.pages.k,
                      .v_strides = problem.pages.v,
                      .k_scale = static_cast<float>(layer.k_scale),
                      .v_scale = static_cast<float>(layer.tensor_scale(Side::v)),
                      .batch = std::ssize(problem.sequences),
                      .sequences = problem.sequences.data(),
                      .table_width = problem.table_width,
                      .mask_heads = mask.heads,
                      .bias_heads = bias.heads,
                      .mask_width = std::max(mask.width, bias.width),
                      .threads = problem.options.threads,
                      .tuning = tuning.c_str(),
                      .kv_format = kv_format.c_str(),
                      .k_scale_strides = problem.pages.k_scales,
                      .v_scale_strides = problem.pages.v_scales,
                      .latent = layer.latent ? 1 : 0,
                      .index_heads = problem.extents.indices.heads,
                      .index_width = problem.extents.indices.width,
                      .index_block = layer.index_block,
                      .extra_heads = problem.extents.extra_indices.heads,
                      .extra_width = problem.extents.extra_indices.width,
                      .extra_table_width = problem.extra_table_width,
                      .span_count = problem.extents.spans.heads};
  write_spec(layer.spec, abi);
  return abi;
}

/// Fills the cache for a kernel that has no append.
void append_by_copies(Device& device, const Problem& problem, const Buffers& buffers) {
  const Layer& layer = problem.layer;
  const int64_t page_size = problem.pages.page_size;
  std::vector<int32_t> table(problem.sequences.size() * problem.table_width);
  device.copy(table.data(), buffers.page_table, std::ssize(table) * sizeof(int32_t));
  for (const Side side : layer.stored_sides()) {
    const CacheSide cache(layer, problem.pages, buffers.cache, side);
    Tensor fresh(layer.dtype, {problem.appended_tokens(), layer.kv_heads, layer.dim(side)});
    device.copy(fresh.row(0), side == Side::k ? buffers.k_new : buffers.v_new,
                std::ssize(fresh.bytes()));
    const int32_t* pages = table.data();
    int64_t token = 0;
    for (const Sequence& sequence : problem.sequences) {
      for (int64_t at = sequence.kv_len - sequence.append_len; at < sequence.kv_len; ++at)
        write_token(device, layer, cache, {pages[at / page_size], at % page_size},
                    fresh.row(token++));
      pages += problem.table_width;
    }
  }
}

/// A kernel that sets every bit means the features of the first release, and claims no later one.
Features declared_features(const attnlab_kernel& kernel) {
  const bool sets_all = (kernel.features & INT32_MAX) == INT32_MAX;
  const Features terms =
      kernel.features & (sets_all ? original_features : original_features | later_terms);
  // A format of a later release is passed over.
  Features formats = 0;
  for (const std::string& name :
       split(kernel.kv_formats != nullptr ? kernel.kv_formats : "", ',')) {
    if (std::ranges::count(feature_names(format_features), name) > 0)
      formats |= parse_features(name);
  }
  return terms | formats;
}

class ModulePlan final : public Plan {
 public:
  ModulePlan(const attnlab_kernel& kernel, Device& device, const Problem& problem)
      : kernel_(kernel),
        device_(device),
        problem_(problem),
        tuning_(problem.options.tuning.empty() ? "" : to_text(problem.options.tuning)),
        kv_format_(to_text(problem.layer.kv_dtype)),
        abi_problem_(abi_problem(problem, tuning_, kv_format_)) {
    if (kernel_.plan != nullptr) call_module(kernel_.plan, &abi_problem_, &plan_);
  }

  ModulePlan(const ModulePlan&) = delete;
  ModulePlan& operator=(const ModulePlan&) = delete;

  ~ModulePlan() override {
    if (kernel_.release != nullptr) kernel_.release(&plan_);
  }

  int64_t workspace_bytes() const override { return static_cast<int64_t>(plan_.workspace_bytes); }
  std::string variant() const override { return text_in(plan_.variant); }

  void append(const Buffers& buffers) override {
    if (kernel_.append == nullptr) return append_by_copies(device_, problem_, buffers);
    call_module(kernel_.append, &abi_problem_, &plan_, &buffers);
  }

  void prepare(const Buffers& buffers) override {
    if (kernel_.prepare != nullptr) call_module(kernel_.prepare, &abi_problem_, &plan_, &buffers);
  }

  void attend(const Buffers& buffers) override {
    call_module(kernel_.attend, &abi_problem_, &plan_, &buffers);
  }

 private:
  attnlab_kernel kernel_;
  Device& device_;
  const Problem& problem_;
  std::string tuning_, kv_format_;
  attnlab_problem abi_problem_;
  attnlab_plan plan_{.size = sizeof(attnlab_plan)};
};

class ModuleKernel final : public Kernel {
 public:
  ModuleKernel(const attnlab_kernel& kernel, Device& device, Origin origin)
      : Kernel(describe_kernel(kernel, origin), device), kernel_(kernel) {}

  void merge(const Merge& merge) const override {
    if (kernel_.merge == nullptr) throw Unsupported("{} has no merge", kernel_.name);
    const attnlab_merge abi_merge{.size = sizeof(attnlab_merge),
                                  .dtype = to_abi(merge.dtype),
                                  .v_dim = static_cast<int32_t>(merge.v_dim),
                                  .parts = merge.parts,
                                  .rows = merge.rows,
                                  .part_out = merge.part_out,
                                  .part_lse = merge.part_lse,
                                  .out = merge.out,
                                  .lse = merge.lse,
                                  .stream = device().stream()};
    call_module(kernel_.merge, &abi_merge);
  }

 private:
  std::unique_ptr<Plan> make_plan(const Problem& problem) const override {
    return std::make_unique<ModulePlan>(kernel_, device(), problem);
  }

  attnlab_kernel kernel_;
};

}  // namespace

KernelInfo describe_kernel(const attnlab_kernel& kernel, Origin origin) {
  KernelInfo info{.name = kernel.name,
                  .summary = kernel.summary != nullptr ? kernel.summary : "",
                  .features = declared_features(kernel),
                  .has_append = kernel.append != nullptr,
                  .has_merge = kernel.merge != nullptr,
                  .origin = origin};
  // attnlab links its own CUDA kernels once for each of these.
  if (origin == Origin::attnlab) info.devices = {DeviceKind::gpu, DeviceKind::emulator};
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
    if ((kernel.dtypes & to_abi(dtype)) != 0) info.dtypes.push_back(dtype);
  }
  return info;
}

std::unique_ptr<Kernel> make_module_kernel(const attnlab_kernel& kernel, Device& device,
                                           Origin origin) {
  return std::make_unique<ModuleKernel>(kernel, device, origin);
}

}  // namespace attnlab
