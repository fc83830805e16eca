// Where the rows of K or of V lie in a cache's arrays.
#pragma once

#include "core/cache/page_pool.h"
#include "core/run/problem.h"

namespace attnlab {

/// The place of one token's K and V.
struct Slot {
  PageId page = 0;
  int64_t token = 0;
};

class CacheSide {
 public:
  /// One of the arrays that hold a row: `bytes` of it, from `offset` on. Strides count bytes.
  struct Piece {
    std::byte* base = nullptr;
    Strides strides{};
    int64_t offset = 0;
    int64_t bytes = 0;

    std::byte* at(Slot slot, int64_t head) const {
      return base + slot.page * strides.page + slot.token * strides.token + head * strides.head;
    }
  };

  CacheSide(const Layer& layer, const PageLayout& layout, const CacheArrays& arrays, Side side);

  const RowCodec& codec() const { return codec_; }
  std::span<const Piece> pieces() const { return std::span(pieces_).first(count_); }

  /// Turns a vector in q's dtype into a row. The result lasts until the thread's next call.
  const std::byte* encoded(const std::byte* vector) const;
  /// Both need a cache in host memory. `load` gives the first values.size() channels, scaled.
  void store(Slot slot, int64_t head, const std::byte* vector) const;
  void load(Slot slot, int64_t head, std::span<double> values) const;

 private:
  RowCodec codec_;
  DType dtype_;
  double tensor_scale_;
  std::array<Piece, 3> pieces_;
  size_t count_ = 1;
};

}  // namespace attnlab
