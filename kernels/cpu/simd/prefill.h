// Attention when a KV head has many rows. Arithmetic limits its speed.
//
// Work:   a task is up to 512 rows (queries times the head group) of one KV head, in panels.
// Bytes:  it reads each tile of K and V from the pages once, and packs it into words in scratch.
//         Every panel then reads the packed tile from the second-level cache.
// Losses: packing dominates when a task has few panels, padding when rows do not fill the last
//         panel, and transposing Q and the output when rows see few keys.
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
        walk_(operands, task, panel_rows),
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
    pack_keys(walk_.k.current(head));
    if (!shares_k_) pack_values(walk_.v.current(head));

    const Layer& layer = operands_.problem.layer;
    // The padding at the end of a row can be skipped, unless load_along has permuted the dims.
    const int64_t depth =
        Products::along_vectors == 1 ? ceil_div(layer.head_dim, per_word) : k_words_;
    const int64_t panels = walk_.softmax.rows() / panel_rows;
    Prefetcher next_k = walk_.k.next_prefetcher(head, panels);
    Prefetcher next_v = walk_.v.next_prefetcher(head, panels);
    for (int64_t panel = 0; panel < panels; ++panel) {
      const Span rows{panel * panel_rows, (panel + 1) * panel_rows};
      const Span seen = intersect(tile, walk_.softmax.reach(rows));
      if (seen.empty() || mask_hides_all(operands_, seen, rows)) continue;
      const Scores scores = walk_.scores(seen, rows);
      const int64_t skipped = scores.keys.begin - padded_tile(task_.code_path, tile).begin;

      next_k.step();
      score_panel<Products>(k_.from_line(skipped), scores.keys.size(), queries(rows.begin), depth,
                            scores.data);
      walk_.softmax.template weigh<Products>(scores);
      if (!shares_k_) next_v.step();
      accumulate_panel<Products>(v_.from_line(skipped / per_word), layer.v_dim, scores.data,
                                 scores.keys.size() / per_word,
                                 operands_.scratch.decay + rows.begin, outputs(rows.begin));
    }
  }

 private:
  static constexpr int64_t per_word = Products::per_word;
  static_assert(Products::tile_keys <= max_tile_keys);
  static_assert(key_step % strip_lines == 0 && dim_step<Products> % strip_lines == 0);

  /// Where a row's column starts in an array [panels, lines, panel_rows].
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
      for (int64_t word = 0; word < k_words_; word += lanes) {
        transpose_square(words + word, k_words_, queries(row) + word * panel_rows, panel_rows);
      }
    }
  }

  /// Into [keys, dims / per_word].
  void pack_keys(const Rows<Element> k) const {
    for (int64_t key = 0; key < k.count; ++key) {
      pack_along<Products>(k[key], operands_.widths.k, k_.from_line(key).words);
    }
  }

  /// Into [keys / per_word, dims].
  void pack_values(const Rows<Element> v) const {
    const int64_t width = operands_.widths.v;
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
      for (int64_t dim = 0; dim < width; dim += lanes) {
        transpose_square(outputs(first) + dim * panel_rows, panel_rows, values + dim, width);
      }
      for (int64_t row = first; row < std::min(first + lanes, task_.row_count()); ++row) {
        writer.write(task_, row, walk_.softmax.total(row), values + (row - first) * width);
      }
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
