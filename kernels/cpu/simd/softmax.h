// The online softmax of a task's rows, for prefill and decode alike.
#pragma once

#include "core/attention/visible_keys.h"
#include "kernels/cpu/simd/tensors.h"

HWY_BEFORE_NAMESPACE();
namespace attnlab::cpu::HWY_NAMESPACE {

class OnlineSoftmax {
 public:
  /// Rows are padded to whole vectors by repeating the last.
  OnlineSoftmax(const Operands& operands, const Task& task)
      : operands_(operands),
        task_(task),
        state_(operands.scratch),
        rows_(round_up(task.row_count(), lanes)),
        unscaled_(stays_unscaled(operands)),
        log2_unit_(static_cast<float>(score_unit(operands) * std::numbers::log2e)) {
    list_rows(operands.problem, task, state_.ids);
    std::fill(state_.ids + task.row_count(), state_.ids + rows_, state_.ids[task.row_count() - 1]);
    // A finite start spares rows that have seen nothing from computing -inf minus -inf.
    std::fill_n(state_.max, rows_, std::numeric_limits<float>::lowest());
    std::fill_n(state_.sum, rows_, 0.0F);
    if (is_listed(operands.problem)) list_keys();
  }

  int64_t rows() const { return rows_; }

  /// Finds the keys that each row sees in a segment. Returns those that the task must visit.
  Span enter(Segment segment) {
    if (is_listed(operands_.problem)) {
      std::fill_n(state_.visible, rows_,
                  intersect(task_.keys, listed_.at(static_cast<size_t>(segment))));
      return reach({0, rows_});
    }
    for (int64_t row = 0; row < rows_; ++row) {
      const bool same_query = row > 0 && state_.ids[row].token == state_.ids[row - 1].token;
      state_.visible[row] = same_query ? state_.visible[row - 1]
                                       : intersect(task_.keys, keys_of(state_.ids[row], segment));
    }
    return reach({0, rows_});
  }

  /// From the first key that these rows see to the last.
  Span reach(Span rows) const {
    return {state_.visible[rows.begin].begin, state_.visible[rows.end - 1].end};
  }

  /// Replaces dot products [keys, rows] by weights [keys / per_word, rows]. Each row's output so
  /// far must then be multiplied by its entry in Scratch::decay.
  template <class Products>
  HWY_NOINLINE void weigh(const Scores& scores) {
    const Problem& problem = operands_.problem;
    if (!unscaled_) apply_scale_and_softcap(problem.layer, scores);
    if (!problem.layer.alibi_slopes.empty()) apply_alibi(operands_, scores);
    apply_bias_and_mask(operands_, scores);
    if (problem.extents.parents.heads > 0 && !is_listed(problem))
      hide_other_drafts(operands_, problem.sequences[task_.sequence], scores);
    hide_edges(state_.visible, scores);

    const Vector unit = splat(log2_unit_);
    for (int64_t row = scores.rows.begin; row < scores.rows.end; row += lanes) {
      const Column column = scores.column(row);
      const Vector old_max = load(state_.max + row);
      const Vector max = hn::Max(old_max, largest(column));
      const Vector decay = power_of_two((old_max - max) * unit);
      const Vector sum = exponentiate<Products>(column, max, unit);
      store(max, state_.max + row);
      store(decay, state_.decay + row);
      store(hn::MulAdd(load(state_.sum + row), decay, sum), state_.sum + row);
    }
  }

 private:
  /// A draft's parent may come after it, so it gets the keys of all drafts.
  Span keys_of(const RowId& id, Segment segment) const {
    const Problem& problem = operands_.problem;
    const Sequence& sequence = problem.sequences[task_.sequence];
    if (problem.extents.spans.heads > 0)
      return KeyLister(problem, operands_.buffers, task_.sequence, id.token).visible(segment);
    const int64_t last = sequence.q_offset + sequence.q_len - 1;
    return visible_keys(problem.layer.spec, sequence.kv_len,
                        problem.extents.parents.heads > 0 ? last : id.position, segment);
  }

  /// The first segment is then the query's own keys, and the second its extra ones.
  void list_keys() {
    const RowId& id = state_.ids[0];
    const KeyLister lister(operands_.problem, operands_.buffers, task_.sequence, id.token);
    ListedKey* const extra = lister.list_own(id.head, state_.listed);
    const int64_t own = extra - state_.listed;
    listed_ = {{{0, own}, {own, lister.list_extra(id.head, extra) - state_.listed}}};
  }

  static HWY_INLINE Vector largest(const Column& column) {
    Vector max = splat(hidden);
    for (int64_t key = 0; key < column.keys; key += 4) {
      max = hn::Max(max, hn::Max(hn::Max(load(column[key]), load(column[key + 1])),
                                 hn::Max(load(column[key + 2]), load(column[key + 3]))));
    }
    return max;
  }

  /// Returns the sum of the weights, before they are rounded into words.
  template <class Products>
  static HWY_INLINE Vector exponentiate(const Column& column, Vector max, Vector unit) {
    constexpr int64_t per_word = Products::per_word;
    // What one long sum loses beside a large weight could pass the error bound.
    constexpr int64_t run = 16;
    Vector total = splat(0);
    for (int64_t first = 0; first < column.keys;) {
      Vector sum = splat(0);
      for (const int64_t end = std::min(first + run, column.keys); first < end; first += 4) {
        Vector weights[4];
        HWY_UNROLL(4)
        for (int64_t i = 0; i < 4; ++i) {
          weights[i] = Products::weight((load(column[first + i]) - max) * unit);
        }
        sum += (weights[0] + weights[1]) + (weights[2] + weights[3]);
        HWY_UNROLL(4)
        for (int64_t word = 0; word < 4 / per_word; ++word) {
          store(Products::to_words(weights + word * per_word), column[first / per_word + word]);
        }
      }
      total += sum;
    }
    return total;
  }

  const Operands& operands_;
  const Task& task_;
  Scratch state_;
  int64_t rows_;
  bool unscaled_;
  float log2_unit_;
  std::array<Span, segments.size()> listed_;
};

}  // namespace attnlab::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
