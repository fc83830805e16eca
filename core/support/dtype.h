#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace attnlab {

/// Kernels compute on the first three. A cache may also hold fp8 (e4m3fn), fp8_e5m2 and scales in
/// e8m0. The rest occur in files.
enum class DType {
  f32,
  f16,
  bf16,
  fp8,
  f64,
  i32,
  i64,
  boolean,
  u8,
  i8,
  i16,
  u16,
  u32,
  u64,
  fp8_e5m2,
  e8m0
};

std::string_view name_of(DType dtype);
std::int64_t size_of(DType dtype);
bool is_float(DType dtype);
inline bool is_byte_float(DType dtype) { return is_float(dtype) && size_of(dtype) == 1; }

/// Half the distance from 1 to the next value of a float dtype.
double unit_roundoff(DType dtype);
double smallest_normal(DType dtype);

/// Reads to.size() elements.
void widen(DType dtype, const void* from, std::span<double> to);

/// Writes from.size() elements, rounded to nearest even. fp8 saturates at ±448, and fp8_e5m2 at
/// ±57,344.
void narrow(DType dtype, std::span<const double> from, void* to);

/// The value that narrow() would store.
double rounded(DType dtype, double value);

}  // namespace attnlab
