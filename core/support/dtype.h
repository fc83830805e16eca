#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace attnlab {

/// Kernels compute on the first three, and a cache may be fp8 (e4m3fn). The rest occur in files.
enum class DType { f32, f16, bf16, fp8, f64, i32, i64, boolean, u8, i8, i16, u16, u32, u64 };

std::string_view name_of(DType dtype);
std::int64_t size_of(DType dtype);
bool is_float(DType dtype);

/// Half the distance from 1 to the next value of a float dtype.
double unit_roundoff(DType dtype);
double smallest_normal(DType dtype);

/// Reads to.size() elements.
void widen(DType dtype, const void* from, std::span<double> to);

/// Writes from.size() elements, rounded to nearest even. fp8 saturates at ±448.
void narrow(DType dtype, std::span<const double> from, void* to);

/// The value that narrow() would store.
double rounded(DType dtype, double value);

}  // namespace attnlab
