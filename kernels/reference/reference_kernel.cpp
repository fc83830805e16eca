#include "kernels/registry.h"

#include <algorithm>
#include <numeric>

#include "core/attention/terms.h"
#include "core/cache/cache_side.h"
#include "core/support/error.h"
#include "reference/expected.h"

namespace attnlab {
namespace {

class ReferencePlan final : public Plan {
 public:
  explicit ReferencePlan(const Problem& problem) : problem_(problem), layer_(problem.layer) {}

  int64_t workspace_bytes() const override { return 0; }
  std::string variant() const override { return "float64"; }

  void append(const Buffers& buffers) override {
    for (size_t index = 0; index < problem_.sequences.size(); ++index) {
      for (const Side side : layer_.stored_sides()) append_side(buffers, index, side);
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

  Slot slot_of(const int32_t* pages, int64_t key) const {
    return {pages[key / problem_.pages.page_size], key % problem_.pages.page_size};
  }

  void append_side(const Buffers& buffers, size_t index, Side side) const {
    const Sequence& sequence = problem_.sequences[index];
    const CacheSide cache(layer_, problem_.pages, buffers.cache, side);
    const auto* fresh =
        static_cast<const std::byte*>(side == Side::k ? buffers.k_new : buffers.v_new);
    for (int64_t i = 0; i < sequence.append_len; ++i) {
      const Slot slot = slot_of(buffers.page_table + index * problem_.table_width,
                                sequence.kv_len - sequence.append_len + i);
      for (int64_t head = 0; head < layer_.kv_heads; ++head) {
        const int64_t row = (sequence.append_begin + i) * layer_.kv_heads + head;
        cache.store(slot, head, fresh + offset(row, layer_.dim(side)));
      }
    }
  }

  SequenceData::Reader reader(const Buffers& buffers, size_t index, Side side) const {
    const CacheSide own(layer_, problem_.pages, buffers.cache, side);
    const CacheSide extra(layer_, problem_.pages, buffers.extra, side);
    const int64_t kv_len = problem_.sequences[index].kv_len;
    return [=, this, &buffers](int64_t key, int64_t head, std::span<double> vector) {
      if (key < kv_len)
        return own.load(slot_of(buffers.page_table + index * problem_.table_width, key), head,
                        vector);
      extra.load(
          slot_of(buffers.extra_page_table + index * problem_.extra_table_width, key - kv_len),
          head, vector);
    };
  }

  SequenceData data(const Buffers& buffers, size_t index) const {
    const Sequence& sequence = problem_.sequences[index];
    const int64_t to_token = sequence.q_begin - sequence.q_offset;
    SequenceData data{
        .kv_len = sequence.kv_len,
        .query =
            [&buffers, to_token, this](int64_t position, int64_t head, std::span<double> vector) {
              const int64_t row = (position + to_token) * layer_.q_heads + head;
              widen(layer_.dtype,
                    static_cast<const std::byte*>(buffers.q) + offset(row, layer_.head_dim),
                    vector);
            },
        .key = reader(buffers, index, Side::k),
        .value = reader(buffers, index, Side::v),
        .extra_len = problem_.extra_lens.empty() ? 0 : problem_.extra_lens[index]};
    const auto rows = [=, this, &buffers](const QueryTerm& term, int64_t position) {
      const auto [heads, width] = problem_.extents.*term.extent;
      const int64_t row =
          term.form == TermForm::ranges ? static_cast<int64_t>(index) : position + to_token;
      return term.buffer.get(buffers) + row * heads * width * size_of(term.dtype);
    };
    add_query_terms(data, layer_.q_heads, problem_.extents,
                    {sequence.q_offset, sequence.q_offset + sequence.q_len}, rows);
    return data;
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
                .features = original_features | later_terms | format_features},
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
