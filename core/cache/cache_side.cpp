#include "core/cache/cache_side.h"

#include <algorithm>

namespace attnlab {
namespace {

std::byte* scratch_row(int64_t bytes) {
  thread_local std::vector<std::byte> row;
  row.resize(bytes);
  return row.data();
}

}  // namespace

CacheSide::CacheSide(const Layer& layer, const PageLayout& layout, const CacheArrays& arrays,
                     Side side)
    : codec_(layer.codec(side)), dtype_(layer.dtype), tensor_scale_(layer.tensor_scale(side)) {
  const auto pick = [side](void* k, void* v) {
    return static_cast<std::byte*>(side == Side::k ? k : v);
  };
  const int64_t element = size_of(layer.kv_dtype.dtype);
  const auto [page, token, head] = layout.strides(side);
  pieces_[0] = {pick(arrays.k, arrays.v),
                {page * element, token * element, head * element},
                0,
                codec_.main_elements() * element};
  if (!codec_.keeps_scales_apart()) return;
  const RowShape& shape = codec_.shape();
  const auto add = [&](std::byte* base, const RowShape::Part& part) {
    pieces_.at(count_++) = {base, layout.scale_strides(side), part.first, shape.groups * part.step};
  };
  add(pick(arrays.k_scales, arrays.v_scales), shape.scales);
  if (layer.kv_dtype.has_bias()) add(pick(arrays.k_biases, arrays.v_biases), shape.biases);
}

const std::byte* CacheSide::encoded(const std::byte* vector) const {
  if (codec_.format() == dtype_ && tensor_scale_ == 1) return vector;
  thread_local std::vector<double> values;
  values.resize(codec_.dim());
  widen(dtype_, vector, values);
  for (double& value : values) value /= tensor_scale_;
  std::byte* const row = scratch_row(codec_.bytes());
  codec_.encode(values, row);
  return row;
}

void CacheSide::store(Slot slot, int64_t head, const std::byte* vector) const {
  const std::byte* const row = encoded(vector);
  for (const Piece& piece : pieces())
    std::copy_n(row + piece.offset, piece.bytes, piece.at(slot, head));
}

void CacheSide::load(Slot slot, int64_t head, std::span<double> values) const {
  std::byte* const row = scratch_row(codec_.bytes());
  for (const Piece& piece : pieces())
    std::copy_n(piece.at(slot, head), piece.bytes, row + piece.offset);
  codec_.decode(row, values);
  for (double& value : values) value *= tensor_scale_;
}

}  // namespace attnlab
