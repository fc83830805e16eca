#include "kernels/registry.h"

#include <algorithm>
#include <numeric>

#include "core/support/error.h"
#include "reference/expected.h"

namespace attnlab {
namespace {

/// K or V of one sequence in the cache.
struct CachedVectors {
  std::byte* base;
  Strides strides;
  double scale;
  const Problem& problem;
  const std::int32_t* pages;

  std::byte* at(int64_t position, int64_t head) const {
    const auto [page, token] = std::div(position, problem.pages.page_size);
    const int64_t element =
        pages[page] * strides.page + token * strides.token + head * strides.head;
    return base + element * size_of(problem.layer.kv_dtype);
  }

  void operator()(int64_t position, int64_t head, std::span<double> vector) const {
    widen(problem.layer.kv_dtype, at(position, head), vector);
    for (double& value : vector) value *= scale;
  }
};

class ReferencePlan final : public Plan {
 public:
  explicit ReferencePlan(const Problem& problem) : problem_(problem), layer_(problem.layer) {}

  int64_t workspace_bytes() const override { return 0; }
  std::string variant() const override { return "float64"; }

  void append(const Buffers& buffers) override {
    for (size_t index = 0; index < problem_.sequences.size(); ++index) {
      const Sequence& sequence = problem_.sequences[index];
      append_side(sequence, buffers.k_new, layer_.head_dim, keys(buffers, index));
      append_side(sequence, buffers.v_new, layer_.v_dim, values(buffers, index));
    }
  }

  void attend(const Buffers& buffers) override {
    for (size_t index = 0; index < problem_.sequences.size(); ++index) {
      const Sequence& sequence = problem_.sequences[index];
      std::vector<int64_t> positions(sequence.q_len);
      std::iota(positions.begin(), positions.end(), sequence.q_offset);
      const Expected result = expect(layer_, data(buffers, index), positions, Tolerance::none);
      const int64_t row = sequence.q_begin * layer_.q_heads;
      narrow(layer_.dtype, result.out,
             static_cast<std::byte*>(buffers.out) + offset(row, layer_.v_dim));
      narrow(DType::f32, result.lse, buffers.lse + row);
    }
  }

 private:
  /// Of a row in a dense tensor of the layer's dtype, in bytes.
  int64_t offset(int64_t row, int64_t dim) const { return row * dim * size_of(layer_.dtype); }

  CachedVectors keys(const Buffers& buffers, size_t index) const {
    return {static_cast<std::byte*>(buffers.k_cache), problem_.pages.k, layer_.k_scale, problem_,
            buffers.page_table + index * problem_.table_width};
  }

  CachedVectors values(const Buffers& buffers, size_t index) const {
    return {static_cast<std::byte*>(buffers.v_cache), problem_.pages.v, layer_.v_scale, problem_,
            buffers.page_table + index * problem_.table_width};
  }

  void append_side(const Sequence& sequence, const void* fresh, int64_t dim,
                   const CachedVectors& cache) const {
    std::vector<double> vector(dim);
    for (int64_t i = 0; i < sequence.append_len; ++i) {
      for (int64_t head = 0; head < layer_.kv_heads; ++head) {
        const int64_t row = (sequence.append_begin + i) * layer_.kv_heads + head;
        widen(layer_.dtype, static_cast<const std::byte*>(fresh) + offset(row, dim), vector);
        for (double& value : vector) value /= cache.scale;
        narrow(layer_.kv_dtype, vector, cache.at(sequence.kv_len - sequence.append_len + i, head));
      }
    }
  }

  SequenceData data(const Buffers& buffers, size_t index) const {
    const Sequence& sequence = problem_.sequences[index];
    const int64_t to_token = sequence.q_begin - sequence.q_offset;
    return {
        .kv_len = sequence.kv_len,
        .query =
            [&buffers, to_token, this](int64_t position, int64_t head, std::span<double> vector) {
              const int64_t row = (position + to_token) * layer_.q_heads + head;
              widen(layer_.dtype,
                    static_cast<const std::byte*>(buffers.q) + offset(row, layer_.head_dim),
                    vector);
            },
        .key = keys(buffers, index),
        .value = values(buffers, index),
        .bias =
            [&buffers, to_token, this](int64_t position, int64_t head, int64_t key) {
              const auto row = [&](const auto* tensor, Extent extent) {
                return reinterpret_cast<const std::byte*>(tensor + (position + to_token) *
                                                                       extent.heads * extent.width);
              };
              const QueryExtents& extents = problem_.extents;
              return combined_bias(extents, row(buffers.mask, extents.mask),
                                   row(buffers.bias, extents.bias), head, key);
            }};
  }

  const Problem& problem_;
  const Layer& layer_;
};

class ReferenceKernel final : public Kernel {
 public:
  ReferenceKernel()
      : Kernel({.name = "reference",
                .summary = "the float64 oracle",
                .dtypes = {DType::f32, DType::f16, DType::bf16},
                .features = original_features},
               cpu_device()) {}

  void merge(const Merge& merge) const override {
    Tensor part_out(merge.dtype, {merge.parts, merge.rows, merge.v_dim});
    Tensor part_lse(DType::f32, {merge.parts, merge.rows});
    device().copy(part_out.row(0), merge.part_out, std::ssize(part_out.bytes()));
    device().copy(part_lse.row(0), merge.part_lse, std::ssize(part_lse.bytes()));
    const Expected result = expect_merge(part_out, part_lse);
    narrow(merge.dtype, result.out, merge.out);
    narrow(DType::f32, result.lse, merge.lse);
  }

 private:
  std::unique_ptr<Plan> make_plan(const Problem& problem) const override {
    if (!problem.options.tuning.empty()) throw BadInput("reference has no tuning options");
    return std::make_unique<ReferencePlan>(problem);
  }
};

}  // namespace

std::unique_ptr<Kernel> make_reference_kernel() { return std::make_unique<ReferenceKernel>(); }

}  // namespace attnlab
