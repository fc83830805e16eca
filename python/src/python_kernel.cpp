#include "python/src/calls.h"

#include <algorithm>
#include <cstring>

#include "core/formats/case_file.h"
#include "kernels/registry.h"
#include "python/src/emulator.h"

namespace attnlab::python {
namespace {

/// The CPU's memory, with the adapter's clock or its emulation's counters.
class AdapterDevice final : public Device {
 public:
  explicit AdapterDevice(nb::object adapter) : adapter_(std::move(adapter)) {
    info_.toolchain = nb::cast<std::string>(adapter_.attr("toolchain"));
    if (!emulation_.is_none()) info_.kind = DeviceKind::emulator;
  }

  const DeviceInfo& info() const override { return info_; }
  int64_t free_bytes() const override { return host_.free_bytes(); }
  void copy(void* to, const void* from, int64_t bytes) override { host_.copy(to, from, bytes); }
  void fill(void* to, std::uint8_t value, int64_t bytes) override { host_.fill(to, value, bytes); }
  void* stream() const override { return nullptr; }
  void synchronize() override {}
  std::optional<Counters> take_counters() override {
    return emulation_.is_none() ? std::nullopt : std::optional(take_counters_of(emulation_));
  }

  double time(const std::function<void()>& work) override {
    adapter_.attr("seconds") = 0.0;
    work();
    return nb::cast<double>(adapter_.attr("seconds"));
  }

  Memory allocate(int64_t bytes) override {
    // A kernel that takes slot -1 for a real one writes just before the cache, and must not hit the
    // heap.
    const int64_t margin = nb::cast<bool>(adapter_.attr("pads_steps")) ? 1 << 20 : 0;
    const std::shared_ptr<std::byte> memory = host_.allocate(margin + bytes);
    allocations_[memory.get() + margin] = memory;
    return {memory.get() + margin, [this](std::byte* begin) { allocations_.erase(begin); }};
  }

  /// Python may hold a view of the cache for longer than the cache lives, as a traceback does.
  std::shared_ptr<std::byte> allocation_of(std::byte* inside) const {
    return std::prev(allocations_.upper_bound(inside))->second;
  }

  void evict_caches() override {
    host_.evict_caches();
    adapter_.attr("evict_caches")();
  }

 private:
  nb::object adapter_;
  nb::object emulation_ = adapter_.attr("emulation");
  Device& host_ = cpu_device();
  DeviceInfo info_ = host_.info();
  std::map<std::byte*, std::shared_ptr<std::byte>> allocations_;
};

Tensor copy_of(const void* from, DType dtype, Shape shape) {
  Tensor tensor(dtype, std::move(shape));
  std::copy_n(static_cast<const std::byte*>(from), tensor.bytes().size(), tensor.bytes().data());
  return tensor;
}

/// One of a step's caches, and the slots of the keys that its queries list in it.
struct PagedArrays {
  const CacheArrays& arrays;
  const int32_t* page_table;
  int64_t table_width;
  const int32_t* slots;
  Extent lists;
};

/// The fields of attnlab._pages.Pages.
nb::dict page_fields(const AdapterDevice& device, const Problem& problem,
                     const PagedArrays& cache) {
  const Layer& layer = problem.layer;
  const int64_t batch = std::ssize(problem.sequences);
  const int64_t pages =
      1 + std::ranges::max(std::span(cache.page_table, batch * cache.table_width));
  auto* const begin = static_cast<std::byte*>(cache.arrays.k);
  int64_t bytes = 0;
  // Strides come in elements, and the step between a row's own is 1 unless it is given.
  const auto view = [&](const void* base, DType dtype, const Strides& strides, int64_t width,
                        int64_t step = 1) {
    const Shape shape{pages, problem.pages.page_size, layer.kv_heads, width};
    const Shape steps{strides.page, strides.token, strides.head, step};
    const int64_t offset = (static_cast<const std::byte*>(base) - begin) / size_of(dtype);
    int64_t last = offset;
    for (size_t axis = 0; axis < shape.size(); ++axis) last += (shape[axis] - 1) * steps[axis];
    bytes = std::max(bytes, (last + 1) * size_of(dtype));
    return nb::make_tuple(shape, steps, offset);
  };
  nb::dict fields;
  nb::dict scales;
  const DType element = layer.kv_dtype.dtype;
  for (const Side side : {Side::k, Side::v}) {
    const bool is_k = side == Side::k;
    const RowCodec codec = layer.codec(side);
    fields[is_k ? "k_view" : "v_view"] =
        view(is_k ? cache.arrays.k : cache.arrays.v, element, problem.pages.strides(side),
             layer.kv_dtype.grouping ? codec.main_elements() : layer.dim(side));
    const auto add_scales = [&](const char* name, const void* base) {
      if (base == nullptr) return;
      const RowShape& shape = codec.shape();
      const int64_t size = size_of(shape.scale_dtype);
      const auto [page, token, head] = problem.pages.scale_strides(side);
      scales[name] =
          nb::make_tuple(std::string(name_of(shape.scale_dtype)),
                         view(base, shape.scale_dtype, {page / size, token / size, head / size},
                              shape.groups, shape.scales.step / size));
    };
    add_scales(is_k ? "k_scales" : "v_scales",
               is_k ? cache.arrays.k_scales : cache.arrays.v_scales);
    add_scales(is_k ? "k_biases" : "v_biases",
               is_k ? cache.arrays.k_biases : cache.arrays.v_biases);
  }
  fields["scale_views"] = scales;
  fields["memory"] = nb::make_tuple(share_bytes(device.allocation_of(begin), begin, bytes),
                                    std::string(name_of(element)), Shape{bytes / size_of(element)});
  fields["page_table"] = to_raw(copy_of(cache.page_table, DType::i32, {batch, cache.table_width}));
  if (cache.slots != nullptr) {
    fields["index_slots"] = to_raw(copy_of(
        cache.slots, DType::i32, {problem.query_tokens(), cache.lists.heads, cache.lists.width}));
  }
  fields["spec"] = spec_fields(layer);
  return fields;
}

/// The fields of attnlab._pages.StepBuffers.
nb::dict step_fields(const AdapterDevice& device, const Problem& problem, const Buffers& buffers) {
  const Layer& layer = problem.layer;
  nb::dict fields = page_fields(device, problem,
                                {buffers.cache, buffers.page_table, problem.table_width,
                                 buffers.index_slots, problem.extents.indices});
  std::vector<Shape> requests;
  for (const Sequence& each : problem.sequences)
    requests.push_back({each.q_len, each.q_offset, each.kv_len, each.append_len});
  fields["requests"] = requests;
  if (buffers.extra.k != nullptr) {
    const nb::dict extra =
        page_fields(device, problem,
                    {buffers.extra, buffers.extra_page_table, problem.extra_table_width,
                     buffers.extra_slots, problem.extents.extra_indices});
    for (size_t i = 0; i < requests.size(); ++i)
      requests[i][2] = problem.extra_lens[i], requests[i][3] = 0;
    extra["requests"] = requests;
    fields["extra"] = extra;
  }
  fields["q"] = to_raw(
      copy_of(buffers.q, layer.dtype, {problem.query_tokens(), layer.q_heads, layer.head_dim}));
  const auto fresh = [&](const void* from, int64_t dim) {
    return to_raw(copy_of(from, layer.dtype, {problem.appended_tokens(), layer.kv_heads, dim}));
  };
  fields["k"] = fresh(buffers.k_new, layer.head_dim);
  fields["v"] =
      layer.latent ? nb::cast(layer.v_dim) : nb::object(fresh(buffers.v_new, layer.v_dim));
  for (const QueryTerm& row : query_terms()) {
    const auto [heads, width] = problem.extents.*row.extent;
    if (heads == 0) continue;
    const int64_t rows =
        row.form == TermForm::ranges ? std::ssize(requests) : problem.query_tokens();
    fields["spec"][row.term.name.c_str()] = to_raw(
        as_users_have_it(row, copy_of(row.buffer.get(buffers), row.dtype, {rows, heads, width})));
  }
  return fields;
}

class PythonPlan final : public Plan {
 public:
  PythonPlan(nb::object adapter, const AdapterDevice& device, const Problem& problem,
             const Kernel& fallback)
      : adapter_(std::move(adapter)), device_(device), problem_(problem), untuned_(problem) {
    untuned_.options.tuning.clear();
    fallback_ = fallback.plan(untuned_);
  }

