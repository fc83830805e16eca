// Rows whose dtype is known only at run time: those of q and out, and those that append converts.
#pragma once

#include "core/support/dtype.h"
#include "kernels/cpu/simd/vector.h"
#include "kernels/cpu/targets.h"

HWY_BEFORE_NAMESPACE();
namespace attnlab::cpu::HWY_NAMESPACE {

template <class Element>
HWY_INLINE void load_row_as(const void* row, int64_t count, float* to) {
  for (int64_t i = 0; i < count; i += lanes) {
    store(load_up_to(static_cast<const Element*>(row) + i, count - i), to + i);
  }
}

/// Fills the last vector of `to` with zeros. The dtype is not fp8.
inline void load_row(DType dtype, const void* row, int64_t count, float* to) {
  if (dtype == DType::bf16) return load_row_as<hwy::bfloat16_t>(row, count, to);
  if (dtype == DType::f16) return load_row_as<hwy::float16_t>(row, count, to);
  load_row_as<float>(row, count, to);
}

template <class Element>
HWY_INLINE void store_row_as(const float* from, int64_t count, void* row) {
  for (int64_t i = 0; i < count; i += lanes) {
    store_up_to(load(from + i), count - i, static_cast<Element*>(row) + i);
  }
}

/// `from` holds whole vectors.
inline void store_row(DType dtype, const float* from, int64_t count, void* row) {
  if (dtype == DType::bf16) return store_row_as<hwy::bfloat16_t>(from, count, row);
  if (dtype == DType::f16) return store_row_as<hwy::float16_t>(from, count, row);
  if (dtype == DType::fp8) return store_row_as<Fp8>(from, count, row);
  store_row_as<float>(from, count, row);
}

inline void convert_row(const Conversion& conversion, const std::byte* from, std::byte* to) {
  constexpr int64_t piece = 128;
  float values[piece] = {};
  for (int64_t first = 0; first < conversion.dim; first += piece) {
    const int64_t count = std::min(piece, conversion.dim - first);
    load_row(conversion.from, from + first * size_of(conversion.from), count, values);
    if (const double scale = conversion.scale; scale != 1) {
      // In float32 the scale itself would be rounded, and some values would be stored differently.
      for (float& value : values) value = static_cast<float>(value / scale);
    }
    store_row(conversion.to, values, count, to + first * size_of(conversion.to));
  }
}

}  // namespace attnlab::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
