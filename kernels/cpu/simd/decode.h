// Attention for a few rows to a KV head, which memory bounds.
//
// Work split: a task is a run of keys for as many KV heads as fill a memory page, so that it reads
//   long runs in every layout. The rows of all those heads share one softmax.
// Bytes: K and V go from the pages straight into registers, once for every four rows of a head.
//   Each load prefetches the same place in the next tile, which keeps memory busy at an even pace.
// Loses: when dims are no multiple of dim_step, to a padded copy of each row; with more than about
//   eight rows to a head, to arithmetic; and on short runs, whose first tile is not prefetched.
#pragma once

#include <bit>

#include "kernels/cpu/simd/walk.h"

HWY_BEFORE_NAMESPACE();
namespace attnlab::cpu::HWY_NAMESPACE {

template <class Element, class Products>
class Decode {
 public:
  Decode(const Job& job, const Task& task)
      : job_(job), task_(task), walk_(job, task, lanes), k_words_(job.widths.k / per_word) {}

  void run() {
    load_queries();
    std::fill_n(job_.scratch.outputs, task_.row_count() * job_.widths.v, 0.0F);
    walk_.visit_tiles(tile_keys, *this);
    const RowWriter<Element> writer(job_);
    for (int64_t row = 0; row < task_.row_count(); ++row) {
      writer.write(task_, row, walk_.softmax.total(row), outputs(row));
    }
  }

  void attend_tile(Span tile) {
    const Scores scores{job_.scratch.scores, round_out(tile, key_step), {0, walk_.softmax.rows()}};
    multiply_heads<Tensor::k>(walk_.k, scores);
    walk_.softmax.template weigh<Products>(scores);
    multiply_heads<Tensor::v>(walk_.v, scores);
  }

 private:
  static constexpr int64_t per_word = Products::per_word;
  static constexpr int64_t tile_keys = 16;
  static constexpr int64_t keys_at_once = registers == 32 ? 4 : 2;

  /// One head's part of a tile of K or V.
  struct HeadTile {
    Rows<Element> now;
    Prefetcher next;
  };

  float* queries(int64_t row) const { return job_.scratch.queries + row * k_words_; }
  float* outputs(int64_t row) const { return job_.scratch.outputs + row * job_.widths.v; }

  void load_queries() {
    QueryReader<Element> reader(job_);
    for (int64_t row = 0; row < task_.row_count(); ++row) {
      const Element* const q = reader.read(row, 1)[0];
      for (int64_t word = 0; word < k_words_; word += lanes) {
        store(Products::load_along(q + word * per_word), queries(row) + word);
      }
    }
  }

  /// Takes each head's rows four at a time, then two, then one.
  template <Tensor tensor>
  void multiply_heads(TileReader<Element>& reader, const Scores& scores) const {
    const int64_t passes = task_.rows.size() / 4 + std::popcount(task_.rows.size() % 4 + 0UL);
    const int64_t steps = passes * (tensor == Tensor::k ? scores.keys.size() / keys_at_once
                                                        : job_.widths.v / (2 * lanes));
    int64_t row = 0;
    for (int64_t head = task_.heads.begin; head < task_.heads.end; ++head) {
      HeadTile tile{reader.current(head), reader.prefetcher(head, steps)};
      const int64_t end = row + task_.rows.size();
      for (; row + 4 <= end; row += 4) multiply_rows<tensor, 4>(tile, row, scores);
      for (; row + 2 <= end; row += 2) multiply_rows<tensor, 2>(tile, row, scores);
      for (; row < end; ++row) multiply_rows<tensor, 1>(tile, row, scores);
    }
  }

  template <Tensor tensor, int64_t rows>
  void multiply_rows(HeadTile& tile, int64_t first_row, const Scores& scores) const {
    float* const column = scores.at(scores.keys.begin, first_row);
    if constexpr (tensor == Tensor::k) {
      score<rows>(tile, first_row, column, scores.rows.size());
    } else {
      accumulate<rows>(tile, first_row, column, scores.rows.size());
    }
  }

  /// scores[key * stride + row] = q[first_row + row] · k[key]
  template <int64_t rows>
  HWY_NOINLINE void score(HeadTile& tile, int64_t first_row, float* scores, int64_t stride) const {
    const Rows<Element> k = tile.now;
    constexpr int64_t count = keys_at_once * rows;
    const float* const q = queries(first_row);
    const int64_t words = k_words_;
    for (int64_t first = 0; first < k.count; first += keys_at_once) {
      tile.next.step();
      Vector sums[count];
      HWY_UNROLL(16)
      for (Vector& sum : sums) sum = splat(0);
      for (int64_t word = 0; word < words; word += lanes) {
        HWY_UNROLL(4)
        for (int64_t key = 0; key < keys_at_once; ++key) {
          const Vector k_words = Products::load_along(k[first + key] + word * per_word);
          HWY_UNROLL(4)
          for (int64_t row = 0; row < rows; ++row) {
            Vector& sum = sums[key * rows + row];
            sum = Products::multiply_add(load(q + row * words + word), k_words, sum);
          }
        }
      }
      float totals[std::max(count, lanes)];
      HWY_UNROLL(16)
      for (int64_t i = 0; i < count; i += lanes) {
        store(sum_each<std::min(count, lanes)>(sums + i), totals + i);
      }
      HWY_UNROLL(4)
      for (int64_t key = 0; key < keys_at_once; ++key) {
        std::memcpy(scores + (first + key) * stride, totals + key * rows, rows * sizeof(float));
      }
    }
  }

  /// output[first_row + row] = output * decay + Σ weights[word * stride + row] * v[word]
  template <int64_t rows>
  HWY_NOINLINE void accumulate(HeadTile& tile, int64_t first_row, const float* weights,
                               int64_t stride) const {
    const Rows<Element> v = tile.now;
    const int64_t width = job_.widths.v;
    for (int64_t dim = 0; dim < width; dim += 2 * lanes) {
      tile.next.step();
      VectorPair sums[rows];
      HWY_UNROLL(4)
      for (VectorPair& sum : sums) sum = {splat(0), splat(0)};
      for (int64_t word = 0; word < v.count / per_word; ++word) {
        const VectorPair values = load_across<Products>(v, word, dim);
        HWY_UNROLL(4)
        for (int64_t row = 0; row < rows; ++row) {
          const Vector weight = splat(weights[word * stride + row]);
          sums[row].low = Products::multiply_add(weight, values.low, sums[row].low);
          sums[row].high = Products::multiply_add(weight, values.high, sums[row].high);
        }
      }
      HWY_UNROLL(4)
      for (int64_t row = 0; row < rows; ++row) {
        const Vector decay = splat(job_.scratch.decay[first_row + row]);
        float* const out = outputs(first_row + row) + dim;
        store(hn::MulAdd(load(out), decay, sums[row].low), out);
        store(hn::MulAdd(load(out + lanes), decay, sums[row].high), out + lanes);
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