  int64_t workspace_bytes() const override { return fallback_->workspace_bytes(); }
  std::string variant() const override { return "python"; }

  void append(const Buffers& buffers) override {
    if (!nb::cast<bool>(adapter_.attr("has_append"))) return fallback_->append(buffers);
    if (!append_)
      append_ = value_of(adapter_.attr("prepare_append")(step_fields(device_, problem_, buffers),
                                                         problem_.options.tuning));
    value_of(append_());
  }

  void attend(const Buffers& buffers) override {
    if (!nb::cast<bool>(adapter_.attr("has_attend"))) return fallback_->attend(buffers);
    if (!attend_)
      attend_ = value_of(adapter_.attr("prepare_attend")(step_fields(device_, problem_, buffers),
                                                         problem_.options.tuning));
    const Output output = to_output(value_of(attend_()));
    std::ranges::copy(output.out.as(problem_.layer.dtype).bytes(),
                      static_cast<std::byte*>(buffers.out));
    std::ranges::copy(output.lse.as(DType::f32).bytes(), reinterpret_cast<std::byte*>(buffers.lse));
  }

 private:
  nb::object adapter_, append_, attend_;
  const AdapterDevice& device_;
  const Problem& problem_;
  Problem untuned_;  ///< the tuning is the function's
  std::unique_ptr<Plan> fallback_;
};

class PythonKernel final : public Kernel {
 public:
  PythonKernel(KernelInfo info, std::unique_ptr<AdapterDevice> device, nb::object adapter)
      : Kernel(std::move(info), *device),
        own_device_(std::move(device)),
        adapter_(std::move(adapter)) {}

  void merge(const Merge& /*merge*/) const override {
    throw Unsupported("{} has no merge", info().name);
  }

 private:
  std::unique_ptr<Plan> make_plan(const Problem& problem) const override {
    return std::make_unique<PythonPlan>(adapter_, *own_device_, problem, *fallback_);
  }

  std::unique_ptr<AdapterDevice> own_device_;
  nb::object adapter_;
  std::unique_ptr<Kernel> fallback_ = std::move(make_kernels(DeviceKind::cpu).front());
};

}  // namespace

std::unique_ptr<Kernel> make_python_kernel(const nb::object& adapter, Features features) {
  const KernelInfo info{.name = nb::cast<std::string>(adapter.attr("name")),
                        .dtypes = {DType::f32, DType::f16, DType::bf16},
                        .features = features | ATTNLAB_LSE,
                        .has_append = nb::cast<bool>(adapter.attr("has_append")),
                        .has_merge = false,
                        .lse_is_optional = true,
                        .origin = Origin::user};
  return std::make_unique<PythonKernel>(info, std::make_unique<AdapterDevice>(adapter), adapter);
}

}  // namespace attnlab::python
