// Finishes rows: joins the parts of split tasks, adds the sink logit and divides by the sum.
#pragma once

#include "kernels/cpu/simd/convert.h"
#include "kernels/cpu/simd/scores.h"

HWY_BEFORE_NAMESPACE();
namespace attnlab::cpu::HWY_NAMESPACE {

struct Normalizer {
  float factor;  ///< for the row's weighted sum of values
  float lse;
};

/// `max` is a score with its scale applied, and `sum` adds up exp(score - max). Without a sink
/// logit, pass `hidden`.
inline Normalizer normalize(double max, float sum, float sink_logit) {
  if (sum == 0) return {0, sink_logit};
  if (sink_logit == hidden) return {1 / sum, static_cast<float>(max + std::log(sum))};
  const bool sink_leads = sink_logit > max;
  const double ratio = std::exp(-std::abs(sink_logit - max));
  const auto denominator = static_cast<float>(sink_leads ? sum * ratio + 1 : sum + ratio);
  return {static_cast<float>((sink_leads ? ratio : 1) / denominator),
          static_cast<float>((sink_leads ? sink_logit : max) + std::log(denominator))};
}

class RowWriter {
 public:
  explicit RowWriter(const Operands& operands)
      : operands_(operands),
        unit_(score_unit(operands)),
        value_unit_(
            loaded_unit(operands.problem.layer, operands.problem.layer.tensor_scale(Side::v))),
        row_bytes_(operands.problem.layer.v_dim * size_of(operands.problem.layer.dtype)) {}

  /// `values` [rows, widths.v] are the weighted sums over the task's keys of up to `lanes` rows.
  /// They may be overwritten.
  void write(const Task& task, Span rows, float* values) const {
    const Scratch& scratch = operands_.scratch;
    const int64_t width = operands_.widths.v;
    if (task.partial) {
      for (int64_t row = rows.begin; row < rows.end; ++row)
        operands_.partials.totals[*task.partial + row] = {scratch.max[row], scratch.sum[row]};
      std::copy_n(values, rows.size() * width, partial_output(*task.partial + rows.begin));
      return;
    }
    // In a loop of their own, the rows' long chains of exp, log and division overlap.
    float factors[lanes];
    for (int64_t row = rows.begin; row < rows.end; ++row)
      factors[row - rows.begin] = write_lse(scratch.ids[row], {scratch.max[row], scratch.sum[row]});
    for (int64_t i = 0; i < rows.size(); ++i)
      write_out(scratch.ids[rows.begin + i], factors[i], values + i * width);
  }

  void join(const Split& split) const {
    const int64_t rows = split.whole.row_count();
    float* const values = operands_.scratch.outputs;
    list_rows(operands_.problem, split.whole, operands_.scratch.ids);
    for (int64_t row = split.rows.begin; row < split.rows.end; ++row) {
      const Span partials{split.first_partial + row, split.first_partial + split.parts * rows};
      float max = hidden;
      for (int64_t partial = partials.begin; partial < partials.end; partial += rows) {
        max = std::max(max, operands_.partials.totals[partial].max);
      }
      double sum = 0;
      std::fill_n(values, operands_.widths.v, 0.0F);
      for (int64_t partial = partials.begin; partial < partials.end; partial += rows) {
        const RowTotal part = operands_.partials.totals[partial];
        const auto weight = static_cast<float>(std::exp((double{part.max} - max) * unit_));
        sum += double{weight} * part.sum;
        add_scaled(partial_output(partial), weight, values);
      }
      const RowId& id = operands_.scratch.ids[row];
      write_out(id, write_lse(id, {max, static_cast<float>(sum)}), values);
    }
  }

 private:
  float* partial_output(int64_t partial) const {
    return operands_.partials.outputs + partial * operands_.widths.v;
  }

  void add_scaled(const float* values, float weight, float* sums) const {
    for (int64_t dim = 0; dim < operands_.widths.v; dim += lanes) {
      store(hn::MulAdd(load(values + dim), splat(weight), load(sums + dim)), sums + dim);
    }
  }

  /// Returns the factor for the row's values.
  HWY_INLINE float write_lse(const RowId& id, RowTotal total) const {
    const float sink_logit = operands_.problem.layer.sink_logits.empty()
                                 ? hidden
                                 : operands_.buffers.sink_logits[id.head];
    const Normalizer normalizer = normalize(total.max * unit_, total.sum, sink_logit);
    operands_.buffers.lse[id.index] = normalizer.lse;
    return static_cast<float>(normalizer.factor * value_unit_);
  }

  HWY_INLINE void write_out(const RowId& id, float factor, float* values) const {
    const Layer& layer = operands_.problem.layer;
    const int64_t dims = layer.v_dim;
    for (int64_t dim = 0; dim < dims; dim += lanes) {
      // Adding 0 turns -0 into 0: its sign depends on whether the task visited hidden keys.
      store(hn::MulAdd(load(values + dim), splat(factor), splat(0)), values + dim);
    }
    store_row(layer.dtype, values, dims,
              static_cast<std::byte*>(operands_.buffers.out) + id.index * row_bytes_);
  }

  const Operands& operands_;
  double unit_;
  double value_unit_;
  int64_t row_bytes_;
};

}  // namespace attnlab::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
