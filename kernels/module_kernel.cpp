#include "kernels/module.h"

#include "core/run/plugin_spec.h"
#include "core/support/error.h"

namespace attnlab {
namespace {

attnlab_problem abi_problem(const Problem& problem, const std::string& tuning) {
  const Layer& layer = problem.layer;
  const Extent &mask = problem.extents.mask, &bias = problem.extents.bias;
  attnlab_problem abi{.size = sizeof(attnlab_problem),
                      .features = problem.features(),
                      .dtype = to_abi(layer.dtype),
                      .kv_dtype = to_abi(layer.kv_dtype),
                      .q_heads = static_cast<int32_t>(layer.q_heads),
                      .kv_heads = static_cast<int32_t>(layer.kv_heads),
                      .head_dim = static_cast<int32_t>(layer.head_dim),
                      .v_dim = static_cast<int32_t>(layer.v_dim),
                      .scale = static_cast<float>(layer.scale()),
                      .page_size = problem.pages.page_size,
                      .k_strides = problem.pages.k,
                      .v_strides = problem.pages.v,
                      .k_scale = static_cast<float>(layer.k_scale),
                      .v_scale = static_cast<float>(layer.v_scale),
                      .batch = std::ssize(problem.sequences),
                      .sequences = problem.sequences.data(),
                      .table_width = problem.table_width,
                      .mask_heads = mask.heads,
                      .bias_heads = bias.heads,
                      .mask_width = std::max(mask.width, bias.width),
                      .threads = problem.options.threads,
                      .tuning = tuning.c_str()};
  write_spec(layer.spec, abi);
  return abi;
}

/// Fills the cache for a kernel that has no append.
void append_by_copies(Device& device, const Problem& problem, const Buffers& buffers) {
  const Layer& layer = problem.layer;
  const int64_t element = size_of(layer.dtype);
  const int64_t page_size = problem.pages.page_size;
  std::vector<int32_t> table(problem.sequences.size() * problem.table_width);
  device.copy(table.data(), buffers.page_table, std::ssize(table) * sizeof(int32_t));

  const auto copy_side = [&](void* cache, const Strides& strides, const void* fresh, int64_t dim) {
    const auto* from = static_cast<const std::byte*>(fresh);
    const int32_t* pages = table.data();
    for (const Sequence& sequence : problem.sequences) {
      for (int64_t at = sequence.kv_len - sequence.append_len; at < sequence.kv_len; ++at) {
        const int64_t token = pages[at / page_size] * strides.page + at % page_size * strides.token;
        for (int64_t head = 0; head < layer.kv_heads; ++head, from += dim * element) {
          device.copy(static_cast<std::byte*>(cache) + (token + head * strides.head) * element,
                      from, dim * element);
        }
      }
      pages += problem.table_width;
    }
  };
  copy_side(buffers.k_cache, problem.pages.k, buffers.k_new, layer.head_dim);
  copy_side(buffers.v_cache, problem.pages.v, buffers.v_new, layer.v_dim);
}

class ModulePlan final : public Plan {
 public:
  ModulePlan(const attnlab_kernel& kernel, Device& device, const Problem& problem)
      : kernel_(kernel),
        device_(device),
        problem_(problem),
        tuning_(problem.options.tuning.empty() ? "" : to_text(problem.options.tuning)),
        abi_problem_(abi_problem(problem, tuning_)) {
    if (kernel_.append == nullptr && problem.layer.converts_kv()) {
      throw Unsupported("{} needs an append of its own to convert keys", kernel_.name);
    }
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
  std::string tuning_;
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
                  .features = kernel.features & known_features(),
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
