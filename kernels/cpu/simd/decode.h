// Attention for a few rows to a KV head, which memory bounds.
//
// Work split: a task is a run of keys for as many KV heads as fill a memory page, so that it reads
//   long runs in every layout. The rows of all those heads share one softmax.
// Bytes: K and V go from the pages straight into registers, once for every four rows of a head.
//   Q·K prefetches the tile's V, and P·V the next tile's K, so that memory is never idle for long.
// Loses: when dims are no multiple of dim_step, to a padded copy of each row; from about seven rows
//   to a head, to arithmetic; and on short runs, to the wait for the first tile.
#pragma once

#include "kernels/cpu/simd/walk.h"

HWY_BEFORE_NAMESPACE();
namespace attnlab::cpu::HWY_NAMESPACE {

template <class Element, class Products>
class Decode {
 public:
  Decode(const Job& job, const Task& task)
      : job_(job), task_(task), walk_(job, task, lanes), k_words_(job.widths.k / per_word) {}

  void run() {
    read_queries<Products>(job_, {0, task_.row_count()}, queries(0));
    std::fill_n(job_.scratch.outputs, task_.row_count() * job_.widths.v, 0.0F);
    walk_.visit_tiles(tile_keys, *this);
    const RowWriter writer(job_);
    for (int64_t row = 0; row < task_.row_count(); ++row) {
      writer.write(task_, row, walk_.softmax.total(row), outputs(row));
    }
  }

  void attend_tile(Span tile) {
    const Scores scores{job_.scratch.scores, round_out(tile, key_step), {0, walk_.softmax.rows()}};
    const int64_t keys = scores.keys.size();
    const int64_t passes =
        task_.rows.size() / 4 + task_.rows.size() % 4 / 2 + task_.rows.size() % 2;

    for (int64_t head = task_.heads.begin; head < task_.heads.end; ++head) {
      Prefetcher<Element> ahead = walk_.v.prefetcher(Turn::current, head, passes * k_steps(keys));
      multiply_head<Tensor::k>(head, walk_.k.current(head), scores, ahead);
    }
    walk_.softmax.template weigh<Products>(scores);
    for (int64_t head = task_.heads.begin; head < task_.heads.end; ++head) {
      Prefetcher<Element> ahead = walk_.k.prefetcher(Turn::next, head, passes * v_steps(keys));
      multiply_head<Tensor::v>(head, walk_.v.current(head), scores, ahead);
    }
  }

 private:
  static constexpr int64_t per_word = Products::per_word;
  static constexpr int64_t tile_keys = 32;

  /// The prefetcher's steps in one call of score() and of accumulate().
  static int64_t k_steps(int64_t keys) { return keys / 4; }
  int64_t v_steps(int64_t keys) const { return keys / key_step * job_.widths.v / (2 * lanes); }

  float* queries(int64_t row) const { return job_.scratch.queries + row * k_words_; }
  float* outputs(int64_t row) const { return job_.scratch.outputs + row * job_.widths.v; }

  /// Passes over a head's tile for four of its rows at a time, then for two, then for one.
  template <Tensor tensor>
  void multiply_head(int64_t head, const Rows<Element>& tile, const Scores& scores,
                     Prefetcher<Element>& ahead) const {
    int64_t row = (head - task_.heads.begin) * task_.rows.size();
    const int64_t end = row + task_.rows.size();
    for (; row + 4 <= end; row += 4) pass<tensor, 4>(tile, row, scores, ahead);
    for (; row + 2 <= end; row += 2) pass<tensor, 2>(tile, row, scores, ahead);
    for (; row < end; ++row) pass<tensor, 1>(tile, row, scores, ahead);
  }

  /// Works on copies, which the compiler can keep in registers.
  template <Tensor tensor, int64_t rows>
  HWY_NOINLINE void pass(const Rows<Element>& tile, int64_t first_row, const Scores& scores,
                         Prefetcher<Element>& shared_ahead) const {
    Prefetcher<Element> ahead = shared_ahead;
    if constexpr (tensor == Tensor::k) {
      score<rows>(tile, first_row, scores.column(first_row), ahead);
    } else {
      accumulate<rows>(tile, first_row, scores.column(first_row), ahead);
    }
    shared_ahead = ahead;
  }

