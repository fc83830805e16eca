#include "python/src/calls.h"

#include <algorithm>
#include <cstring>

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

/// The fields of attnlab._pages.StepBuffers.
nb::dict step_fields(const AdapterDevice& device, const Problem& problem, const Buffers& buffers) {
  const Layer& layer = problem.layer;
  const int64_t element = size_of(layer.dtype);
  const int64_t batch = std::ssize(problem.sequences);
  const int64_t pages =
      1 + std::ranges::max(std::span(buffers.page_table, batch * problem.table_width));
  auto* const begin = static_cast<std::byte*>(buffers.k_cache);
  int64_t elements = 0;
  const auto view = [&](const void* base, const Strides& strides, int64_t dim) {
    const int64_t offset = (static_cast<const std::byte*>(base) - begin) / element;
    elements = std::max(elements, offset + (pages - 1) * strides.page +
                                      (problem.pages.page_size - 1) * strides.token +
                                      (layer.kv_heads - 1) * strides.head + dim);
    return nb::make_tuple(Shape{pages, problem.pages.page_size, layer.kv_heads, dim},
                          Shape{strides.page, strides.token, strides.head, 1}, offset);
  };
  std::vector<Shape> requests;
  for (const Sequence& each : problem.sequences)
    requests.push_back({each.q_len, each.q_offset, each.kv_len, each.append_len});

  nb::dict fields;
  fields["k_view"] = view(buffers.k_cache, problem.pages.k, layer.head_dim);
  fields["v_view"] = view(buffers.v_cache, problem.pages.v, layer.v_dim);
  fields["memory"] =
      nb::make_tuple(share_bytes(device.allocation_of(begin), begin, elements * element),
                     std::string(name_of(layer.dtype)), Shape{elements});
  fields["page_table"] =
      to_raw(copy_of(buffers.page_table, DType::i32, {batch, problem.table_width}));
  fields["requests"] = requests;
  fields["q"] = to_raw(
      copy_of(buffers.q, layer.dtype, {problem.query_tokens(), layer.q_heads, layer.head_dim}));
  fields["k"] = to_raw(copy_of(buffers.k_new, layer.dtype,
                               {problem.appended_tokens(), layer.kv_heads, layer.head_dim}));
  fields["v"] = to_raw(copy_of(buffers.v_new, layer.dtype,
                               {problem.appended_tokens(), layer.kv_heads, layer.v_dim}));
  fields["spec"] = spec_fields(layer);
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
