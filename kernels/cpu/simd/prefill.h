// Attention when a KV head has many rows. Arithmetic limits its speed.
//
// Work:   a task is up to 512 rows (queries times the head group) of one KV head, in panels.
// Bytes:  it reads each tile of K and V from the pages once, and packs it into words in scratch.
//         Every panel then reads the packed tile from the second-level cache.
// Losses: packing dominates when a task has few panels, padding when rows do not fill the last
//         vector, and transposing Q and the output when rows see few keys.
#pragma once

#include "kernels/cpu/simd/panel.h"
#include "kernels/cpu/simd/walk.h"

HWY_BEFORE_NAMESPACE();
namespace attnlab::cpu::HWY_NAMESPACE {

template <class Element, class Products>
class Prefill {
 public:
  Prefill(const Operands& operands, const Task& task)
      : operands_(operands),
        task_(task),
        walk_(operands, task),
        k_words_(operands.widths.k / per_word),
        k_{operands.scratch.keys, k_words_ + line_gap},
        shares_k_(operands.problem.layer.latent && per_word == 1),
        v_(shares_k_ ? k_ : PackedTile{operands.scratch.values, operands.widths.v + line_gap}) {}

  void run() {
    load_queries();
    std::fill_n(operands_.scratch.outputs, walk_.softmax.rows() * operands_.widths.v, 0.0F);
    walk_.visit_tiles(Products::tile_keys, *this);
    write_rows();
  }

  void attend_tile(Span tile) {
    const int64_t head = task_.heads.begin;
    pack_rows(walk_.k.current(head), operands_.widths.k, k_);
    if (!shares_k_) pack_values(walk_.v.current(head));

    const Layer& layer = operands_.problem.layer;
    // The padding at the end of a row can be skipped, unless load_along has permuted the dims.
    const int64_t depth =
        Products::along_vectors == 1 ? ceil_div(layer.head_dim, per_word) : k_words_;
    const int64_t panels = panels_that_reach(tile);
    Prefetcher next_k = walk_.k.next_prefetcher(head, panels * score_steps(tile.size(), depth));
    Prefetcher next_v =
        shares_k_ ? Prefetcher() : walk_.v.next_prefetcher(head, panels * steps(layer.v_dim));
    for (int64_t row = 0; row < walk_.softmax.rows(); row += panel_rows) {
      const Span rows = panel_of(row);
      const Span seen = intersect(tile, walk_.softmax.reach(rows));
      if (seen.empty() || mask_hides_all(operands_, seen, rows)) continue;
      const Scores scores = walk_.scores(seen, rows);
      const int64_t skipped = scores.keys.begin - padded_tile(tile).begin;

      score_panel<Products>(k_.from_line(skipped), queries(row), depth, scores, next_k);
      walk_.softmax.template weigh<Products>(scores);
      accumulate_panel<Products>(v_.from_line(skipped / per_word), layer.v_dim, scores,
                                 operands_.scratch.decay + row, outputs(row), next_v);
    }
  }

 private:
  static constexpr int64_t per_word = Products::per_word;
  static_assert(Products::tile_keys <= max_tile_keys);
  static_assert(key_step % step_lines == 0 && dim_step<Products> % step_lines == 0);

  /// The rows of the panel that holds `row`. The last may have fewer vectors than the others.
  Span panel_of(int64_t row) const {
    const int64_t first = row / panel_rows * panel_rows;
    return {first, std::min(first + panel_rows, walk_.softmax.rows())};
  }

  int64_t panels_that_reach(Span tile) const {
    int64_t count = 0;
    for (int64_t row = 0; row < walk_.softmax.rows(); row += panel_rows)
      count += intersect(tile, walk_.softmax.reach(panel_of(row))).empty() ? 0 : 1;
    return count;
  }

  /// Where a row's column starts in an array [panels, lines, a panel's rows].
  static int64_t column(int64_t row, int64_t lines) {
    return row / panel_rows * lines * panel_rows + row % panel_rows;
  }
  float* queries(int64_t row) const { return operands_.scratch.queries + column(row, k_words_); }
  float* outputs(int64_t row) const {
    return operands_.scratch.outputs + column(row, operands_.widths.v);
  }

  /// The `lanes` rows that follow those from `row`.
  Span rows_after(int64_t row) const {
    return {row + lanes, std::min(row + 2 * lanes, task_.row_count())};
  }

  void load_queries() const {
    float* const words = operands_.scratch.keys;  // [lanes, k_words_]
    for (int64_t row = 0; row < walk_.softmax.rows(); row += lanes) {
      prefetch_task_rows(operands_, operands_.buffers.q, operands_.problem.layer.head_dim,
                         rows_after(row));
      read_queries<Products>(operands_, {row, row + lanes}, words);
      const int64_t stride = panel_of(row).size();
      for (int64_t word = 0; word < k_words_; word += lanes)
        transpose_square(words + word, k_words_, queries(row) + word * stride, stride);
    }
  }

  /// Into [rows, width / per_word]. Rows that lie a token apart share few cache sets, so many have
  /// left the caches since they were prefetched.
  static HWY_NOINLINE void pack_rows(const Rows<Element> rows, int64_t width, const PackedTile to) {
    constexpr int64_t ahead = 4;
    for (int64_t row = 0; row < rows.count; ++row) {
      if (row + ahead < rows.count) prefetch_row(rows[row + ahead], row_bytes<Element>(width));
      pack_along<Products>(rows[row], width, to.from_line(row).words);
    }
  }

  /// Into [keys / per_word, dims].
  void pack_values(const Rows<Element> v) const {
    const int64_t width = operands_.widths.v;
    if (per_word == 1) return pack_rows(v, width, v_);
    for (int64_t word = 0; word < v.count / per_word; ++word) {
      float* const line = v_.from_line(word).words;
      for (int64_t dim = 0; dim < width; dim += 2 * lanes) {
        const VectorPair words = load_across<Products>(v, word, dim);
        store(words.low, line + dim);
        store(words.high, line + dim + lanes);
      }
    }
  }

  void write_rows() const {
    const RowWriter writer(operands_);
    const int64_t width = operands_.widths.v;
    float* const values = operands_.scratch.staging;  // [lanes, width]
    for (int64_t first = 0; first < task_.row_count(); first += lanes) {
      prefetch_task_rows(operands_, operands_.buffers.out, operands_.problem.layer.v_dim,
                         rows_after(first));
      const int64_t stride = panel_of(first).size();
      for (int64_t dim = 0; dim < width; dim += lanes)
        transpose_square(outputs(first) + dim * stride, stride, values + dim, width);
      writer.write(task_, {first, std::min(first + lanes, task_.row_count())}, values);
    }
  }

  const Operands& operands_;
  const Task& task_;
  Walk<Element> walk_;
  int64_t k_words_;
  PackedTile k_;
  bool shares_k_;  ///< a latent V is a part of the packed K, unless words pair up dims or keys
  PackedTile v_;
};

}  // namespace attnlab::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
