// Lists of rows: their padding and prefetching, and reading those of Q from its tensor.
#pragma once

#include <array>
#include <utility>

#include "kernels/cpu/paged_rows.h"
#include "kernels/cpu/simd/convert.h"
#include "kernels/cpu/simd/products.h"
#include "kernels/cpu/tile_order.h"
#include "kernels/cpu/workspace.h"

HWY_BEFORE_NAMESPACE();
namespace attnlab::cpu::HWY_NAMESPACE {

template <class Element>
struct Rows {
  const Element* base = nullptr;
  const int64_t* offsets = nullptr;
  int64_t count = 0;

  const Element* operator[](int64_t row) const { return base + offsets[row]; }
  Rows from(int64_t row) const { return {base, offsets + row, count - row}; }
};

/// Turns `width` elements of a row into words.
template <class Products, class Element>
HWY_INLINE void pack_along(const Element* row, int64_t width, float* to) {
  for (int64_t word = 0; word < width / Products::per_word;
       word += Products::along_vectors * lanes) {
    Vector words[Products::along_vectors];
    Products::load_along(row, word * Products::per_word, words);
    HWY_UNROLL(2)
    for (int64_t i = 0; i < Products::along_vectors; ++i) store(words[i], to + word + i * lanes);
  }
}

/// Makes rows of `dim` elements safe to read up to `width`.
template <class Element>
class RowPadder {
 public:
  RowPadder(const Operands& operands, int64_t dim, int64_t width)
      : staging_(reinterpret_cast<Element*>(operands.scratch.staging)), dim_(dim), width_(width) {}

  bool copies() const { return dim_ != width_; }

  /// Returns the same rows if they need no padding. Otherwise it returns copies in
  /// Scratch::staging, which the next call of any RowPadder on this thread overwrites.
  Rows<Element> operator()(const Rows<Element>& rows) {
    if (!copies()) return rows;
    std::memset(staging_, 0, rows.count * width_ * sizeof(Element));
    for (int64_t row = 0; row < rows.count; ++row) {
      offsets_[row] = row * width_;
      std::memcpy(staging_ + row * width_, rows[row], dim_ * sizeof(Element));
    }
    return {staging_, offsets_.data(), rows.count};
  }

 private:
  Element* staging_;
  int64_t dim_;
  int64_t width_;
  std::array<int64_t, max_tile_keys> offsets_;
};

/// Turns some of a task's rows of Q into words [rows, widths.k / per_word].
template <class Products>
void read_queries(const Operands& operands, Span rows, float* to) {
  using Query = typename Products::Query;
  const Layer& layer = operands.problem.layer;
  const int64_t width = operands.widths.k;
  const int64_t bytes = layer.head_dim * size_of(layer.dtype);
  RowPadder<Query> pad(operands, layer.head_dim, width);
  for (int64_t row = rows.begin; row < rows.end; ++row, to += width / Products::per_word) {
    const int64_t index = operands.scratch.ids[row].index;
    if constexpr (std::is_same_v<Query, float>) {
      std::fill(to + layer.head_dim, to + width, 0.0F);
      load_row(layer.dtype, static_cast<const std::byte*>(operands.buffers.q) + index * bytes,
               layer.head_dim, to);
    } else {
      const int64_t offset = index * layer.head_dim;
      pack_along<Products>(pad({static_cast<const Query*>(operands.buffers.q), &offset, 1})[0],
                           width, to);
    }
  }
}

HWY_INLINE void prefetch_row(const void* row, int64_t bytes) {
  for (int64_t at = 0; at < bytes; at += 64) prefetch(static_cast<const std::byte*>(row) + at);
}

/// Prefetches rows of q or of out, which lie too far apart for the hardware's prefetcher.
HWY_INLINE void prefetch_task_rows(const Operands& operands, const void* tensor, int64_t dim,
                                   Span rows) {
  const int64_t bytes = dim * size_of(operands.problem.layer.dtype);
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    prefetch_row(static_cast<const std::byte*>(tensor) + operands.scratch.ids[row].index * bytes,
                 bytes);
  }
}

/// Prefetches rows a few at a time. More at once than the core can wait for would stall it.
class Prefetcher {
 public:
  Prefetcher() = default;

  /// The rows are spread over `steps` calls of step().
  template <class Element>
  Prefetcher(const Rows<Element>& rows, int64_t dim, int64_t steps)
      : base_(reinterpret_cast<const std::byte*>(rows.base)),
        next_(rows.offsets),
        end_(rows.offsets + rows.count),
        element_bytes_(sizeof(Element)),
        row_bytes_(row_bytes<Element>(dim)),
        count_(rows.count),
        steps_(steps) {}

  HWY_INLINE void step() {
    for (owed_ += count_; owed_ > 0 && next_ != end_; owed_ -= steps_)
      prefetch_row(base_ + *next_++ * element_bytes_, row_bytes_);
  }

 private:
  const std::byte* base_ = nullptr;
  const int64_t* next_ = nullptr;
  const int64_t* end_ = nullptr;
  int64_t element_bytes_ = 0, row_bytes_ = 0, count_ = 0, steps_ = 0;
  int64_t owed_ = 0;  ///< rows still to prefetch, in units of 1 / steps
};

}  // namespace attnlab::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