  /// scores[key][row] = q[first_row + row] · k[key]
  template <int64_t rows>
  HWY_INLINE void score(const Rows<Element> k, int64_t first_row, const Column scores,
                        Prefetcher<Element>& ahead) const {
    constexpr int64_t keys_at_once = 4 * rows < registers ? 4 : 2;
    const float* const q = queries(first_row);
    const int64_t words = k_words_;
    for (int64_t first = 0; first < k.count; first += keys_at_once) {
      if (first % 4 == 0) ahead.step();
      float dots[keys_at_once * rows] = {};
      for (int64_t word = 0; word < words; word += dot_run * lanes) {
        add_dots<keys_at_once, rows>({k.base, k.offsets + first}, q, words,
                                     {word, std::min(word + dot_run * lanes, words)}, dots);
      }
      HWY_UNROLL(4)
      for (int64_t key = 0; key < keys_at_once; ++key) {
        std::memcpy(scores[first + key], dots + key * rows, rows * sizeof(float));
      }
    }
  }

  /// dots [keys, rows] += k · q [rows, q_stride], over some of their words.
  template <int64_t keys, int64_t rows>
  static HWY_INLINE void add_dots(const Rows<Element> k, const float* q, int64_t q_stride,
                                  Span words, float* dots) {
    Vector sums[keys * rows];
    HWY_UNROLL(16)
    for (Vector& sum : sums) sum = splat(0);
    constexpr int64_t along = Products::along_vectors;
    for (int64_t word = words.begin; word < words.end; word += along * lanes) {
      HWY_UNROLL(4)
      for (int64_t key = 0; key < keys; ++key) {
        Vector k_words[along];
        Products::load_along(k[key] + word * per_word, k_words);
        HWY_UNROLL(8)
        for (int64_t i = 0; i < along * rows; ++i) {
          const int64_t row = i % rows;
          Vector& sum = sums[key * rows + row];
          sum = Products::multiply_add(load(q + row * q_stride + word + i / rows * lanes),
                                       k_words[i / rows], sum);
        }
      }
    }
    HWY_UNROLL(4)
    for (int64_t i = 0; i < keys * rows; i += 4) sum_four(sums + i, dots + i);
  }

  /// output[first_row + row] = output * decay + Σ weights[word][row] * v[word]
  template <int64_t rows>
  HWY_INLINE void accumulate(const Rows<Element> v, int64_t first_row, const Column weights,
                             Prefetcher<Element>& ahead) const {
    const int64_t width = job_.widths.v;
    const float* const decays = job_.scratch.decay + first_row;
    float* const out = outputs(first_row);
    for (int64_t dim = 0; dim < width; dim += 2 * lanes) {
      Vector sums[2 * rows];
      HWY_UNROLL(8)
      for (Vector& sum : sums) sum = splat(0);
      // Keys are unrolled in groups, and the groups come in the order 0, 1, 3, 2. A load that moved
      // by
      // a constant stride would be up to a third slower, presumably because the processor's own
      // prefetcher follows it out of the tile.
      for (int64_t turn = 0; turn < tile_keys / key_step; ++turn) {
        const int64_t first_key = (turn ^ (turn >> 1)) * key_step;
        if (first_key >= v.count) continue;
        const int64_t first = first_key / per_word;
        ahead.step();
        HWY_UNROLL(8)
        for (int64_t i = 0; i < key_step / per_word; ++i) {
          const VectorPair values = load_across<Products>(v, first + i, dim);
          HWY_UNROLL(4)
          for (int64_t row = 0; row < rows; ++row) {
            const Vector weight = splat(weights[first + i][row]);
            sums[2 * row] = Products::multiply_add(weight, values.low, sums[2 * row]);
            sums[2 * row + 1] = Products::multiply_add(weight, values.high, sums[2 * row + 1]);
          }
        }
      }
      HWY_UNROLL(4)
      for (int64_t row = 0; row < rows; ++row) {
        const Vector decay = splat(decays[row]);
        float* const at = out + row * width + dim;
        store(hn::MulAdd(load(at), decay, sums[2 * row]), at);
        store(hn::MulAdd(load(at + lanes), decay, sums[2 * row + 1]), at + lanes);
      }
    }
  }

  const Job& job_;
  const Task& task_;
  Walk<Element> walk_;
  int64_t k_words_;
};

}  // namespace attnlab::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
